# The services with a Redis and a PostgreSQL of their own, for trying veilml out.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: veilml
resources: [../base]
components: [../components/databases]
