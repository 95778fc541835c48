//! RKE1. Its flags exist only in Docker's metadata, and `cluster.rkestate` holds the true files.

use super::{ANYONE, EMPTY, Kind, Layout, Owner, Preset, Role};

pub(crate) const FOLDER: &str = "/etc/kubernetes/ssl";
const CONTROL_PLANE: &[&str] = &["{ssl}/kube-apiserver.pem"];

pub(crate) static LAYOUT: Layout = Layout {
    name: "RKE1",
    markers: &["{ssl}/kube-ca.pem"],
    variables: &[("{ssl}", FOLDER)],
    presets: &[
        Preset::new(
            Kind::Etcd,
            &["{ssl}/kube-etcd-{id}.pem"],
            "cert-file={ssl}/kube-etcd-{id}.pem key-file={ssl}/kube-etcd-{id}-key.pem trusted-ca-file={ssl}/kube-ca.pem
             peer-cert-file={ssl}/kube-etcd-{id}.pem peer-key-file={ssl}/kube-etcd-{id}-key.pem
             peer-trusted-ca-file={ssl}/kube-ca.pem
             listen-client-urls=https://0.0.0.0:2379 advertise-client-urls=https://{address}:2379
             listen-peer-urls=https://0.0.0.0:2380 initial-advertise-peer-urls=https://{address}:2380",
        )
        .restarted_by("docker restart etcd"),
        Preset::new(
            Kind::ApiServer,
            CONTROL_PLANE,
            "tls-cert-file={ssl}/kube-apiserver.pem tls-private-key-file={ssl}/kube-apiserver-key.pem
             client-ca-file={ssl}/kube-ca.pem advertise-address={address}
             kubelet-client-certificate={ssl}/kube-apiserver.pem kubelet-client-key={ssl}/kube-apiserver-key.pem
             etcd-servers=* etcd-cafile={ssl}/kube-ca.pem etcd-certfile={ssl}/kube-node.pem etcd-keyfile={ssl}/kube-node-key.pem
             proxy-client-cert-file={ssl}/kube-apiserver-proxy-client.pem
             proxy-client-key-file={ssl}/kube-apiserver-proxy-client-key.pem
             requestheader-client-ca-file={ssl}/kube-apiserver-requestheader-ca.pem
             requestheader-allowed-names=kube-apiserver-proxy-client",
        )
        .restarted_by("docker restart kube-apiserver"),
        Preset::new(
            Kind::ApiServer,
            &["{ssl}/kube-service-account-token-key.pem"],
            "service-account-key-file={ssl}/kube-service-account-token-key.pem
             service-account-signing-key-file={ssl}/kube-service-account-token-key.pem",
        ),
        Preset::new(
            Kind::ControllerManager,
            CONTROL_PLANE,
            "kubeconfig={ssl}/kubecfg-kube-controller-manager.yaml root-ca-file={ssl}/kube-ca.pem",
        )
        .restarted_by("docker restart kube-controller-manager"),
        Preset::new(Kind::Scheduler, CONTROL_PLANE, "kubeconfig={ssl}/kubecfg-kube-scheduler.yaml")
            .restarted_by("docker restart kube-scheduler"),
        Preset::new(
            Kind::Kubelet,
            &["{ssl}/kubecfg-kube-node.yaml"],
            "kubeconfig={ssl}/kubecfg-kube-node.yaml client-ca-file={ssl}/kube-ca.pem anonymous-auth=false",
        )
        .restarted_by("docker restart kubelet"),
    ],
    kubeconfigs: &[("{ssl}/kubecfg-kube-proxy.yaml", Role::Proxy)],
    loose: &[("kube-ca.pem", "{ssl}")],
    subjects: &[(Role::Kubelet, "system:node", &["system:nodes"])],
    shared_keys: Role::ALL,
    has_one_ca: true,
    owner: Owner {
        renews_with: Some("rke cert rotate, beside cluster.rkestate"),
        rotates_with: Some("rke cert rotate --rotate-ca, beside cluster.rkestate"),
        api_names_in: Some("authentication.sans in cluster.yml"),
        ..ANYONE
    },
    ..EMPTY
};
