# What the services' Deployments share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: each
spec:
  # Cluster DNS caches an answer for 30 s. So a new pod waits longer than that before an old one goes,
  # and an old one serves longer than that after it has left the name (VEILML_DRAIN_SECONDS).
  minReadySeconds: 35
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 70  # VEILML_DRAIN_SECONDS and VEILML_SHUTDOWN_SECONDS, and some over
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: service
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # The kubelet's gRPC probes cannot speak TLS, so these use the plain HTTP port.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 4
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: scratch
          emptyDir: {sizeLimit: 1Gi}
