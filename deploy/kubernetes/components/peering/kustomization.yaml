# The port on which another organisation's runners reach ours, by mutual TLS. An overlay names the peer.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [peering.yaml]
configMapGenerator:
  - name: protocol-runner
    behavior: merge
    literals:
      - VEILML_PEER_LISTEN=0.0.0.0:7444
      - VEILML_PEER_CA_DIR=/secrets
patches:
  - target: {kind: Deployment, name: protocol-runner}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: peer, containerPort: 7444}}
