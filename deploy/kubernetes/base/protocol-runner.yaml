apiVersion: apps/v1
kind: Deployment
metadata:
  name: protocol-runner
spec:
  # No `replicas`: each apply would undo the autoscaler's choice.
  selector:
    matchLabels: {app.kubernetes.io/name: protocol-runner}
  template:
    metadata:
      labels: {app.kubernetes.io/name: protocol-runner}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: protocol-runner}
      containers:
        - name: service
          image: veilml
          args: [protocol-runner]
          envFrom: [{configMapRef: {name: protocol-runner}}]
          ports:
            - {name: public, containerPort: 7443}
            - {name: metrics, containerPort: 9464}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
      volumes:
        - name: secrets
          secret: {secretName: protocol-runner, defaultMode: 0440}
---
# Headless: a gRPC client gets every replica's address, and spreads its calls over them.
apiVersion: v1
kind: Service
metadata:
  name: protocol-runner
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: protocol-runner}
  ports:
    - {name: public, port: 7443}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: protocol-runner
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: protocol-runner}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: protocol-runner
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: protocol-runner}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    # Small calls hold Python's lock, so a runner can be full at one core, whatever its limit.
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
  behavior:
    scaleDown:
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
