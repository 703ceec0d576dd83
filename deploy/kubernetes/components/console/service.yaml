apiVersion: v1
kind: Service
metadata:
  name: stream-detector-console
spec:
  selector: {app.kubernetes.io/name: stream-detector-console}
  ports:
    - {name: http, port: 8080, targetPort: http}
