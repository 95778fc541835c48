# shellcheck shell=bash
# The nodes' network, its balancer and the way in by ssh. The bridge is in the test's own namespace, which has
# no other interface, so nothing leads out.

address_of() { echo "${BALANCER%.*}.1${1#cp}"; }

make_network() {
    local node
    # `ip netns` keeps its names in /run, and the host's must stay as it is.
    mount -t tmpfs none /run
    ip link set lo up
    ip link add switch up type bridge
    ip address add "$BALANCER/24" dev switch
    for node in "${NODES[@]}"; do
        ip netns add "$node"
        ip link add "$node" up master switch type veth peer name eth0 netns "$node"
        # kubeadm finds a node's address by its default route, and insists on forwarding.
        ip -netns "$node" -batch - <<END
link set lo up
link set eth0 up
address add $(address_of "$node")/24 dev eth0
route add default via $BALANCER
END
        in_network_of "$node" sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
    done
}

in_network_of() { nsenter --net="/run/netns/$1" "${@:2}"; }

# It tries another server if one refuses the connection, and never repeats a request.
start_balancer() {
    local node
    cat >"$WORK/haproxy.cfg" <<END
global
    maxconn 1000
listen api
    bind $BALANCER:6443
    mode tcp
    timeout connect 2s
    timeout client 1h
    timeout server 1h
    option redispatch 1
    option httpchk GET /readyz
    default-server check check-ssl verify none inter 1s fall 2 rise 2
END
    for node in "${NODES[@]}"; do echo "    server $node $(address_of "$node"):6443"; done >>"$WORK/haproxy.cfg"
    haproxy -db -f "$WORK/haproxy.cfg" >"$WORK/logs/balancer" 2>&1 &
}

make_ssh_keys() {
    local key node
    mkdir "$WORK/ssh"
    for key in host user; do ssh-keygen -q -t ed25519 -N '' -f "$WORK/ssh/$key"; done
    echo "* $(cat "$WORK/ssh/host.pub")" >"$WORK/ssh/known_hosts"
    {
        printf '%s\n' "IdentityFile $WORK/ssh/user" "UserKnownHostsFile $WORK/ssh/known_hosts" "BatchMode yes"
        for node in "${NODES[@]}"; do printf 'Host %s\n    HostName %s\n' "$node" "$(address_of "$node")"; done
    } >"$WORK/ssh/config"
}
