#!/bin/sh
# Runs before every `up`: fills each container's volume of secrets, and hands it to that container's user.
set -eu
sh /scripts/lay-out-secrets.sh /authority /volumes "$@"
if [ "$(id -u)" = 0 ]; then
  cd /volumes
  chown -R 10001:10001 model-store/ key-holder/ protocol-runner/
  chown -R 999:999 redis/ postgres/
  chown -R 472:0 grafana/
fi
