# The three services. It expects PostgreSQL and Redis at the addresses below: override them in an overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: veilml
resources:
  - namespace.yaml
  - model-store.yaml
  - key-holder.yaml
  - protocol-runner.yaml
  - network-policies.yaml
components: [../components/service-defaults]
configMapGenerator:
  - name: model-store
    literals:
      - VEILML_LISTEN=0.0.0.0:7440
      - VEILML_INTERNAL_LISTEN=0.0.0.0:7441
      - VEILML_RUNNER_ADDRESS=protocol-runner.veilml.svc:7443
      - VEILML_DATABASE_URL=postgresql://veilml@postgres:5432/veilml?sslmode=verify-full&sslrootcert=/secrets/ca.crt
      - VEILML_DATABASE_PASSWORD_FILE=/secrets/database-password
      - VEILML_MIGRATE=false
      - VEILML_REGISTRATION=invited
      - VEILML_DRAIN_SECONDS=35
  - name: key-holder
    literals:
      - VEILML_LISTEN=0.0.0.0:7442
      - VEILML_STORE_ADDRESS=model-store:7441
      - VEILML_KEY_FILE=/keys/keys.json
      - VEILML_DRAIN_SECONDS=35
  - name: protocol-runner
    literals:
      - VEILML_LISTEN=0.0.0.0:7443
      - VEILML_STORE_ADDRESS=model-store:7441
      - VEILML_KEY_HOLDER_ADDRESS=key-holder:7442
      - VEILML_REDIS_URL=rediss://redis:6379
      - VEILML_REDIS_PASSWORD_FILE=/secrets/redis-password
      - VEILML_REDIS_CA_FILE=/secrets/ca.crt
      - VEILML_DRAIN_SECONDS=35
      # Clients find a replica that the autoscaler has added within this time.
      - VEILML_CONNECTION_AGE_SECONDS=60
