# shellcheck shell=bash
# Assertions, and what is printed when one fails.
# bash ignores `set -e` inside a command that is being tested, so such a command must return its failures itself.

say() { printf '[%3d s] %s\n' "$SECONDS" "$*"; }

# holds CLAIM COMMAND…: says whether the command succeeds, and shows its output if not.
holds() {
    if "${@:2}" >"$WORK/output" 2>&1; then
        say "  ok      $1"
    else
        say "  FAILED  $1"
        tail -n 30 "$WORK/output" | sed 's/^/          | /'
        return 1
    fi
}

# The test goes on after a failed `expect`, so that one run shows all that is wrong. A failed `require` ends it.
expect() { holds "$@" || FAILURES=$((FAILURES + 1)); }
require() { holds "$@" || exit 1; }

# within SECONDS COMMAND…: tries until the command succeeds.
within() {
    local deadline=$((SECONDS + $1)) output
    until output=$("${@:2}" 2>&1); do
        ((SECONDS < deadline)) || { echo "$output"; return 1; }
        sleep 1
    done
}

equal() { [ "$1" = "$2" ] || { echo "got '$1', not '$2'"; return 1; }; }

# kubepki_exits CODE ARGUMENT…: runs kubepki on all nodes over ssh. Its output stays in $WORK/kubepki.out.
kubepki_exits() {
    local status=0
    timeout 900 "$KUBEPKI" "${@:2}" --ssh-config "$WORK/ssh/config" "${NODES[@]/#/ssh://root@}" \
        >"$WORK/kubepki.out" 2>&1 || status=$?
    { echo "\$ kubepki ${*:2}"; cat "$WORK/kubepki.out"; } | tee -a "$WORK/logs/kubepki"
    equal "$status" "$1"
}

print_logs() {
    local node log
    for node in "${NODES[@]}"; do
        [ -e "$WORK/$node.pid" ] || continue
        on "$node" journalctl --no-pager --lines 25 >"$WORK/logs/$node-journal" 2>&1
        for log in "$WORK/$node"/var/log/pods/*/*/; do
            [ -d "$log" ] || continue
            # Each start of a container has a file, and each line begins with its time.
            sort "$log"*.log | tail -n 10 >"$WORK/logs/$node-$(basename "$log")"
        done
    done
    for log in "$WORK"/logs/*; do
        [ -s "$log" ] || continue
        printf '\n==== %s\n' "${log##*/}"
        tail -n 300 "$log" | cut -c 1-400
    done
}
