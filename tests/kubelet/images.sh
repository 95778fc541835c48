# shellcheck shell=bash
# Makes the control plane's images from programs on this machine, so that no registry is needed.

# make_image NAME:TAG PROGRAM [ARGUMENT]: one layer with the program and its libraries, as `docker save` lays it out.
make_image() {
    local image=$WORK/images/${1%:*} program library digest
    program=$(command -v "$2")
    install -D "$program" "$image/root/bin/$2"
    # Kubernetes' programs need the loader, though ldd calls them static. It is among the shell's libraries.
    while read -r library; do
        install -D "$library" "$image/root$library"
    done < <(ldd "$program" /bin/sh | grep -oP '\s\K/\S+')
    tar -cf "$image/layer" -C "$image/root" .
    rm -r "${image:?}/root"
    digest=$(sha256sum <"$image/layer")
    cat >"$image/config" <<END
{"os": "linux", "architecture": "$(dpkg --print-architecture)",
 "config": {"Env": ["PATH=/bin"], "Entrypoint": ["$2"${3:+, \"$3\"}]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:${digest%% *}"]}}
END
    echo "[{\"RepoTags\": [\"$REGISTRY/$1\"], \"Config\": \"config\", \"Layers\": [\"layer\"]}]" >"$image/manifest.json"
}

make_images() {
    local program
    for program in kube-apiserver kube-controller-manager kube-scheduler; do
        make_image "$program:$KUBERNETES_TAG" "$program"
    done
    make_image "etcd:$ETCD_TAG" etcd
    # etc/containerd/config.toml names this one. It only has to hold a pod's namespaces open.
    make_image pause:3.10.1 sleep infinity
}

load_images() {
    local image
    for image in "$WORK"/images/*; do
        tar -c -C "$image" manifest.json config layer | on "$1" ctr --namespace k8s.io images import - >/dev/null
    done
}
