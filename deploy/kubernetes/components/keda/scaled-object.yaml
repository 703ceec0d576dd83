apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: stream-detector
spec:
  scaleTargetRef: {name: stream-detector}
  # Never 0: only a running worker can tell that a stream has gone silent. The second takes over from it.
  minReplicaCount: 2
  maxReplicaCount: 12
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change moves state between workers, so shrink slowly.
        scaleDown: {stabilizationWindowSeconds: 900}
  triggers:
    # With no topic, KEDA sums the lag of every topic that the group reads.
    - type: kafka
      metadata:
        bootstrapServersFromEnv: STREAM_DETECTOR_BROKERS
        consumerGroupFromEnv: STREAM_DETECTOR_GROUP
        lagThreshold: "500000"
        offsetResetPolicy: earliest
