# Spreads clustering jobs over a Ray cluster. It needs the KubeRay operator, and components/peering.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [cluster.yaml, network.yaml]
configMapGenerator:
  - name: protocol-runner
    behavior: merge
    literals:
      - VEILML_RAY_ADDRESS=ray://ray-head-svc:10001
      - RAY_AUTH_MODE=token
      - RAY_AUTH_TOKEN_PATH=/secrets/ray-token
      - RAY_USE_TLS=1
      - RAY_TLS_CA_CERT=/secrets/ray-ca.pem
      - RAY_TLS_SERVER_CERT=/secrets/ray-client.pem
      - RAY_TLS_SERVER_KEY=/secrets/ray-client.key
      - RAY_USAGE_STATS_ENABLED=0
  # An overlay sets VEILML_WORKER_HOST here: the name at which the peer reaches the Service ray-workers.
  - name: ray-workers
    options: {disableNameSuffixHash: true}
    literals:
      - VEILML_WORKER_HOST=ray-workers.veilml.svc
      - VEILML_WORKER_BIND=0.0.0.0
      - VEILML_STORE_ADDRESS=model-store:7441
  # Without this file a Ray head asks the metadata services of three clouds where it runs.
  - name: ray-home
    options: {disableNameSuffixHash: true}
    literals: ["ray_bootstrap_config.yaml={}"]
patches:
  - target: {kind: Deployment, name: protocol-runner}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/image, value: "veilml-ray:0.3.0"}
