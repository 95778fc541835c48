#!/usr/bin/env bash
# Builds the cluster, and runs the scenarios that its arguments name. enclose.sh starts it.
set -euo pipefail
[ $$ = 1 ] || { echo "Run scripts/test-kubelet instead." >&2; exit 2; }

NODES=(cp1 cp2 cp3)
BALANCER=10.89.0.1
# No such registry exists: images.sh makes every image.
REGISTRY=kubepki.invalid
KUBERNETES_TAG=$(kubeadm version --output short)
ETCD_TAG=$(etcd --version | sed -n 's/^etcd Version: //p')-0
FAILURES=0

. tests/kubelet/assert.sh
. tests/kubelet/cgroups.sh
. tests/kubelet/network.sh
. tests/kubelet/node.sh
. tests/kubelet/images.sh
. tests/kubelet/kubeadm.sh
. tests/kubelet/health.sh
. tests/kubelet/traffic.sh
. tests/kubelet/outage.sh
. tests/kubelet/renewal.sh

finish() {
    local status=$?
    if ((status == 0 && FAILURES == 0)); then
        say "Passed"
        return
    fi
    set +e
    print_logs
    if ((status == 0)); then say "Assertions that failed: $FAILURES"; else say "The test could not go on"; fi
    exit 1
}
trap finish EXIT
mkdir "$WORK/logs"

say "Booting ${NODES[*]}"
make_network
make_ssh_keys
make_images
for node in "${NODES[@]}"; do
    boot "$node"
    load_images "$node"
done
start_balancer
install_cluster

for scenario; do
    # A scenario proves nothing if it starts on a broken cluster.
    require "the cluster is healthy before the $scenario" within 120 cluster_is_healthy
    "test_$scenario"
done
