//! kubeadm.

use super::blueprint::{Blueprint, ControlPlaneBlueprint, NewAuthority, NewLeaf};
use super::component::Component;
use super::owner::{NO_OWNER, Owner};
use super::preset::Preset;
use super::role::Role;
use super::table::{EMPTY, Layout};
use crate::model::Realm;

pub(super) const PRESETS: &[Preset] = &[
    Preset::fallback(
        Component::Etcd,
        &["{pki}/etcd/server.crt", "{pki}/etcd/peer.crt"],
        "cert-file={pki}/etcd/server.crt key-file={pki}/etcd/server.key trusted-ca-file={pki}/etcd/ca.crt
         peer-cert-file={pki}/etcd/peer.crt peer-key-file={pki}/etcd/peer.key peer-trusted-ca-file={pki}/etcd/ca.crt
         listen-client-urls=https://0.0.0.0:2379 advertise-client-urls=https://{address}:2379
         listen-peer-urls=https://0.0.0.0:2380 initial-advertise-peer-urls=https://{address}:2380",
    ),
    Preset::fallback(
        Component::ApiServer,
        &["{pki}/apiserver.crt"],
        "tls-cert-file={pki}/apiserver.crt tls-private-key-file={pki}/apiserver.key client-ca-file={pki}/ca.crt
         kubelet-client-certificate={pki}/apiserver-kubelet-client.crt
         kubelet-client-key={pki}/apiserver-kubelet-client.key advertise-address={address}
         proxy-client-cert-file={pki}/front-proxy-client.crt proxy-client-key-file={pki}/front-proxy-client.key
         requestheader-client-ca-file={pki}/front-proxy-ca.crt requestheader-allowed-names=front-proxy-client
         service-account-key-file={pki}/sa.pub service-account-signing-key-file={pki}/sa.key",
    ),
    Preset::fallback(
        Component::ApiServer,
        &["{pki}/apiserver-etcd-client.crt"],
        "etcd-servers={etcd} etcd-cafile={pki}/etcd/ca.crt
         etcd-certfile={pki}/apiserver-etcd-client.crt etcd-keyfile={pki}/apiserver-etcd-client.key",
    ),
    Preset::fallback(Component::ControllerManager, &["{pki}/apiserver.crt"], "root-ca-file={pki}/ca.crt"),
    Preset::fallback(
        Component::Kubelet,
        &["/etc/kubernetes/kubelet.conf"],
        "kubeconfig=/etc/kubernetes/kubelet.conf client-ca-file={pki}/ca.crt",
    ),
    Preset::new(
        Component::EtcdClient,
        &[
            "{etcd-folder}/healthcheck-client.crt",
            "{etcd-folder}/healthcheck-client.key",
            "/etc/kubernetes/manifests/etcd.yaml#kubeadm.kubernetes.io/",
        ],
        "endpoints={etcd} cacert={etcd-folder}/ca.crt
         cert={etcd-folder}/healthcheck-client.crt key={etcd-folder}/healthcheck-client.key",
    ),
];

pub(super) const KUBECONFIGS: &[(&str, Role)] = &[
    ("/etc/kubernetes/admin.conf", Role::Admin),
    ("/etc/kubernetes/super-admin.conf", Role::SuperAdmin),
    (
        "/etc/kubernetes/controller-manager.conf",
        Role::ControllerManager,
    ),
    ("/etc/kubernetes/scheduler.conf", Role::Scheduler),
];

pub(super) static LAYOUT: Layout = Layout {
    name: "kubeadm",
    are_restarts_tried: true,
    on_joining: Some(
        "`kubeadm join` refuses a node that has kubelet.conf, and a worker that has ca.crt, and it adds an etcd member \
         by itself; to use these files instead, copy a peer's settings, and start the kubelet yourself",
    ),
    markers: &[
        "{pki}/ca.crt",
        "{pki}/apiserver.crt",
        "{pki}/etcd/ca.crt",
        "{pki}/etcd/peer.crt",
        "/etc/kubernetes/kubelet.conf",
        "/etc/kubernetes/admin.conf",
        "/etc/kubernetes/ssl/apiserver.crt",
    ],
    variables: &[("{pki}", "/etc/kubernetes/pki")],
    presets: PRESETS,
    kubeconfigs: KUBECONFIGS,
    loose: &[
        ("pki/ca.crt", "/etc/kubernetes"),
        ("admin.conf", "/etc/kubernetes"),
        ("kubelet.conf", "/etc/kubernetes"),
        ("apiserver.crt", "{pki}"),
        ("etcd/ca.crt", "{pki}"),
        ("peer.crt", "{pki}/etcd"),
    ],
    subjects: &[(Role::EtcdClient, "kube-etcd-healthcheck-client", &[])],
    owner: Owner {
        api_names_in: Some("apiServer.certSANs of the kubeadm-config ConfigMap in kube-system"),
        etcd_names_in: Some(
            "etcd.local.serverCertSANs and peerCertSANs of the kubeadm-config ConfigMap in kube-system",
        ),
        ..NO_OWNER
    },
    usual_files: &[
        "/etc/kubernetes/*.conf",
        "/etc/kubernetes/manifests/*",
        "{pki}/*.*",
        "{pki}/etcd/*.*",
        "/var/lib/kubelet/config.yaml",
        "/var/lib/kubelet/kubeadm-flags.env",
    ],
    separates_identities: true,
    backdates_leaves: true,
    ..EMPTY
};

/// What `kubeadm init` would make, and finds again.
pub(crate) static NEW_CLUSTER: Blueprint = Blueprint {
    layout: &LAYOUT,
    authorities: &[
        NewAuthority {
            realm: Realm::Kubernetes,
            common_name: "kubernetes",
            path: "{pki}/ca.crt",
        },
        NewAuthority {
            realm: Realm::Etcd,
            common_name: "etcd-ca",
            path: "{pki}/etcd/ca.crt",
        },
        NewAuthority {
            realm: Realm::FrontProxy,
            common_name: "front-proxy-ca",
            path: "{pki}/front-proxy-ca.crt",
        },
    ],
    leaves: &[
        NewLeaf::pair(Role::EtcdServer, Realm::Etcd, "{pki}/etcd/server.crt"),
        NewLeaf::pair(Role::EtcdPeer, Realm::Etcd, "{pki}/etcd/peer.crt"),
        NewLeaf::pair(
            Role::EtcdClient,
            Realm::Etcd,
            "{pki}/etcd/healthcheck-client.crt",
        ),
        NewLeaf::pair(
            Role::ApiEtcdClient,
            Realm::Etcd,
            "{pki}/apiserver-etcd-client.crt",
        ),
        NewLeaf::pair(Role::ApiServer, Realm::Kubernetes, "{pki}/apiserver.crt"),
        NewLeaf::pair(
            Role::ApiKubeletClient,
            Realm::Kubernetes,
            "{pki}/apiserver-kubelet-client.crt",
        ),
        NewLeaf::pair(
            Role::FrontProxyClient,
            Realm::FrontProxy,
            "{pki}/front-proxy-client.crt",
        ),
        NewLeaf::kubeconfig(Role::Admin, "/etc/kubernetes/admin.conf"),
        NewLeaf::kubeconfig(Role::SuperAdmin, "/etc/kubernetes/super-admin.conf"),
        NewLeaf::kubeconfig(
            Role::ControllerManager,
            "/etc/kubernetes/controller-manager.conf",
        ),
        NewLeaf::kubeconfig(Role::Scheduler, "/etc/kubernetes/scheduler.conf"),
    ],
};

pub(crate) static NEW_CONTROL_PLANE: ControlPlaneBlueprint = ControlPlaneBlueprint {
    token_key: "{pki}/sa.key",
    token_public_key: "{pki}/sa.pub",
    service_range: "10.96.0.0/12",
    dns_domain: "cluster.local",
};
