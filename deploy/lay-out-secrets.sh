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
