# The image, the confinement and the probes of every veilml service.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: deployment.yaml
    target: {kind: Deployment}
images:
  - {name: veilml, newTag: 0.3.0}
