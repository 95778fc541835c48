# shellcheck shell=bash
# Makes a node's file system in $WORK/NODE, boots it, and runs commands on it.

on() {
    nsenter --target "$(cat "$WORK/$1.pid")" --all \
        env PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root KUBECONFIG=/etc/kubernetes/admin.conf "${@:2}"
}

make_root() {
    local node=$1 root=$WORK/$1 other program
    mkdir -m 755 "$root"
    tar -xf "$DEBIAN" -C "$root"
    # Debian's early boot sets up a kernel, and this one is the host's. Only what is enabled below may start.
    rm -rf "$root"/{etc,lib}/systemd/system/{sysinit,multi-user,timers,getty}.target.wants
    cp -r tests/kubelet/etc "$root"
    for program in kubeadm kubectl kubelet; do install "$(command -v "$program")" "$root/usr/local/bin"; done
    systemctl --quiet --root "$root" enable ssh containerd kubelet

    echo "$node" >"$root/etc/hostname"
    : >"$root/etc/resolv.conf"
    {
        echo "127.0.0.1 localhost"
        for other in "${NODES[@]}"; do echo "$(address_of "$other") $other"; done
    } >"$root/etc/hosts"
    rm "$root"/etc/ssh/ssh_host_*
    install -m 600 "$WORK/ssh/host" "$root/etc/ssh/ssh_host_ed25519_key"
    install -D -m 600 "$WORK/ssh/user.pub" "$root/root/.ssh/authorized_keys"
}

boot() {
    local node=$1
    make_root "$node"
    make_cgroups "$node"
    nsenter --net="/run/netns/$node" unshare --pid --mount --uts --ipc --fork \
        tests/kubelet/init.sh "$node" >"$WORK/logs/$node-boot" 2>&1 &
    require "$node runs systemd, sshd and containerd" within 60 has_booted "$node"
}

has_booted() { ssh -F "$WORK/ssh/config" "root@$1" 'systemctl is-active containerd'; }
