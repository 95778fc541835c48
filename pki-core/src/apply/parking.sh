# shellcheck shell=sh
# Keeps a static pod from running. Its manifest gets a name that starts with a dot, which the kubelet
# passes over. It stays in its folder, so the move is one rename and a relative symlink stays valid.
# A mark says where it belongs, so that any later run can return it.
k_parked=/var/lib/kubepki/parked

k_unpark() {
    for k_mark in "$k_parked"/*.home; do
        [ -f "$k_mark" ] || continue
        k_home=$(cat "$k_mark")
        k_aside=${k_home%/*}/.${k_home##*/}.parked
        # An older kubepki kept the manifest itself beside the mark.
        k_kept=${k_mark%.home}
        if [ -e "$k_kept" ] || [ -L "$k_kept" ]; then
            cp -pPf "$k_kept" "$k_aside" || return
        fi
        if [ -e "$k_home" ] || [ -L "$k_home" ]; then
            # Someone has put a manifest there since, and theirs counts.
            rm -f "$k_aside"
        elif [ -e "$k_aside" ] || [ -L "$k_aside" ]; then
            mv "$k_aside" "$k_home" || return
            sync "${k_home%/*}" 2>/dev/null
        fi
        rm -f "$k_kept" "$k_mark"
    done
    rmdir "$k_parked" 2>/dev/null || :
}

# k_park MANIFEST. If kubepki ends without returning it, a watcher on the node does.
k_park() {
    k_mark=$k_parked/${1##*/}.home
    mkdir -p "$k_parked" && printf '%s\n' "$1" >"$k_mark" || return
    sync "$k_mark" 2>/dev/null
    mv "$1" "${1%/*}/.${1##*/}.parked" || return
    (
        trap '' HUP INT PIPE
        while kill -0 "${KUBEPKI_OWNER:?}"; do
            [ -e "$k_mark" ] || exit
            sleep 1
        done
        k_unpark
    ) </dev/null >/dev/null 2>&1 &
}
