# Addresses for clients outside the cluster. TLS passes through, so these balance connections, not calls.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [services.yaml]
