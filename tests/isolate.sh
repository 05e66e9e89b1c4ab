#!/bin/bash
# Runs a command in private namespaces with no route out, set up for a kubelet. Every process in there
# ends with it. Needs root.
set -euo pipefail

if [ -z "${CLOUDHOLD_TEST_ISOLATED:-}" ]; then
  [ "$(id -u)" = 0 ] || { echo "error: the pod tests need root" >&2 && exit 1; }
  for program in ip iptables containerd runc buildah busybox docker-registry /usr/lib/cni/bridge; do
    command -v $program >/dev/null ||
      { echo "error: $program is missing; .ci/run lists the Debian packages for the pod tests" >&2 && exit 1; }
  done
  CLOUDHOLD_TEST_ISOLATED=1 exec unshare --net --mount --pid --fork --kill-child --mount-proc "$0" "$@"
fi

for folder in /run /var/log /var/lib/kubelet /var/lib/cni /var/lib/containers /mnt; do
  mkdir -p $folder
  mount -t tmpfs lab $folder
done
mount --make-rshared /

# The kubelet rewrites these kernel settings unless they match, so it is shown private copies.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  copy=$(mktemp -p /mnt)
  echo "${setting#*=}" >"$copy"
  [ ! -e "/proc/sys/${setting%=*}" ] || mount --bind "$copy" "/proc/sys/${setting%=*}"
done

# There is no kube-proxy: the API server listens on the address of the `kubernetes` Service itself.
ip link set lo up
ip address add 10.96.0.1/32 dev lo
ip link add cni0 type bridge
ip link set cni0 address 02:00:00:00:00:01 up
ip address add 10.244.0.1/24 dev cni0

# The shell stays as process 1, to reap what containerd leaves.
TMPDIR=/mnt "$@"
exit
