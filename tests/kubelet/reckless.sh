#!/usr/bin/env bash
# Stands in for kubepki, to show that the assertions can fail:
#   KUBEPKI=tests/kubelet/reckless.sh scripts/test-kubelet renewal outage
# It changes no certificate and always exits 0. To "renew", it kills etcd and the API server on all nodes at once.
set -euo pipefail
[ "$1" = renew ] || exit 0

while [ "$1" != --ssh-config ]; do shift; done
for node in "${@:3}"; do
    ssh -F "$2" "$node" sh <<'END' &
for name in etcd kube-apiserver; do
    ctr --namespace k8s.io containers list --quiet "labels.\"io.kubernetes.container.name\"==$name" |
        xargs -n 1 ctr --namespace k8s.io tasks kill --signal KILL
done
END
done
wait
