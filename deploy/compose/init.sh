#!/bin/sh
# Runs before every `up`: fills each container's volume of secrets, and hands it to that container's user.
set -eu
sh /scripts/lay-out-secrets.sh /authority /volumes "$@"
# For the other deployment of compose.peer.yaml.
[ -z "${SHARE_CA_AS:-}" ] || install -m 0644 /authority/ca.crt "$SHARE_CA_AS"
if [ "$(id -u)" = 0 ]; then
  cd /volumes
  chown -R 10001:10001 model-store/ key-holder/ protocol-runner/ ray/
  [ ! -d gateway ] || chown -R 10001:10001 gateway/
  chown -R 999:999 redis/ postgres/
  chown -R 472:0 grafana/
fi
