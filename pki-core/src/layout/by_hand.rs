//! Clusters that no installer made. Their units say all that matters.

use super::{EMPTY, Kind, Layout, Preset, Role};
use crate::home;

/// Applies to every node, after any installer's own table.
pub(super) static LAYOUT: Layout = Layout {
    name: "by hand",
    markers: &[],
    folders: &["/etc/kubernetes", "/etc/etcd", home::REQUESTS, home::ROTATION],
    manifest_folders: &["/etc/kubernetes/manifests"],
    variables: &[("{pki}", "/etc/etcd/pki")],
    // The names in etcd's own guide to cfssl.
    presets: &[
        Preset::fallback(
            Kind::Etcd,
            &["{pki}/server.pem"],
            "cert-file={pki}/server.pem key-file={pki}/server-key.pem trusted-ca-file={pki}/ca.pem
             listen-client-urls=https://0.0.0.0:2379 advertise-client-urls=https://{address}:2379",
        ),
        Preset::fallback(
            Kind::Etcd,
            &["{pki}/peer.pem"],
            "peer-cert-file={pki}/peer.pem peer-key-file={pki}/peer-key.pem peer-trusted-ca-file={pki}/ca.pem
             listen-peer-urls=https://0.0.0.0:2380 initial-advertise-peer-urls=https://{address}:2380",
        ),
        Preset::fallback(
            Kind::EtcdClient,
            &["{pki}/client.pem"],
            "endpoints=* cacert={pki}/ca.pem cert={pki}/client.pem key={pki}/client-key.pem",
        ),
    ],
    kubeconfigs: &[("/root/.kube/config", Role::User)],
    loose: &[("peer.pem", "{pki}")],
    ..EMPTY
};

pub(super) static HARD_WAY: Layout = Layout {
    name: "Kubernetes the Hard Way",
    markers: &[
        "/var/lib/kubernetes/kube-api-server.crt",
        "/var/lib/kubernetes/kubernetes.pem",
        "/var/lib/kubelet/kubelet-config.yaml",
    ],
    folders: &["/var/lib/kubernetes"],
    subjects: &[(Role::ApiServer, "kubernetes", &[]), (Role::ApiKubeletClient, "kubernetes", &[])],
    shared_keys: &[Role::EtcdServer, Role::EtcdPeer, Role::ApiServer, Role::ApiEtcdClient, Role::ApiKubeletClient],
    has_one_ca: true,
    ..EMPTY
};
