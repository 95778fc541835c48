#!/usr/bin/env bash
# Runs the nodes under a folder as a cluster, each in namespaces of its own, with a real sshd and the
# real programs that its manifests name. Start it in new network, mount and PID namespaces.
#   cluster.sh FOLDER PROGRAMS NAME=ADDRESS…
set -eu

# Stands in for the kubelet: runs a program while its manifest exists and is unchanged.
tend() {
    local manifest=/etc/kubernetes/manifests/$1.yaml text pid flags
    while sleep 0.2; do
        text=$(cat "$manifest" 2>/dev/null) || continue
        mapfile -t flags < <(sed -n 's/^    - --/--/p' <<<"$text")
        "$1" "${flags[@]}" >>"$2" 2>&1 &
        pid=$!
        while kill -0 $pid 2>/dev/null && [ "$(cat "$manifest" 2>/dev/null)" = "$text" ]; do sleep 0.3; done
        kill $pid 2>/dev/null && timeout 3 tail --pid=$pid -s 0.1 -f /dev/null || kill -9 $pid 2>/dev/null || sleep 1
        wait $pid || true
    done
}

if [ "$1" = node ]; then
    folder=$2 programs=$3 name=$4 root=$2/nodes/$4
    echo "$name" >/proc/sys/kernel/hostname
    until ip addr add "$5/24" dev eth0 2>/dev/null; do sleep 0.05; done
    ip link set lo up && ip link set eth0 up
    mkdir -p "$root/var/lib/etcd"
    cp -a /etc/alternatives /etc/pam.d /etc/security "$root/etc/"
    printf 'root:*:0:0::/var:/bin/sh\nsshd:*:101:65534::/run:/bin/false\noperator:*:1000:1000::/var:/bin/sh\n' >"$root/etc/passwd"
    printf 'root:*:20000::::::\noperator:*:20000::::::\n' >"$root/etc/shadow"
    printf 'root:x:0:\noperator:x:1000:\nnogroup:x:65534:\n' >"$root/etc/group"
    echo 'operator ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers"
    mount --bind "$root/var" /var && mount --bind "$root/etc" /etc
    for scratch in /var/lib/etcd /run /usr/local/sbin; do mount -t tmpfs -o mode=755 none $scratch; done
    chmod 700 /var/lib/etcd
    # No kubelet runs here, so restarting it has nothing to do.
    printf '#!/bin/sh\n' >/usr/local/sbin/systemctl && chmod +x /usr/local/sbin/systemctl
    mkdir /run/sshd
    for program in $programs; do tend "$program" "$folder/$name-$program.log" & done
    /usr/sbin/sshd -f /dev/null -h "$folder/key" -o "AuthorizedKeysFile $folder/key.pub" -o "StrictModes no" -o "MaxStartups 100"
    touch "$folder/$name.up"
    exec sleep infinity
fi

folder=$1 programs=$2
shift 2
ssh-keygen -q -t ed25519 -N '' -f "$folder/key"
echo "* $(cat "$folder/key.pub")" >"$folder/known_hosts"
ip link set lo up && ip link add net type bridge && ip addr add 10.88.0.1/24 dev net && ip link set net up
for node; do
    unshare -n -u -m -p -f --mount-proc bash "$0" node "$folder" "$programs" "${node%=*}" "${node#*=}" </dev/null >&2 &
    while [ "$(readlink /proc/$!/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.02; done
    ip link add "v${node%=*}" type veth peer name eth0 netns $! && ip link set "v${node%=*}" master net up
    until [ -e "$folder/${node%=*}.up" ]; do kill -0 $! && sleep 0.05 || exit; done
done
echo ready
exec cat
