# Copy this folder for each model, and fill it in. docs/deployment.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: stream-detector
resources: [../base]
# Leave out those that you do not need.
components:
  - ../components/console # needs the Secret stream-detector-console
  - ../components/notify # needs the Secret stream-detector-notify
  - ../components/prometheus-operator # scraping, by the Prometheus Operator
  - ../components/keda # replicas that follow the lag, by KEDA
  # - ../components/model-volume # for a model over a ConfigMap's limit of 1 MiB
  # - ../components/retrain # a monthly retraining; needs model-volume and the training image
images:
  - {name: stream-detector, newName: your-registry/stream-detector, newTag: 0.1.0}
  - {name: stream-detector-training, newName: your-registry/stream-detector-training, newTag: 0.1.0}
configMapGenerator:
  - name: stream-detector-settings
    behavior: merge
    literals:
      - STREAM_DETECTOR_BROKERS=kafka.kafka.svc:9092
      - STREAM_DETECTOR_TOPIC=sensors
      - STREAM_DETECTOR_GROUP=stream-detector
