apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stream-detector
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: stream-detector}
