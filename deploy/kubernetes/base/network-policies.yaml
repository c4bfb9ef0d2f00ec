# Every pod may look up names. All else is closed, unless a policy below opens it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: default
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}}]
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: model-store
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: model-store}}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7440}]
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: protocol-runner}}
        - podSelector: {matchLabels: {app.kubernetes.io/name: key-holder}}
      ports: [{port: 7441}]
  egress:
    - ports: [{port: 5432}]  # PostgreSQL, wherever it runs
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: key-holder
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: key-holder}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: protocol-runner}}}]
      ports: [{port: 7442}]
  egress:
    - to: [{podSelector: {matchLabels: {app.kubernetes.io/name: model-store}}}]
      ports: [{port: 7441}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: protocol-runner
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: protocol-runner}}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7443}]
  egress:
    - to: [{podSelector: {matchLabels: {app.kubernetes.io/name: model-store}}}]
      ports: [{port: 7441}]
    - to: [{podSelector: {matchLabels: {app.kubernetes.io/name: key-holder}}}]
      ports: [{port: 7442}]
    - ports: [{port: 6379}, {port: 26379}]  # Redis and Sentinel, wherever they run
---
# Metrics are closed too, until you label Prometheus's namespace.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: metrics
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from: [{namespaceSelector: {matchLabels: {veilml-metrics: allowed}}}]
      ports: [{port: 9464}]
