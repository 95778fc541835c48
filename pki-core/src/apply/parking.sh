# shellcheck shell=sh
# Restarts a static pod by moving its manifest away and back. A file beside the parked manifest
# says where it belongs, so that any later run can return it.
k_parked=/var/lib/kubepki/parked

# Each manifest comes back by a rename, so the kubelet never reads half of one.
k_unpark() {
    for k_home in "$k_parked"/*.home; do
        [ -f "$k_home" ] || continue
        k_file=${k_home%.home}
        k_to=$(cat "$k_home")
        if [ -e "$k_file" ] && [ ! -e "$k_to" ]; then
            k_stage=${k_to%/*}/../.${k_to##*/}.kubepki
            cp -p "$k_file" "$k_stage" && { mv "$k_stage" "$k_to" && sync "$k_to" 2>/dev/null || [ -e "$k_to" ]; } || return 1
        fi
        rm -f "$k_file" "$k_home"
    done
    rmdir "$k_parked" 2>/dev/null || :
}

# k_bounce MANIFEST SECONDS PID…: waits, for that long at most, until one of the processes has ended.
k_bounce() {
    k_manifest=$1
    k_tenths=$(($2 * 10))
    shift 2
    trap k_unpark EXIT
    trap 'exit 1' HUP INT TERM PIPE
    mkdir -p "$k_parked" && printf '%s\n' "$k_manifest" >"$k_parked/${k_manifest##*/}.home" || return
    sync "$k_parked/${k_manifest##*/}.home" 2>/dev/null
    mv "$k_manifest" "$k_parked/" || return
    [ $# -gt 0 ] || { sleep 2; return; }
    while [ "$k_tenths" -gt 0 ]; do
        for k_pid; do [ -d "/proc/$k_pid" ] || return 0; done
        sleep 0.2 2>/dev/null || { sleep 1; k_tenths=$((k_tenths - 8)); }
        k_tenths=$((k_tenths - 2))
    done
    echo "the process did not end when its manifest was moved away; is the kubelet running?"
    return 1
}
