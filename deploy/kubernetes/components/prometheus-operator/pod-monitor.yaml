apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: stream-detector
  # kube-prometheus-stack selects only the monitors that name its Helm release.
  labels: {release: kube-prometheus-stack}
spec:
  selector:
    matchExpressions:
      - key: app.kubernetes.io/name
        operator: In
        values: [stream-detector, stream-detector-console, stream-detector-notify]
  podMetricsEndpoints:
    - {port: metrics, path: /metrics, interval: 15s}
