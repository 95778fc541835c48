# shellcheck shell=bash
# Gives each node a cgroup in every hierarchy, so that its systemd and kubelet manage nothing of the host's.
# $WORK/cgroups lists them, a line for each: the node, where the hierarchy is mounted, and the group's folder.

# Prints the folder under which a hierarchy's groups are made: this process's own group, so that its limits hold.
parent_cgroup() {
    local mount=$1 options=$2 controllers path
    # With cgroup v2 alone, a group that holds processes cannot pass controllers on. Only the root can.
    if [ "$mount" = /sys/fs/cgroup ]; then
        echo "$mount"
        return
    fi
    while IFS=: read -r _ controllers path; do
        if [[ ,$options, == *,"${controllers:-cgroup2}",* ]]; then echo "$mount${path%/}"; fi
    done </proc/self/cgroup
}

make_cgroups() {
    local node=$1 mount type options group limit
    while read -r mount type options; do
        group=$(parent_cgroup "$mount" "$type,$options")
        group=${group:?}/${WORK##*/}.$node
        echo "$node $mount $group" >>"$WORK/cgroups"
        mkdir "$group"
        # A new cpuset of v1 is empty, and takes no process.
        if [[ ,$options, == *,cpuset,* ]]; then
            for limit in cpus mems; do cat "$group/../cpuset.$limit" >"$group/cpuset.$limit"; done
        fi
    done < <(findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE,FS-OPTIONS | grep ^/sys/fs/cgroup)
}

# Prints the mount and the folder of each of a node's groups.
cgroups_of() { sed -n "s/^$1 //p" "$WORK/cgroups"; }

remove_cgroups() {
    local group deadline=$((SECONDS + 60))
    [ -e "$WORK/cgroups" ] || return 0
    while read -r _ _ group; do
        # A group is busy until the kernel has ended its last process.
        while [ -d "$group" ] && ! find "$group" -depth -type d -delete 2>/dev/null; do
            ((SECONDS < deadline)) || { echo "cannot remove $group" >&2; return 1; }
            sleep 0.2
        done
    done <"$WORK/cgroups"
}
