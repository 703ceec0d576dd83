apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, disruption-budget.yaml]
configMapGenerator:
  - name: stream-detector-settings
    literals:
      - STREAM_DETECTOR_BROKERS=kafka:9092
      - STREAM_DETECTOR_TOPIC=sensors
      - STREAM_DETECTOR_GROUP=stream-detector
      - STREAM_DETECTOR_METRICS_HOST=0.0.0.0
