#!/bin/sh
# Starts the Ray node. Ray calls itself by address, so the certificate is made once that is known.
set -eu
address=$(getent ahostsv4 "$NODE_NAME" | awk 'NR == 1 { print $1 }')
veilml-service certify /secrets /tmp/ray-tls --host "$address" --host "$NODE_NAME"
exec ray start --head --block --node-ip-address="$address" --include-dashboard=false \
  --object-store-memory=200000000 "$@"
