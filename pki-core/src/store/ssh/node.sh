# shellcheck shell=sh
# The shell functions that kubepki defines on a node, once for each ssh connection. They need a
# POSIX shell and stat, readlink, cat, sed, cp and sync, from coreutils or BusyBox.
LC_ALL=C
KUBEPKI_OWNER=$$
export LC_ALL KUBEPKI_OWNER

# Whether a folder above $1 may not be entered, so that nothing can be said of $1.
k_is_hidden() {
    k_above=${1%/*}
    while [ -n "$k_above" ] && [ ! -e "$k_above" ]; do k_above=${k_above%/*}; done
    [ -d "$k_above" ] && [ ! -x "$k_above" ]
}

# One line for each entry; those of folders end in a slash.
k_list() {
    for k_folder; do
        if [ -d "$k_folder" ] && { [ ! -r "$k_folder" ] || [ ! -x "$k_folder" ]; } || k_is_hidden "$k_folder"; then
            printf 'X %s\n' "$k_folder"
            continue
        fi
        printf 'L %s\n' "$k_folder"
        for k_entry in "$k_folder"/*; do
            if [ -L "$k_entry" ] || [ -f "$k_entry" ]; then
                printf 'N %s\n' "${k_entry##*/}"
            elif [ -d "$k_entry" ]; then
                printf 'N %s/\n' "${k_entry##*/}"
            fi
        done
    done
}

# A line for each path, then the details and the content of the readable files. The number of
# processes started does not depend on the number of files, unless keys are to be left out.
k_files() {
    k_count=$#
    for k_path; do
        if [ -f "$k_path" ] && [ -r "$k_path" ]; then
            printf 'F %s\n' "$k_path"
            set -- "$@" "$k_path"
        elif [ -f "$k_path" ]; then printf 'U %s\n' "$k_path"
        elif [ -d "$k_path" ]; then printf 'D %s\n' "$k_path"
        elif [ -e "$k_path" ]; then printf 'S %s\n' "$k_path"
        elif [ -L "$k_path" ]; then printf 'B %s\nT %s\n' "$k_path" "$(readlink -m "$k_path" 2>/dev/null || readlink "$k_path")"
        elif k_is_hidden "$k_path"; then printf 'U %s\n' "$k_path"
        fi
    done
    shift "$k_count"
    [ $# -gt 0 ] || return 0
    k_sizes=$(stat -L -c 'M %s %a %u %g %h %i %Y' -- "$@") || return
    printf '%s\n' "$k_sizes"
    readlink -f -- "$@" 2>/dev/null || for k_path; do readlink -f "$k_path"; done
    k_count=$#
    while read -r _ k_size _; do
        [ "$k_size" -gt "${K_LIMIT:?}" ] || set -- "$@" "$1"
        shift
    done <<SIZES
$k_sizes
SIZES
    echo C
    if [ -z "${K_NO_KEYS:-}" ]; then
        [ $# -eq 0 ] || cat -- "$@"
        return
    fi
    for k_path; do
        k_without_keys "$k_path"
        printf '\n%s\n' "${K_PART:?}"
    done
}

# Prints $1 with its private keys cut out. A journal holds keys in base64, so nothing of it is printed; a copy of
# one, or an export, loses the files that it holds. A kubeconfig's key may be quoted, and may go on over the lines
# below its name.
k_without_keys() {
    case $1 in /var/lib/kubepki/pending.* | /var/lib/kubepki/history/*) return ;; esac
    sed -e '/-----BEGIN.*PRIVATE KEY-----/,/-----END.*PRIVATE KEY-----/{' \
        -e 's/^-----\(BEGIN\|END\) .*/-----\1 KUBEPKI WITHHELD KEY-----/' -e t -e 's/.*//' -e '}' \
        -e 's/"base64": *"[^"]*"/"base64": ""/g' \
        -e '/client-key-data/,/:/{' -e "/:/!s/[\"']*[A-Za-z0-9+\/=]\{1,\}[\"']*//g" -e '}' \
        -e "s/\(client-key-data[\"']* *:\) *\(!!binary\)* *[\"'>|-]*[A-Za-z0-9+\/=]*[\"']*/\1 \"$K_NO_KEYS\"/g" "$1"
}

# Gives the new file $1 the SELinux label of $2.
k_label() {
    [ ! -e /sys/fs/selinux/enforce ] || chcon --reference="$2" "$1"
}

k_sync() {
    sync "$@" 2>/dev/null || sync
}

# The kernel releases the lock when this shell ends, however it ends.
k_lock() {
    true >>"$1" && exec 9>>"$1" || return 2
    if command -v flock >/dev/null; then
        flock -n 9
    else
        read -r k_holder <"$1"
        if [ -n "$k_holder" ] && [ "$k_holder" != $$ ] && kill -0 "$k_holder" 2>/dev/null; then return 1; fi
        echo $$ >"$1"
    fi
}

# The id and the start time of process $1, which together tell it from any later process with that id.
k_identity() {
    read -r k_stat <"/proc/$1/stat" || return
    # shellcheck disable=SC2086 # the fields after the program's name
    set -- "$1" ${k_stat##*) }
    echo "$1 ${21}"
} 2>/dev/null

# Ends the shell of a lost connection, given its identity. It holds the lock until sshd notices the loss.
k_end_shell() {
    [ "$(k_identity "${1% *}")" != "$1" ] || kill -KILL "${1% *}"
}
