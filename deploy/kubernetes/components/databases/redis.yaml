apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  selector:
    matchLabels: {app.kubernetes.io/name: redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.4-bookworm
          # Nothing is saved: a snapshot would bring back sessions that have ended.
          args: [
            redis-server, /secrets/password.conf, --bind, 0.0.0.0, --port, "0", --tls-port, "6379",
            --tls-auth-clients, "no", --tls-cert-file, /secrets/tls.crt, --tls-key-file, /secrets/tls.key,
            --tls-ca-cert-file, /secrets/ca.crt, --save, "", --maxmemory, 512mb, --maxmemory-policy, volatile-ttl,
          ]
          readinessProbe:
            exec:
              command:
                - sh
                - -c
                - >-
                  REDISCLI_AUTH=$(cat /secrets/redis-password)
                  redis-cli --tls --cacert /secrets/ca.crt -p 6379 ping | grep -q PONG
            timeoutSeconds: 4
          ports: [{name: redis, containerPort: 6379}]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: redis, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: {app.kubernetes.io/name: redis}
  ports: [{name: redis, port: 6379}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: redis}}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: protocol-runner}}}]
      ports: [{port: 6379}]
