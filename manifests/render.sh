#!/bin/sh
# Prints install.yaml. Arguments go to `helm template`.
set -eu

rendered=$(helm template cloudhold "$(dirname "$0")/chart" --namespace cloudhold-system --no-hooks \
  --kube-version 1.30.0 --set createNamespace=true "$@")
cat <<'HEADER'
# To remove cloudhold, run `cloudhold uninstall`. `kubectl delete -f` is refused while objects are guarded.
# With the pods down it leaves the finalizer on your objects; `cloudhold uninstall` still frees them all.
#
# Rendered from the Helm chart by `make generate`.
HEADER
printf '%s\n' "$rendered" | grep -v -e '^# Source: ' -e '^$'
