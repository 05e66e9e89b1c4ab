#!/bin/sh
# Builds the image, pushes it to your registry and installs it in kubectl's current context.
# Usage: deploy.sh IMAGE. BUILDER names another program than docker, and BUILD_FLAGS adds flags to its build.
set -eu

image=${1:-}
builder=${BUILDER:-docker}
here=$(cd "$(dirname "$0")" && pwd)
case $image in
"" | *[!A-Za-z0-9._/:-]*)
  echo "error: name the image to push, for example IMAGE=registry.example.com/cloudhold:0.1.0" >&2
  exit 2
  ;;
esac

context=$(kubectl config current-context)
echo "Installing $image in context $context"
# shellcheck disable=SC2086 # BUILD_FLAGS is a list of words.
"$builder" build ${BUILD_FLAGS:-} --tag "$image" "$here/.."
"$builder" push "$image"
sed "s|\"localhost/cloudhold:.*\"|\"$image\"|" "$here/install.yaml" | kubectl --context "$context" apply --filename -
kubectl --context "$context" rollout status --namespace cloudhold-system deployment/cloudhold --timeout 5m
