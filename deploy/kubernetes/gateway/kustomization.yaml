# The gateway, through which web pages classify. An overlay adds it beside base, and lists the origins:
# see docs/browser.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: veilml
resources: [gateway.yaml]
components: [../components/service-defaults]
configMapGenerator:
  - name: gateway
    literals:
      - VEILML_LISTEN=0.0.0.0:7445
      - VEILML_STORE_ADDRESS=model-store.veilml.svc:7440
      - VEILML_PROTOCOL_RUNNER_ADDRESS=protocol-runner.veilml.svc:7443
      - VEILML_PUBLIC_TLS_DIR=/public-tls
      - VEILML_DRAIN_SECONDS=10
