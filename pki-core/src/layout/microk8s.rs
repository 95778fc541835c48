//! MicroK8s, which keeps each component's flags in a file.

use super::component::Component;
use super::owner::{NO_OWNER, Owner, Scope};
use super::preset::Preset;
use super::role::Role;
use super::table::{BalancerKind, EMPTY, Layout};
use super::unjudged::Unjudged;
use crate::model::Realm;

const VARIABLES: &[(&str, &str)] = &[
    ("${SNAP_DATA}", "/var/snap/microk8s/current"),
    ("${SNAP_COMMON}", "/var/snap/microk8s/common"),
];
const KUBELET: Preset = in_kubelite(Component::Kubelet, &["${SNAP_DATA}/args/kubelet"]);
const PROXY: Preset = in_kubelite(Component::Proxy, &["${SNAP_DATA}/args/kube-proxy"]);
const REJOIN: &str = "microk8s leave on this node; then microk8s remove-node and microk8s add-node on a control plane, \
    and microk8s join here again";

const fn in_kubelite(kind: Component, file: &'static [&'static str]) -> Preset {
    Preset::from_arguments(kind, file).restarted_by("snap restart microk8s.daemon-kubelite")
}

pub(super) static LAYOUT: Layout = Layout {
    name: "MicroK8s",
    markers: &[
        "${SNAP_DATA}/args/kubelet",
        "${SNAP_DATA}/args/kube-apiserver",
    ],
    variables: VARIABLES,
    folders: &["${SNAP_DATA}/certs"],
    presets: &[
        Preset::from_arguments(Component::Etcd, &["${SNAP_DATA}/args/etcd"])
            .unless(&["${SNAP_DATA}/var/lock/no-etcd"])
            .restarted_by("snap restart microk8s.daemon-etcd"),
        in_kubelite(Component::ApiServer, &["${SNAP_DATA}/args/kube-apiserver"]),
        in_kubelite(
            Component::ControllerManager,
            &["${SNAP_DATA}/args/kube-controller-manager"],
        ),
        in_kubelite(Component::Scheduler, &["${SNAP_DATA}/args/kube-scheduler"]),
        KUBELET,
        PROXY,
    ],
    kubeconfigs: &[("${SNAP_DATA}/credentials/client.config", Role::Admin)],
    unjudged: &[Unjudged::new(
        "${SNAP_DATA}/var/kubernetes/backend/cluster.crt",
        "it is for dqlite's connections, which kubepki does not follow",
    )
    .unless(&["${SNAP_DATA}/var/lock/no-k8s-dqlite"])],
    shared_keys: Role::ALL,
    has_front_proxy_ca_per_node: true,
    has_one_ca: true,
    owner: Owner {
        procedures: &[
            (
                Scope::Leaves(&[Role::ApiServer, Role::EtcdServer, Role::ApiEtcdClient]),
                "microk8s refresh-certs --cert server.crt, which keeps the key; for a new one, first run openssl genrsa -out \
                 ${SNAP_DATA}/certs/server.key 2048",
            ),
            (
                Scope::Leaves(&[Role::FrontProxyClient]),
                "microk8s refresh-certs --cert front-proxy-client.crt, which keeps the key; for a new one, first run \
                 openssl genrsa -out ${SNAP_DATA}/certs/front-proxy-client.key 2048",
            ),
            (
                Scope::Leaves(&[Role::User]),
                "microk8s config prints a new kubeconfig",
            ),
            (
                Scope::AllLeaves,
                "microk8s refresh-certs --cert ca.crt, which issues the CA and every leaf again, and keeps each key that \
                 you have not deleted; the other nodes must then leave and join again",
            ),
            (
                Scope::Ca(Realm::FrontProxy),
                "delete ${SNAP_DATA}/certs/front-proxy-ca.*, then run microk8s refresh-certs --cert ca.crt; the other \
                 nodes must then leave and join again",
            ),
            (
                Scope::TokenKey,
                "delete it, then run microk8s refresh-certs --cert ca.crt; the other nodes must then leave and join again",
            ),
            (
                Scope::AllAuthorities,
                "microk8s refresh-certs --cert ca.crt, which keeps ca.key unless you delete that first; the other nodes \
                 must then leave and join again",
            ),
            (
                Scope::StrayCopies,
                "microk8s leave, and join again; on the only node, microk8s refresh-certs --cert ca.crt",
            ),
        ],
        api_names_in: Some("${SNAP_DATA}/certs/csr.conf.template"),
        ..NO_OWNER
    },
    ..EMPTY
};

/// A worker keeps the settings, CA and certificates of the control plane that it was before it joined, and uses none.
pub(super) static WORKER: Layout = Layout {
    name: "MicroK8s",
    markers: &["${SNAP_DATA}/var/lock/clustered.lock"],
    rules_out: &[&LAYOUT],
    variables: VARIABLES,
    presets: &[KUBELET, PROXY],
    balancers: &[(
        "/var/snap/microk8s/current/args/traefik/provider.yaml",
        BalancerKind::AddressList {
            key: "tcp.services.kube-apiserver.loadBalancer.servers",
            port: 16443,
        },
    )],
    has_one_ca: true,
    owner: Owner {
        procedures: &[
            (Scope::AllLeaves, REJOIN),
            (Scope::StrayCopies, REJOIN),
            (
                Scope::AllAuthorities,
                "microk8s refresh-certs --cert ca.crt, on a control plane; this node must then leave and join again",
            ),
        ],
        ..NO_OWNER
    },
    ..EMPTY
};
