apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gateway}
    spec:
      containers:
        - name: service
          image: veilml
          args: [gateway]
          envFrom: [{configMapRef: {name: gateway}}]
          ports:
            - {name: public, containerPort: 7445}
            - {name: metrics, containerPort: 9464}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          volumeMounts:
            - {name: public-tls, mountPath: /public-tls, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: gateway, defaultMode: 0440}
        # A certificate that browsers trust. There is none behind an Ingress that adds TLS.
        - name: public-tls
          secret: {secretName: gateway-public-tls, optional: true, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: gateway}
  ports: [{name: public, port: 7445}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: gateway}
---
# It reaches only the two ports that any client may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gateway
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: gateway}}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7445}]
  egress:
    - to: [{podSelector: {matchLabels: {app.kubernetes.io/name: model-store}}}]
      ports: [{port: 7440}]
    - to: [{podSelector: {matchLabels: {app.kubernetes.io/name: protocol-runner}}}]
      ports: [{port: 7443}]
