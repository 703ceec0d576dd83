apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [scaled-object.yaml]
patches:
  # KEDA owns the count from here on.
  - target: {kind: Deployment, name: stream-detector}
    patch: '[{"op": "remove", "path": "/spec/replicas"}]'
