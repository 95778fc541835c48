# shellcheck shell=bash
# The leaves of all control planes expire, everything restarts, and `kubepki repair` has to bring it back.

# kubeadm issues them again for one second, so they really expire and no clock is changed.
# That leaves out the kubelet's, which the kubelet renews by itself.
expire_leaves() {
    { cluster_configuration; echo "certificateValidityPeriod: 1s"; } >"$WORK/$1/root/brief.yaml"
    on "$1" kubeadm certs renew all --config /root/brief.yaml
}

# Open connections outlive their certificates, so the outage only starts with this.
restart_everything() {
    on "$1" sh -ec '
        systemctl stop kubelet
        ctr --namespace k8s.io tasks list --quiet | xargs -n 1 ctr --namespace k8s.io tasks kill --signal KILL || true
        systemctl start kubelet'
}

# has_logged NODE CONTAINER TEXT
has_logged() { grep -qF "$3" "$WORK/$1"/var/log/pods/*/"$2"/*.log; }

# The API server gives up on etcd after 20 seconds. The kubelet then starts it again, with ever longer pauses.
api_server_has_crashed() { has_logged "$1" kube-apiserver 'error creating storage factory'; }

admin_is_shut_out() { ! admin get nodes; }

# With the hidden files, since kubepki parks a manifest under such a name.
manifests() { find "${NODES[@]/#/$WORK/}" -maxdepth 4 -path '*/etc/kubernetes/manifests/*' -exec sha256sum {} + | sort; }

has_data() { equal "$(admin get configmap "$1" --output 'jsonpath={.data.value}')" "$1"; }

test_outage() {
    local node start data=written-$RANDOM
    say "The outage"
    require "data is written" admin create configmap "$data" --from-literal "value=$data"
    manifests >"$WORK/manifests"
    for node in "${NODES[@]}"; do require "the leaves of $node expire" expire_leaves "$node"; done
    sleep 2
    for node in "${NODES[@]}"; do restart_everything "$node"; done
    for node in "${NODES[@]}"; do
        require "etcd on $node logs an expired certificate" within 60 has_logged "$node" etcd 'certificate has expired'
        require "the API server on $node crashes" within 120 api_server_has_crashed "$node"
    done
    require "no API server is ready" count_away api 3
    require "no etcd member is healthy" count_away etcd 3
    require "kubectl fails" admin_is_shut_out

    expect "kubepki check exits 1" kubepki_exits 1 check
    expect "it reports error[expired]" grep -F 'error[expired]' "$WORK/kubepki.out"
    start=$SECONDS
    expect "kubepki repair --apply --restart exits 0" kubepki_exits 0 repair --apply --restart
    say "The repair took $((SECONDS - start)) s"

    expect_recovery
    expect "the data is still there" has_data "$data"
    expect "the manifests are unchanged" diff "$WORK/manifests" <(manifests)
}
