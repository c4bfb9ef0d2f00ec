apiVersion: apps/v1
kind: Deployment
metadata:
  name: model-store
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: model-store}
  template:
    metadata:
      labels: {app.kubernetes.io/name: model-store}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: model-store}
      initContainers:
        # Replicas that start together take turns, under a lock in the database.
        - name: migrate
          image: veilml
          args: [migrate]
          envFrom: [{configMapRef: {name: model-store}}]
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
      containers:
        - name: service
          image: veilml
          args: [model-store]
          envFrom: [{configMapRef: {name: model-store}}]
          ports:
            - {name: public, containerPort: 7440}
            - {name: internal, containerPort: 7441}
            - {name: metrics, containerPort: 9464}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 1Gi}
      volumes:
        - name: secrets
          secret: {secretName: model-store, defaultMode: 0440}
---
# Headless: a gRPC client gets every replica's address, and spreads its calls over them.
apiVersion: v1
kind: Service
metadata:
  name: model-store
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: model-store}
  ports:
    - {name: public, port: 7440}
    - {name: internal, port: 7441}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: model-store
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: model-store}
