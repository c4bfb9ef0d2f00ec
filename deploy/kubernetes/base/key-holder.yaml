apiVersion: apps/v1
kind: Deployment
metadata:
  name: key-holder
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: key-holder}
  template:
    metadata:
      labels: {app.kubernetes.io/name: key-holder}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: key-holder}
      containers:
        - name: service
          image: veilml
          args: [key-holder]
          envFrom: [{configMapRef: {name: key-holder}}]
          ports:
            - {name: internal, containerPort: 7442}
            - {name: metrics, containerPort: 9464}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: key-holder, defaultMode: 0440}
        - name: keys
          secret: {secretName: key-holder-keys, defaultMode: 0440}
---
# Headless: a gRPC client gets every replica's address, and spreads its calls over them.
apiVersion: v1
kind: Service
metadata:
  name: key-holder
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: key-holder}
  ports:
    - {name: internal, port: 7442}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: key-holder
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: key-holder}
