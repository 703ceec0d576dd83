apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  # The claim is yours: it holds current.model, and every node that runs a worker can mount it.
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: stream-detector}
      spec:
        template:
          spec:
            volumes:
              - name: model
                configMap: null
                persistentVolumeClaim: {claimName: stream-detector-model, readOnly: true}
