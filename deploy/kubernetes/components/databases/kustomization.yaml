# One Redis and one PostgreSQL, with passwords and TLS, but with no failover and no backups.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [redis.yaml, postgres.yaml]
