# Adds a second deployment, with its own CA, keys and databases, and peers the two for clustering:
#   docker compose -f compose.yaml -f compose.peer.yaml up --detach --wait
# For trials only: one machine holds both shares of every row. compose.remote-peer.yaml is for real data.

x-after-init: &after-init
  peer-init: {condition: service_completed_successfully}

services:
  init:
    environment: {SHARE_CA_AS: /shared/veilml.crt}
    volumes: ["shared-ca:/shared"]

  model-store:
    environment:
      VEILML_DEPLOYMENT_NAME: veilml
      VEILML_PEERS: peer=${VEILML_HOST:-localhost}:7450

  protocol-runner:
    environment:
      VEILML_PEER_LISTEN: 0.0.0.0:7444
      VEILML_PEER_RUNNERS: peer=peer-protocol-runner:7444
      VEILML_PEER_CA_DIR: /peers
    depends_on: *after-init
    networks: [peering]
    volumes: ["peer-shared-ca:/peers:ro"]

  ray:
    environment: {VEILML_WORKER_HOST: ray}
    networks: [peering]

  # On its own networks the peer's containers go by the usual names, so it inherits their settings.
  peer-init:
    extends: {file: compose.yaml, service: init}
    build: !reset null
    environment: {SHARE_CA_AS: /shared/peer.crt}
    volumes:
      - peer-shared-ca:/shared
      - peer-authority:/authority
      - peer-model-store-secrets:/volumes/model-store
      - peer-key-holder-secrets:/volumes/key-holder
      - peer-protocol-runner-secrets:/volumes/protocol-runner
      - peer-redis-secrets:/volumes/redis
      - peer-postgres-secrets:/volumes/postgres
      - peer-grafana-secrets:/volumes/grafana
      - peer-ray-secrets:/volumes/ray

  peer-model-store:
    extends: {file: compose.yaml, service: model-store}
    environment:
      VEILML_DEPLOYMENT_NAME: peer
      VEILML_PEERS: veilml=${VEILML_HOST:-localhost}:7440
      VEILML_RUNNER_ADDRESS: ${VEILML_HOST:-localhost}:7453
    depends_on: !override
      peer-postgres: {condition: service_healthy}
    ports: !override ["${VEILML_BIND:-127.0.0.1}:7450:7440"]
    networks: !override
      peer-public:
      peer-services: {aliases: [model-store]}
      peer-database:
    volumes: ["peer-model-store-secrets:/secrets:ro"]

  peer-key-holder:
    extends: {file: compose.yaml, service: key-holder}
    depends_on: !override {<<: *after-init}
    networks: !override
      peer-services: {aliases: [key-holder]}
    volumes: ["peer-key-holder-secrets:/secrets:ro", "peer-keys:/keys"]

  peer-protocol-runner:
    extends: {file: compose.yaml, service: protocol-runner}
    environment:
      VEILML_PEER_LISTEN: 0.0.0.0:7444
      VEILML_PEER_RUNNERS: veilml=protocol-runner:7444
      VEILML_RAY_ADDRESS: ""  # a cluster serves one side only
      VEILML_PEER_CA_DIR: /peers
    depends_on: !override
      init: {condition: service_completed_successfully}
      peer-model-store: {condition: service_started}
      peer-key-holder: {condition: service_started}
      peer-redis: {condition: service_healthy}
    ports: !override ["${VEILML_BIND:-127.0.0.1}:7453:7443"]
    networks: !override [peer-public, peer-services, peer-sessions, peering]
    volumes: ["peer-protocol-runner-secrets:/secrets:ro", "shared-ca:/peers:ro"]

  peer-redis:
    extends: {file: compose.yaml, service: redis}
    depends_on: !override {<<: *after-init}
    networks: !override
      peer-sessions: {aliases: [redis]}
    volumes: ["peer-redis-secrets:/secrets:ro"]

  peer-postgres:
    extends: {file: compose.yaml, service: postgres}
    depends_on: !override {<<: *after-init}
    networks: !override
      peer-database: {aliases: [postgres]}
    volumes: ["peer-postgres-secrets:/secrets:ro", "peer-database:/var/lib/postgresql/data"]

networks:
  peering: {internal: true}
  peer-public:
  peer-services: {internal: true}
  peer-database: {internal: true}
  peer-sessions: {internal: true}

volumes:
  shared-ca:
  peer-shared-ca:
  peer-authority:
  peer-keys:
  peer-database:
  peer-model-store-secrets:
  peer-key-holder-secrets:
  peer-protocol-runner-secrets:
  peer-redis-secrets:
  peer-postgres-secrets:
  peer-grafana-secrets:
  peer-ray-secrets:
