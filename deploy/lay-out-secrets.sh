#!/bin/sh
# Usage: lay-out-secrets.sh AUTHORITY OUTPUT [HOST...]
# Makes in AUTHORITY what is missing of the CA, certificates and passwords. Then copies to OUTPUT/NAME
# what the container NAME needs, and no more. HOSTs are the names and addresses that clients use.
set -eu
umask 077
authority=$1 output=$2
shift 2

# In two steps, so that the databases' certificates cannot pass for the public hosts.
veilml-service init "$authority" --certificate redis --certificate postgres --certificate gateway
for host in "$@"; do
  shift
  set -- "$@" --host "$host"
done
veilml-service init "$authority" "$@"

names="model-store key-holder protocol-runner redis postgres"
# The gateway is optional. A caller that has one makes its folder.
[ ! -d "$output/gateway" ] || names="$names gateway"
for name in $names; do
  mkdir -p "$output/$name"
  cp "$authority/$name/ca.crt" "$authority/$name/tls.crt" "$authority/$name/tls.key" "$output/$name/"
done

# Ray has a CA of its own, since its nodes hold that CA's key to certify their addresses.
ray=$authority/ray-ca
veilml-service init "$ray" --certificate client --password token
mkdir -p "$output/ray/protocol-runner"
cp "$ray/ca.crt" "$ray/ca/ca.key" "$ray/passwords/token" "$output/ray/"
for file in ca.crt tls.crt tls.key; do  # Ray's workers act as runners
  cp "$authority/protocol-runner/$file" "$output/ray/protocol-runner/"
done
cp "$ray/ca.crt" "$output/protocol-runner/ray-ca.pem"
cp "$ray/client/tls.crt" "$output/protocol-runner/ray-client.pem"
cp "$ray/client/tls.key" "$output/protocol-runner/ray-client.key"
cp "$ray/passwords/token" "$output/protocol-runner/ray-token"

give() {
  password=$1
  shift
  for name in "$@"; do
    mkdir -p "$output/$name"
    cp "$authority/passwords/$password" "$output/$name/$password-password"
  done
}
give database model-store postgres
give redis protocol-runner redis
give grafana grafana
# Redis reads it from a file, since a command line is no secret.
echo "requirepass $(cat "$authority/passwords/redis")" > "$output/redis/password.conf"
