apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-detector-console
  labels: {app.kubernetes.io/name: stream-detector-console}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: stream-detector-console}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stream-detector-console}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9110"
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
        - name: console
          image: stream-detector
          args: [console, --host, 0.0.0.0]
          envFrom:
            - configMapRef: {name: stream-detector-settings}
          env:
            - name: STREAM_DETECTOR_PASSWORD
              valueFrom:
                secretKeyRef: {name: stream-detector-console, key: password}
            - name: STREAM_DETECTOR_KAFKA
              valueFrom:
                secretKeyRef: {name: stream-detector-kafka, key: properties, optional: true}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9110}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 5
          # Not /readyz: while Kafka is down, people should still get the page that says so.
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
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
