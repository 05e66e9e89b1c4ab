#!/bin/sh
# Makes a CA and a certificate for both webhooks, as ca.crt, tls.crt and tls.key. The CA's key is thrown away.
# Usage: make-certs.sh FOLDER [HOST]
set -eu

folder=${1:?usage: make-certs.sh FOLDER [HOST]}
host=${2:-cloudhold.cloudhold-system.svc}
days=365
case $host in
*[!A-Za-z0-9.:-]*) echo "error: '$host' is not a host name or an address" >&2 && exit 2 ;;
*:*) name=IP:$host ;;
*[!0-9.]*) name=DNS:$host ;;
*) name=IP:$host ;;
esac
if [ -e "$folder/tls.key" ]; then
  echo "error: $folder/tls.key exists; choose a new folder" >&2
  exit 1
fi

umask 077
mkdir -p "$folder"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

openssl ecparam -name prime256v1 -genkey -noout -out "$scratch/ca.key"
openssl req -new -x509 -key "$scratch/ca.key" -days $days -subj "/CN=cloudhold CA $(openssl rand -hex 4)" \
  -addext keyUsage=critical,keyCertSign -out "$folder/ca.crt"
openssl ecparam -name prime256v1 -genkey -noout -out "$folder/tls.key"
printf 'subjectAltName=%s\nextendedKeyUsage=serverAuth\n' "$name" >"$scratch/extensions"
openssl req -new -key "$folder/tls.key" -subj /CN=cloudhold -out "$scratch/request"
openssl x509 -req -in "$scratch/request" -CA "$folder/ca.crt" -CAkey "$scratch/ca.key" -days $days \
  -set_serial "0x$(openssl rand -hex 16)" -extfile "$scratch/extensions" -out "$folder/tls.crt"
