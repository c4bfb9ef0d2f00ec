# The production example, with its clustering jobs on Ray.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: veilml
resources: [../production]
components: [../components/ray]
images:
  - {name: veilml-ray, newName: images.example.org/veilml-ray}
patches:
  - target: {kind: ConfigMap, name: ray-workers}
    patch: |
      - {op: replace, path: /data/VEILML_WORKER_HOST, value: workers.example.org}
