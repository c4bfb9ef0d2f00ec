# Peers this deployment with another organisation's. Put that one's CA certificate in peers/NAME.crt.
services:
  model-store:
    environment:
      VEILML_DEPLOYMENT_NAME: ${VEILML_DEPLOYMENT_NAME:?the name by which the peer knows this deployment}
      VEILML_PEERS: ${VEILML_PEERS:?NAME=HOST:7440, for the model-store of the peer}

  protocol-runner:
    environment:
      VEILML_PEER_LISTEN: 0.0.0.0:7444
      VEILML_PEER_RUNNERS: ${VEILML_PEER_RUNNERS:?NAME=HOST:7444, for the runner of the peer}
      VEILML_PEER_CA_DIR: /peers
    ports: ["${VEILML_BIND:-127.0.0.1}:7444:7444"]
    volumes: ["./peers:/peers:ro"]

  ray:
    ports: ["${VEILML_BIND:-127.0.0.1}:7460-7475:7460-7475"]
    networks: [public]
