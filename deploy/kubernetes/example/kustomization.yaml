# Copy this folder for each model, and fill it in. docs/deployment.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: stream-detector
resources: [../base]
# Each needs its operator in the cluster. Leave out what you do not run.
components: [../components/prometheus-operator, ../components/keda]
images:
  - {name: stream-detector, newName: your-registry/stream-detector, newTag: 0.1.0}
configMapGenerator:
  - name: stream-detector-settings
    behavior: merge
    literals:
      - STREAM_DETECTOR_BROKERS=kafka.kafka.svc:9092
      - STREAM_DETECTOR_TOPIC=sensors
      - STREAM_DETECTOR_GROUP=stream-detector
