# One deployment on one machine: `docker compose up --detach --wait`. See docs/deployment.md.
name: veilml

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local  # which rotates its files
  depends_on:
    init: {condition: service_completed_successfully}

x-service: &service
  <<: *confined
  image: veilml:0.3.0
  pull_policy: never
  env_file: [{path: .env, required: false}]
  tmpfs: [/tmp]
  stop_grace_period: 30s

x-ray-access: &ray-access
  RAY_AUTH_MODE: token
  RAY_USE_TLS: "1"
  RAY_USAGE_STATS_ENABLED: "0"

services:
  init:
    <<: *confined
    image: veilml:0.3.0
    pull_policy: never
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    entrypoint: [sh, /scripts/init.sh]
    command: ["${VEILML_HOST:-localhost}"]
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE]
    restart: "no"
    depends_on: {}
    healthcheck: {disable: true}
    network_mode: none
    volumes:
      - ./init.sh:/scripts/init.sh:ro
      - ../lay-out-secrets.sh:/scripts/lay-out-secrets.sh:ro
      - authority:/authority
      - model-store-secrets:/volumes/model-store
      - key-holder-secrets:/volumes/key-holder
      - protocol-runner-secrets:/volumes/protocol-runner
      - redis-secrets:/volumes/redis
      - postgres-secrets:/volumes/postgres
      - grafana-secrets:/volumes/grafana
      - ray-secrets:/volumes/ray

  model-store:
    <<: *service
    command: [model-store]
    environment:
      VEILML_LISTEN: 0.0.0.0:7440
      VEILML_INTERNAL_LISTEN: 0.0.0.0:7441
      VEILML_RUNNER_ADDRESS: ${VEILML_HOST:-localhost}:7443
      VEILML_DATABASE_URL: postgresql://veilml@postgres:5432/veilml?sslmode=verify-full&sslrootcert=/secrets/ca.crt
      VEILML_DATABASE_PASSWORD_FILE: /secrets/database-password
    depends_on:
      postgres: {condition: service_healthy}
    ports: ["${VEILML_BIND:-127.0.0.1}:7440:7440"]
    networks: [public, services, database]
    volumes: ["model-store-secrets:/secrets:ro"]

  key-holder:
    <<: *service
    command: [key-holder]
    environment:
      VEILML_LISTEN: 0.0.0.0:7442
      VEILML_STORE_ADDRESS: model-store:7441
      VEILML_KEY_FILE: /keys/keys.json
    networks: [services]
    volumes: ["key-holder-secrets:/secrets:ro", "keys:/keys"]

  protocol-runner:
    <<: *service
    image: veilml${VEILML_RAY_ADDRESS:+-ray}:0.3.0
    command: [protocol-runner]
    environment:
      <<: *ray-access
      VEILML_RAY_ADDRESS: ${VEILML_RAY_ADDRESS:-}
      RAY_AUTH_TOKEN_PATH: /secrets/ray-token
      RAY_TLS_CA_CERT: /secrets/ray-ca.pem
      RAY_TLS_SERVER_CERT: /secrets/ray-client.pem
      RAY_TLS_SERVER_KEY: /secrets/ray-client.key
      VEILML_LISTEN: 0.0.0.0:7443
      VEILML_STORE_ADDRESS: model-store:7441
      VEILML_KEY_HOLDER_ADDRESS: key-holder:7442
      VEILML_REDIS_URL: rediss://redis:6379
      VEILML_REDIS_PASSWORD_FILE: /secrets/redis-password
      VEILML_REDIS_CA_FILE: /secrets/ca.crt
    # Also so that it stops first, and can hand its spare rows back to the model-store.
    depends_on:
      model-store: {condition: service_started}
      key-holder: {condition: service_started}
      redis: {condition: service_healthy}
    ports: ["${VEILML_BIND:-127.0.0.1}:7443:7443"]
    networks: [public, services, sessions, ray]
    volumes: ["protocol-runner-secrets:/secrets:ro"]

  # One Ray node, for the runner's clustering jobs. Put COMPOSE_PROFILES=ray and
  # VEILML_RAY_ADDRESS=ray://ray-head:10001 in .env.
  ray:
    <<: *confined
    profiles: [ray]
    image: veilml-ray:0.3.0
    pull_policy: never
    build: {context: ../.., dockerfile: deploy/Dockerfile, args: {EXTRA: ray}}
    entrypoint: [sh, /scripts/ray.sh]
    command: ["--num-cpus=${VEILML_RAY_CPUS:-4}"]
    environment:
      <<: *ray-access
      HOME: /ray-home
      NODE_NAME: ray-head
      RAY_AUTH_TOKEN_PATH: /secrets/token
      RAY_TLS_CA_CERT: /tmp/ray-tls/ca.crt
      RAY_TLS_SERVER_CERT: /tmp/ray-tls/tls.crt
      RAY_TLS_SERVER_KEY: /tmp/ray-tls/tls.key
      VEILML_TLS_DIR: /secrets/protocol-runner
      VEILML_WORKER_HOST: ${VEILML_WORKER_HOST:-${VEILML_HOST:-localhost}}
      VEILML_WORKER_BIND: 0.0.0.0
      VEILML_WORKER_PORTS: 7460-7475
    healthcheck:
      test: ray health-check --address 127.0.0.1:6379
      interval: 30s
      timeout: 20s
      start_period: 90s
    # The only places where Ray can write, so its logs and anything that it spills stay in memory.
    tmpfs: [/tmp]
    shm_size: 512m
    networks:
      ray: {aliases: [ray-head]}
      services:
    volumes: ["ray-secrets:/secrets:ro", "./ray.sh:/scripts/ray.sh:ro", "../ray-home:/ray-home:ro"]

  redis:
    <<: *confined
    image: redis:7.4-bookworm
    user: "999:999"
    # Nothing is saved: a snapshot would bring back sessions that have ended.
    command: >-
      redis-server /secrets/password.conf --bind 0.0.0.0 --port 0 --tls-port 6379 --tls-auth-clients no
      --tls-cert-file /secrets/tls.crt --tls-key-file /secrets/tls.key --tls-ca-cert-file /secrets/ca.crt
      --save "" --maxmemory 512mb --maxmemory-policy volatile-ttl
    healthcheck:
      test: >-
        REDISCLI_AUTH=$$(cat /secrets/redis-password)
        redis-cli --tls --cacert /secrets/ca.crt -p 6379 ping | grep -q PONG
      interval: 5s
    networks: [sessions]
    volumes: ["redis-secrets:/secrets:ro"]

  postgres:
    <<: *confined
    image: postgres:17-bookworm
    user: "999:999"
    command: >-
      postgres -h 0.0.0.0 -p 5432 -c ssl=on -c ssl_cert_file=/secrets/tls.crt -c ssl_key_file=/secrets/tls.key
    environment:
      POSTGRES_USER: veilml
      POSTGRES_DB: veilml
      POSTGRES_PASSWORD_FILE: /secrets/database-password
      PGDATA: /var/lib/postgresql/data/17
    healthcheck:
      test: pg_isready -q -h 127.0.0.1 -p 5432 -U veilml
      interval: 5s
      start_period: 60s
    tmpfs: [/tmp, "/var/run/postgresql:uid=999,gid=999"]
    networks: [database]
    volumes: ["postgres-secrets:/secrets:ro", "database:/var/lib/postgresql/data"]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    user: "65534:65534"
    command:
      - --config.file=/etc/prometheus/compose.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:9090:9090"]  # it has no login, so VEILML_BIND does not open it
    networks: [monitoring, services]
    volumes: ["../prometheus:/etc/prometheus:ro", "metrics:/prometheus"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    user: "472:0"
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/grafana-password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/veilml/dashboard.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    tmpfs: [/tmp]
    ports: ["127.0.0.1:3000:3000"]
    networks: [monitoring]
    volumes:
      - grafana-secrets:/secrets:ro
      - grafana:/var/lib/grafana
      - ../grafana/data-source.yaml:/etc/grafana/provisioning/datasources/veilml.yaml:ro
      - ../grafana/provider.yaml:/etc/grafana/provisioning/dashboards/veilml.yaml:ro
      - ../grafana/dashboard.json:/etc/grafana/veilml/dashboard.json:ro

networks:
  public:
  monitoring:
  services: {internal: true}
  database: {internal: true}
  sessions: {internal: true}
  ray: {internal: true}

volumes:
  authority:
  keys:
  database:
  metrics:
  grafana:
  model-store-secrets:
  key-holder-secrets:
  protocol-runner-secrets:
  redis-secrets:
  postgres-secrets:
  grafana-secrets:
  ray-secrets:
