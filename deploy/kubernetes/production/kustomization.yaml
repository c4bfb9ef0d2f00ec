# An example to copy: your registry, your PostgreSQL and Redis, clients outside the cluster, and a peer.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: veilml
resources: [../base]
components: [../components/load-balancers, ../components/peering]
images:
  - {name: veilml, newName: images.example.org/veilml}
configMapGenerator:
  - name: model-store
    behavior: merge
    literals:
      - VEILML_RUNNER_ADDRESS=runner.example.org:7443
      - VEILML_DATABASE_URL=postgresql://veilml@postgres.example.org:5432/veilml?sslmode=verify-full&sslrootcert=/secrets/database-ca.crt
      - VEILML_DEPLOYMENT_NAME=clinic
      - VEILML_PEERS=university=veilml.example.edu:7440
  - name: protocol-runner
    behavior: merge
    literals:
      - VEILML_REDIS_URL=rediss+sentinel://redis-1.example.org,redis-2.example.org,redis-3.example.org/veilml
      - VEILML_REDIS_CA_FILE=/secrets/redis-ca.crt
      - VEILML_PEER_RUNNERS=university=veilml.example.edu:7444
