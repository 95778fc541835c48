# shellcheck shell=bash
# Judges the cluster without kubepki.

answers() { in_network_of "$1" curl --silent --fail --insecure --max-time 3 --output /dev/null "$2"; }

# Prints a word, such as etcd@cp2, for each server that does not serve. All are asked at the same moment.
# Neither question needs a certificate, and etcd is healthy only if it has a quorum.
away() (
    for node in "${NODES[@]}"; do
        { answers "$node" http://127.0.0.1:2381/health || printf 'etcd@%s ' "$node"; } &
        { answers "$node" "https://$(address_of "$node"):6443/readyz" || printf 'api@%s ' "$node"; } &
    done
    wait
)

# count_away etcd|api COUNT
count_away() { equal "$(away | tr ' ' '\n' | grep -c "^$1@")" "$2"; }

# is_renewed NAMESPACE LEASE SINCE
is_renewed() {
    local time
    time=$(admin --namespace "$1" get lease "$2" --output 'jsonpath={.spec.renewTime}') || return
    [[ $time > $3 ]] || { echo "the lease of $2 was last renewed at $time"; return 1; }
}

now() { date --utc +%Y-%m-%dT%H:%M:%S.%6NZ; }

# etcd still says Ready of a kubelet that has just been cut off, so each must also have reported since the given time.
nodes_are_ready() {
    local node
    admin wait --for condition=Ready --timeout 0 "${NODES[@]/#/node/}" || return
    for node in "${NODES[@]}"; do is_renewed kube-node-lease "$node" "$1" || return; done
}

controllers_work() { is_renewed kube-system kube-controller-manager "$1" && is_renewed kube-system kube-scheduler "$1"; }

cluster_is_healthy() { equal "$(away)" "" && nodes_are_ready ""; }

expect_recovery() {
    local since
    since=$(now)
    # kubepki has waited for the servers, so they get little more time. A client may be backing off.
    expect "all three API servers are ready" within 5 count_away api 0
    expect "all three etcd members are healthy" within 5 count_away etcd 0
    expect "all nodes are Ready, and their kubelets report" within 60 nodes_are_ready "$since"
    expect "a controller manager and a scheduler lead" within 60 controllers_work "$since"
    expect "kubepki check --live exits 0" kubepki_exits 0 check --live
}
