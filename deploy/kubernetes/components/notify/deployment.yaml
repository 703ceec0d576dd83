apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-detector-notify
  labels: {app.kubernetes.io/name: stream-detector-notify}
spec:
  # Two at once would each send every message.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: stream-detector-notify}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stream-detector-notify}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9109"
        prometheus.io/path: /metrics
    spec:
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: notify
          image: stream-detector
          args: [notify]
          envFrom:
            - configMapRef: {name: stream-detector-settings}
          env:
            - name: STREAM_DETECTOR_TO
              valueFrom:
                secretKeyRef: {name: stream-detector-notify, key: to}
            - name: STREAM_DETECTOR_KAFKA
              valueFrom:
                secretKeyRef: {name: stream-detector-kafka, key: properties, optional: true}
          ports:
            - {name: metrics, containerPort: 9109}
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
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: kafka, mountPath: /secrets, readOnly: true}
            - {name: kernel-cache, mountPath: /var/cache/stream-detector}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: kafka
          secret: {secretName: stream-detector-kafka, optional: true, defaultMode: 0440}
        - name: kernel-cache
          emptyDir: {sizeLimit: 200Mi}
        - name: tmp
          emptyDir: {sizeLimit: 50Mi}
