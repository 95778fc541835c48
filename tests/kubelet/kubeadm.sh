# shellcheck shell=bash
# Installs Kubernetes with `kubeadm init` and `kubeadm join`.
# Every pod is on its node's network. A node still needs a network's file in etc/cni to become Ready.

cluster_configuration() {
    cat <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $KUBERNETES_TAG
controlPlaneEndpoint: $BALANCER:6443
imageRepository: $REGISTRY
etcd: {local: {imageTag: $ETCD_TAG}}
dns: {disabled: true}
proxy: {disabled: true}
END
}

install_cluster() {
    local first=${NODES[0]} node key join
    # These checks are about the host's kernel and size, and about images for the add-ons.
    local ignore=--ignore-preflight-errors=SystemVerification,NumCPU,Swap,ImagePull
    key=$(kubeadm certs certificate-key)
    cat >"$WORK/$first/root/init.yaml" <<END
$(cluster_configuration)
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
certificateKey: "$key"
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
# Swap and disk are the host's. However full that is, no pod may be evicted and no image deleted.
failSwapOn: false
evictionHard: {nodefs.available: "1"}
imageGCHighThresholdPercent: 100
END
    say "Installing Kubernetes $KUBERNETES_TAG with etcd ${ETCD_TAG%-0}"
    require "kubeadm init on $first" on "$first" kubeadm init --config /root/init.yaml --upload-certs "$ignore"
    join=$(on "$first" kubeadm token create --print-join-command --certificate-key "$key")
    for node in "${NODES[@]:1}"; do
        require "kubeadm join on $node" on "$node" sh -c "$join $ignore"
    done
}

# As an administrator on the first node, through the balancer.
admin() { on "${NODES[0]}" kubectl --request-timeout 10s "$@"; }
