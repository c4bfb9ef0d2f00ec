# Every connection inside the cluster needs Ray's token, and a certificate from a CA that is Ray's alone.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ray
spec:
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"  # the head runs no shard, and so needs no runner's certificate
      include-dashboard: "false"
      node-manager-port: "8077"
      object-store-memory: "200000000"
    template:
      spec:
        <<: &confined
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          initContainers:
            # Nodes call each other by address, so each pod gets a certificate for its own.
            - name: certify
              image: veilml-ray:0.3.0
              args: [certify, /authority, /ray-tls, --host, $(POD_IP), --host, $(FQ_RAY_IP), --host, ray-head-svc]
              env:
                - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
              resources:
                requests: {cpu: 100m, memory: 128Mi}
                limits: {cpu: "1", memory: 256Mi}
              securityContext: &restricted
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: authority, mountPath: /authority, readOnly: true}
                - {name: ray-tls, mountPath: /ray-tls}
        containers:
          - <<: &node
              name: ray
              image: veilml-ray:0.3.0
              securityContext: *restricted
              # KubeRay's own probes ask the dashboard, which is off.
              readinessProbe: {tcpSocket: {port: 8077}, periodSeconds: 5}
              livenessProbe: {tcpSocket: {port: 8077}, initialDelaySeconds: 60, periodSeconds: 15}
            # Not envFrom: KubeRay copies only `env` to the container in which a worker waits for the head.
            env:
              - &auth {name: RAY_AUTH_MODE, value: token}
              - &token {name: RAY_AUTH_TOKEN_PATH, value: /ray-access/token}
              - &tls {name: RAY_USE_TLS, value: "1"}
              - &ca {name: RAY_TLS_CA_CERT, value: /ray-tls/ca.crt}
              - &certificate {name: RAY_TLS_SERVER_CERT, value: /ray-tls/tls.crt}
              - &key {name: RAY_TLS_SERVER_KEY, value: /ray-tls/tls.key}
              - &statistics {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              - &home {name: HOME, value: /ray-home}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: client, containerPort: 10001}
            resources:
              requests: {cpu: 500m, memory: 2Gi}
              limits: {cpu: "1", memory: 2Gi}
            volumeMounts:
              - &mount-tls {name: ray-tls, mountPath: /ray-tls, readOnly: true}
              - &mount-token {name: token, mountPath: /ray-access, readOnly: true}
              - &mount-home {name: home, mountPath: /ray-home, readOnly: true}
              - &mount-scratch {name: scratch, mountPath: /tmp}
        volumes:
          - &authority-volume
            name: authority
            secret:
              secretName: ray
              defaultMode: 0440
              items: [{key: ca.crt, path: ca.crt}, {key: ca.key, path: ca.key}]
          - &token-volume
            name: token
            secret: {secretName: ray, defaultMode: 0440, items: [{key: token, path: token}]}
          - &tls-volume {name: ray-tls, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
          - &home-volume {name: home, configMap: {name: ray-home}}
          # The only place where Ray can write, so its logs and anything that it spills stay in memory.
          - &scratch-volume {name: scratch, emptyDir: {medium: Memory, sizeLimit: 1Gi}}

  # The peer must reach each worker in particular. So a group is one pod, with a port for each of its CPUs.
  # To add a pod, copy the last group, give it the next ports, and add those to the Service in network.yaml.
  workerGroupSpecs:
    - <<: &one-pod
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        rayStartParams: {num-cpus: "4", node-manager-port: "8077", object-store-memory: "200000000"}
      groupName: a
      template:
        spec:
          <<: *confined
          containers:
            - <<: &worker
                <<: *node
                image: veilml-ray:0.3.0  # again, since kustomize renames no image under a nested merge
                envFrom: [{configMapRef: {name: ray-workers}}]
                resources:
                  requests: {cpu: "4", memory: 6Gi}
                  limits: {cpu: "4", memory: 6Gi}
                volumeMounts:
                  [*mount-tls, *mount-token, *mount-home, *mount-scratch, {name: runner, mountPath: /secrets, readOnly: true}]
              env:
                [*auth, *token, *tls, *ca, *certificate, *key, *statistics, *home, {name: VEILML_WORKER_PORTS, value: 7460-7463}]
              ports:
                - {name: worker-7460, containerPort: 7460}
                - {name: worker-7461, containerPort: 7461}
                - {name: worker-7462, containerPort: 7462}
                - {name: worker-7463, containerPort: 7463}
          volumes: &worker-volumes
            - *authority-volume
            - *token-volume
            - *tls-volume
            - *home-volume
            - *scratch-volume
            - name: runner
              secret:
                secretName: protocol-runner
                defaultMode: 0440
                items: [{key: ca.crt, path: ca.crt}, {key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
    - <<: *one-pod
      groupName: b
      template:
        spec:
          <<: *confined
          containers:
            - <<: *worker
              env:
                [*auth, *token, *tls, *ca, *certificate, *key, *statistics, *home, {name: VEILML_WORKER_PORTS, value: 7464-7467}]
              ports:
                - {name: worker-7464, containerPort: 7464}
                - {name: worker-7465, containerPort: 7465}
                - {name: worker-7466, containerPort: 7466}
                - {name: worker-7467, containerPort: 7467}
          volumes: *worker-volumes
