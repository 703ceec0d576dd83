apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: stream-detector
  # kube-prometheus-stack selects only the monitors that name its Helm release.
  labels: {release: kube-prometheus-stack}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: stream-detector}
  podMetricsEndpoints:
    - {port: metrics, path: /metrics, interval: 15s}
