apiVersion: v1
kind: Service
metadata:
  name: protocol-runner-peer
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: protocol-runner}
  ports: [{name: peer, port: 7444}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: peering
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: protocol-runner}}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7444}]
  egress:
    - ports: [{port: 7444}, {port: 7460, endPort: 7499}]  # the peer's runners, and its Ray workers if it has any
