apiVersion: v1
kind: Service
metadata:
  name: model-store-public
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local  # keeps the addresses of callers, by which logins are rationed
  selector: {app.kubernetes.io/name: model-store}
  ports: [{name: public, port: 7440}]
---
apiVersion: v1
kind: Service
metadata:
  name: protocol-runner-public
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local  # keeps the addresses of callers, by which logins are rationed
  selector: {app.kubernetes.io/name: protocol-runner}
  ports: [{name: public, port: 7443}]
