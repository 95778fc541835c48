#!/usr/bin/env bash
# Installs what scripts/tools does not, and packs the Debian system that the nodes start from.
#   install.sh TARBALL
set -euo pipefail
tarball=$1

# Neither package has a service. containerd goes only into the tarball, so the host keeps its own runtime.
if ! command -v mmdebstrap >/dev/null || ! command -v curl >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends mmdebstrap curl
fi

# The packages are listed here, so a tarball that is older than this file may lack one.
[ "$tarball" -nt "$0" ] && exit

debian_mirror() {
    # shellcheck disable=SC2016 # apt expands this field
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p
}
[ -n "$(debian_mirror)" ] || apt-get update -qq
mirror=$(debian_mirror)
[ -n "$mirror" ] || { echo "apt knows no Debian mirror to take the nodes' packages from." >&2; exit 1; }

echo "Packing Debian 12 into $tarball"
trap 'rm -f "$tarball.part"' EXIT
unshare --mount mmdebstrap --quiet --variant=essential --format=tar \
    --include=systemd,containerd,openssh-server,iproute2,mount,procps bookworm "$tarball.part" "$mirror"
mv "$tarball.part" "$tarball"
