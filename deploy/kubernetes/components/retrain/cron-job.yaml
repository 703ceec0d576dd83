apiVersion: batch/v1
kind: CronJob
metadata:
  name: stream-detector-retrain
  labels: {app.kubernetes.io/name: stream-detector-retrain}
spec:
  schedule: "0 6 1 * *" # on the first of each month
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 86400
  jobTemplate:
    spec:
      activeDeadlineSeconds: 21600
      backoffLimit: 2
      podFailurePolicy:
        rules:
          # The live model stays, and the log says why. The same rows would give the same answer.
          - action: FailJob
            onExitCodes: {operator: In, values: [3]}
      template:
        metadata:
          labels: {app.kubernetes.io/name: stream-detector-retrain}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: retrain
              image: stream-detector-training
              # For a model that warns of events, add your maintenance log: --events, /models/events.csv
              args: [retrain, /models/current.model, --out, /models/current.model, --past, 90d]
              envFrom:
                - configMapRef: {name: stream-detector-settings}
              env:
                - name: STREAM_DETECTOR_KAFKA
                  valueFrom:
                    secretKeyRef: {name: stream-detector-kafka, key: properties, optional: true}
              resources:
                requests: {cpu: "1", memory: 3Gi}
                limits: {memory: 4Gi}
              securityContext:
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: model, mountPath: /models}
                - {name: kafka, mountPath: /secrets, readOnly: true}
                - {name: kernel-cache, mountPath: /var/cache/stream-detector}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: model
              persistentVolumeClaim: {claimName: stream-detector-model}
            - name: kafka
              secret: {secretName: stream-detector-kafka, optional: true, defaultMode: 0440}
            - name: kernel-cache
              emptyDir: {sizeLimit: 200Mi}
            - name: tmp
              emptyDir: {sizeLimit: 50Mi}
