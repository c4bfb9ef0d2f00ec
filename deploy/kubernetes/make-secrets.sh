#!/bin/sh
# Usage: make-secrets.sh FOLDER [HOST...]
# Makes what is missing of the CA, certificates, passwords and key-holder's key in FOLDER, and loads them
# into the namespace `veilml` of kubectl's context. The CA's private key stays in FOLDER.
# HOSTs are the names that clients outside the cluster use. Files in FOLDER/extra/NAME join the Secret NAME.
set -eu
umask 077
here=$(dirname "$0")
folder=${1:?Give a folder to keep the secrets in, outside the repository.}
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

stored() {
  kubectl -n veilml get secret "$1" --ignore-not-found -o "go-template={{index .data \"$2\" | base64decode}}"
}
load() {
  kubectl -n veilml create secret generic "$1" --from-file "$2" --dry-run=client -o yaml > "$work/secret.yaml"
  # On the server's side, since the client would copy the secret into an annotation.
  kubectl apply --server-side -f "$work/secret.yaml"
}
refuse() {
  echo "$1 Nothing was changed." >&2
  exit 1
}

# The wrong folder, or an old copy, must not replace what the cluster runs on.
stored model-store ca.crt > "$work/ca.crt"
made_here() {
  for ours in "$folder/ca.crt" "$folder"/ca/until-*.crt; do  # also from before a renewal of the CA
    ! cmp -s "$work/ca.crt" "$ours" || return 0
  done
  return 1
}
if [ -s "$work/ca.crt" ] && ! made_here; then
  refuse "The cluster's secrets were not made in $folder. Give the folder that they were made in."
fi
stored key-holder-keys keys.json > "$work/keys.json"
for id in $(sed -n 's/^ *"id": "\(.*\)",$/\1/p' "$work/keys.json"); do
  grep -qs "\"$id\"" "$folder/keys.json" ||
    refuse "$folder/keys.json lacks the key $id. Restore it from the Secret key-holder-keys."
done
if [ ! -e "$folder/keys.json" ]; then
  [ ! -e "$folder/ca.crt" ] ||
    refuse "$folder/keys.json is gone. Restore it, or start anew with \`veilml-service rotate-key --create\`."
  VEILML_KEY_FILE="$folder/keys.json" veilml-service rotate-key --create
fi

mkdir "$work/gateway"
sh "$here/../lay-out-secrets.sh" "$folder" "$work" model-store.veilml.svc protocol-runner.veilml.svc "$@"
[ ! -d "$folder/extra" ] || cp -RL "$folder/extra/." "$work"
kubectl apply -f "$here/base/namespace.yaml"
for name in model-store key-holder protocol-runner redis postgres gateway ray; do
  load "$name" "$work/$name"
done
load key-holder-keys "$folder/keys.json"
