apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: stream-detector
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: stream-detector}
  podMetricsEndpoints:
    - {port: metrics, path: /metrics, interval: 15s}
