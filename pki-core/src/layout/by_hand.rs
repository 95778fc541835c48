//! Clusters that no installer made. Their units say all that matters.

use super::blueprint::{Blueprint, NewAuthority, NewLeaf};
use super::component::Component;
use super::preset::Preset;
use super::role::Role;
use super::table::{BalancerKind, EMPTY, Layout};
use crate::home;
use crate::model::Realm;

/// A kubelet or an etcd member makes these when it first starts, whoever installed it.
pub(crate) const SIGNS_OF_RUNNING: &[&str] = &[
    "/var/lib/kubelet/pods",
    "/var/lib/kubelet/cpu_manager_state",
    "/var/lib/kubelet/pki/kubelet-client-current.pem",
    "/var/log/pods",
    "/var/lib/etcd/member",
];

/// Applies to every node, after any installer's own table.
pub(super) static LAYOUT: Layout = Layout {
    name: "by hand",
    are_restarts_tried: true,
    markers: &[],
    folders: &["/etc/kubernetes", "/etc/etcd", home::REQUESTS, home::ROTATION],
    manifest_folders: &["/etc/kubernetes/manifests"],
    variables: &[("{pki}", "/etc/etcd/pki")],
    // The names in etcd's own guide to cfssl.
    presets: &[
        Preset::fallback(
            Component::Etcd,
            &["{pki}/server.pem"],
            "cert-file={pki}/server.pem key-file={pki}/server-key.pem trusted-ca-file={pki}/ca.pem
             listen-client-urls=https://0.0.0.0:2379 advertise-client-urls=https://{address}:2379",
        ),
        Preset::fallback(
            Component::Etcd,
            &["{pki}/peer.pem"],
            "peer-cert-file={pki}/peer.pem peer-key-file={pki}/peer-key.pem peer-trusted-ca-file={pki}/ca.pem
             listen-peer-urls=https://0.0.0.0:2380 initial-advertise-peer-urls=https://{address}:2380",
        ),
        Preset::fallback(
            Component::EtcdClient,
            &["{pki}/client.pem"],
            "endpoints=* cacert={pki}/ca.pem cert={pki}/client.pem key={pki}/client-key.pem",
        ),
    ],
    kubeconfigs: &[("/root/.kube/config", Role::User)],
    balancers: &[
        ("/etc/haproxy/haproxy.cfg", BalancerKind::Haproxy),
        ("/etc/nginx/nginx.conf", BalancerKind::Nginx),
        ("/etc/envoy/envoy.yaml", BalancerKind::Envoy),
        ("/etc/kubernetes/nginx.conf", BalancerKind::Nginx),
    ],
    usual_files: &[
        "/etc/hosts",
        "/etc/hostname",
        "/etc/nsswitch.conf",
        "/etc/systemd/system/etcd.service",
        "/etc/systemd/system/kubelet.service*",
        "/etc/systemd/system/kubelet.service.d/*",
        "/var/lib/kubelet/pki/kubelet.*",
        "/var/lib/kubelet/pki/kubelet-client-current.pem",
    ],
    loose: &[("peer.pem", "{pki}")],
    ..EMPTY
};

/// etcd without Kubernetes.
pub(crate) static PLAIN_ETCD: Blueprint = Blueprint {
    layout: &LAYOUT,
    authorities: &[NewAuthority {
        realm: Realm::Etcd,
        common_name: "etcd-ca",
        path: "{pki}/ca.pem",
    }],
    leaves: &[
        NewLeaf::pair(Role::EtcdServer, Realm::Etcd, "{pki}/server.pem"),
        NewLeaf::pair(Role::EtcdPeer, Realm::Etcd, "{pki}/peer.pem"),
        NewLeaf::pair(Role::EtcdClient, Realm::Etcd, "{pki}/client.pem"),
    ],
};
pub(crate) const ETCD_UNIT: &str = "/etc/systemd/system/etcd.service";
pub(crate) const ETCD_ENVIRONMENT: &str = "/etc/etcd/etcd.env";

pub(super) static HARD_WAY: Layout = Layout {
    name: "Kubernetes the Hard Way",
    markers: &[
        "/var/lib/kubernetes/kube-api-server.crt",
        "/var/lib/kubernetes/kubernetes.pem",
        "/var/lib/kubelet/kubelet-config.yaml",
    ],
    folders: &["/var/lib/kubernetes"],
    subjects: &[
        (Role::ApiServer, "kubernetes", &[]),
        (Role::ApiKubeletClient, "kubernetes", &[]),
    ],
    shared_keys: &[
        Role::EtcdServer,
        Role::EtcdPeer,
        Role::ApiServer,
        Role::ApiEtcdClient,
        Role::ApiKubeletClient,
    ],
    has_one_ca: true,
    ..EMPTY
};
