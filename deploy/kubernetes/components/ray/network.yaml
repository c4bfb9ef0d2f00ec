# One address for all workers. A named target port leads only to the pod that has a port of that name.
apiVersion: v1
kind: Service
metadata:
  name: ray-workers
spec:
  type: LoadBalancer
  selector: {ray.io/cluster: ray, ray.io/node-type: worker}
  ports:
    - {name: worker-7460, port: 7460, targetPort: worker-7460}
    - {name: worker-7461, port: 7461, targetPort: worker-7461}
    - {name: worker-7462, port: 7462, targetPort: worker-7462}
    - {name: worker-7463, port: 7463, targetPort: worker-7463}
    - {name: worker-7464, port: 7464, targetPort: worker-7464}
    - {name: worker-7465, port: 7465, targetPort: worker-7465}
    - {name: worker-7466, port: 7466, targetPort: worker-7466}
    - {name: worker-7467, port: 7467, targetPort: worker-7467}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ray-nodes
spec:
  podSelector: {matchLabels: {ray.io/cluster: ray}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {matchLabels: {ray.io/cluster: ray}}}]
  egress:
    - to: [{podSelector: {matchLabels: {ray.io/cluster: ray}}}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ray-head
spec:
  podSelector: {matchLabels: {ray.io/cluster: ray, ray.io/node-type: head}}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: protocol-runner}}}]
      ports: [{port: 10001}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ray-workers
spec:
  podSelector: {matchLabels: {ray.io/cluster: ray, ray.io/node-type: worker}}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7460, endPort: 7499}]  # for the peer; mutual TLS admits nobody else
  egress:
    - ports: [{port: 7460, endPort: 7499}]
    - to: [{podSelector: {matchLabels: {app.kubernetes.io/name: model-store}}}]
      ports: [{port: 7441}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: protocol-runner-to-ray
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: protocol-runner}}
  policyTypes: [Egress]
  egress:
    - to: [{podSelector: {matchLabels: {ray.io/cluster: ray, ray.io/node-type: head}}}]
      ports: [{port: 10001}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: model-store-from-ray
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: model-store}}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {ray.io/cluster: ray, ray.io/node-type: worker}}}]
      ports: [{port: 7441}]
