#!/usr/bin/env bash
# Runs main.sh in new PID, mount and network namespaces, and removes what outlives them.
# Every process, mount and interface of the test ends with main.sh. That leaves one folder and the cgroups.
set -euo pipefail
. tests/kubelet/cgroups.sh

clean_up() {
    local status=$?
    trap '' INT TERM HUP
    # Only after a signal is there still a job.
    { jobs -pr | xargs -r kill -KILL || true; wait; } 2>/dev/null
    remove_cgroups || status=1
    rm -rf --one-file-system "$WORK" || status=1
    exit "$status"
}

WORK=$(mktemp -d -t kubepki-kubelet.XXXXXX)
export WORK
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

# In the background, because bash runs no trap while it waits for a command in the foreground.
unshare --pid --mount --net --mount-proc --kill-child tests/kubelet/main.sh "$@" &
wait $!
