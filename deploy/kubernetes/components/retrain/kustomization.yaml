# It writes the model to the volume from which the workers read it, so it needs the model-volume component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [cron-job.yaml]
