# Adds the gateway, through which web pages classify. See docs/browser.md.
#   docker compose -f compose.yaml -f compose.browser.yaml up --detach --wait
services:
  init:
    volumes: ["gateway-secrets:/volumes/gateway"]

  gateway:
    extends: {file: compose.yaml, service: key-holder}  # for the confinement that the services share
    command: [gateway]
    environment: !override
      VEILML_LISTEN: 0.0.0.0:7445
      VEILML_ALLOWED_ORIGINS: ${VEILML_ALLOWED_ORIGINS:?the sites whose pages may call, with commas between them}
      VEILML_STORE_ADDRESS: model-store:7440
      VEILML_PROTOCOL_RUNNER_ADDRESS: protocol-runner:7443
      VEILML_HTTPS: ${VEILML_HTTPS:-true}
      VEILML_PUBLIC_TLS_DIR: /public-tls
    ports: ["${VEILML_BIND:-127.0.0.1}:7445:7445"]
    networks: !override [public]
    volumes: !override ["gateway-secrets:/secrets:ro", "./public-tls:/public-tls:ro"]

volumes:
  gateway-secrets:
