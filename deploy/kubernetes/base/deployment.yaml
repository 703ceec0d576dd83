apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-detector
  labels: {app.kubernetes.io/name: stream-detector}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: stream-detector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stream-detector}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9108"
        prometheus.io/path: /metrics
    spec:
      # Time to deliver the last alerts, commit, and leave the group.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      # A Service named stream-detector-* would otherwise inject STREAM_DETECTOR_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: stream-detector}
      containers:
        - name: worker
          image: stream-detector
          args: [run, /models/current.model]
          envFrom:
            - configMapRef: {name: stream-detector-settings}
          env:
            - name: STREAM_DETECTOR_KAFKA
              valueFrom:
                secretKeyRef: {name: stream-detector-kafka, key: properties, optional: true}
          ports:
            - {name: metrics, containerPort: 9108}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          # No CPU limit: throttling shows as latency.
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole folder and no subPath, so that a running worker sees a new model.
            - {name: model, mountPath: /models, readOnly: true}
            - {name: kafka, mountPath: /secrets, readOnly: true}
            - {name: kernel-cache, mountPath: /var/cache/stream-detector}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: model
          configMap: {name: stream-detector-model}
        - name: kafka
          secret: {secretName: stream-detector-kafka, optional: true, defaultMode: 0440}
        - name: kernel-cache
          emptyDir: {sizeLimit: 200Mi}
        - name: tmp
          emptyDir: {sizeLimit: 50Mi}
