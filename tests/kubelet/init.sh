#!/usr/bin/env bash
# Process 1 of a node: mounts its file systems, shields the host's kernel from it, and becomes systemd.
#   init.sh NODE
set -euo pipefail
[ $$ = 1 ] || { echo "Run scripts/test-kubelet instead." >&2; exit 2; }
. tests/kubelet/cgroups.sh
node=$1

# /proc is still the test's, so it tells the id by which the test knows this process.
read -r pid _ </proc/self/stat
echo "$pid" >"$WORK/$node.pid"

mount --bind "$WORK/$node" "$WORK/$node"
cd "$WORK/$node"
mount -t proc none proc
mount -t sysfs -o ro none sys
mount -t tmpfs -o mode=755 none run
# On a busy disk, a slow fsync would make etcd hold elections that kubepki did not cause.
mount --mkdir -t tmpfs -o mode=700 none var/lib/etcd

# The tarball has the harmless devices. The kubelet will not start without a kernel log, so it gets an empty one.
ln -sf null dev/kmsg
ln -sf null dev/console
mount --bind -o dev dev dev

# The kubelet writes each of these settings unless it already has this value, and stops if it cannot.
mount --bind -o ro proc/sys proc/sys
while read -r setting value; do
    pretence=$(mktemp -p run)
    echo "$value" >"$pretence"
    mount --bind "$pretence" "proc/sys/$setting"
done <<END
kernel/keys/root_maxbytes 25000000
kernel/keys/root_maxkeys 1000000
kernel/panic 10
kernel/panic_on_oops 1
vm/overcommit_memory 1
vm/panic_on_oom 0
END

# The node's groups take the place of the hierarchies' roots.
mount -t tmpfs -o mode=755 none sys/fs/cgroup
while read -r hierarchy group; do
    echo $$ >"$group/cgroup.procs"
    mount --mkdir --bind "$group" ".$hierarchy"
done < <(cgroups_of "$node")

# After a mere chroot, runc would find the host's root in the mount namespace.
pivot_root . mnt
hash -r
umount --lazy /mnt
mount --make-rshared /
# No namespace confines what these capabilities allow.
exec unshare --cgroup setpriv --bounding-set -audit_control,-audit_read,-sys_module,-sys_rawio,-sys_time,-syslog \
    env -i container=kubepki /lib/systemd/systemd
