//! Canonical Kubernetes, the `k8s` snap. It fills kubeadm's folders with files of its own.

use super::component::Component;
use super::kubeadm;
use super::owner::{NO_OWNER, Owner, Scope};
use super::preset::Preset;
use super::role::Role;
use super::table::{BalancerKind, EMPTY, Layout};
use super::unjudged::Unjudged;

const WORKER: &[&str] = &["{common}/lock/worker"];

pub(super) static LAYOUT: Layout = Layout {
    name: "Canonical Kubernetes",
    markers: &["{args}/kubelet", "{args}/kube-apiserver"],
    rules_out: &[&kubeadm::LAYOUT],
    variables: &[
        ("{args}", "{common}/args"),
        ("{common}", "/var/snap/k8s/common"),
    ],
    presets: &[
        Preset::from_arguments(Component::Etcd, &["{args}/etcd"])
            .unless(WORKER)
            .restarted_by("snap restart k8s.etcd"),
        Preset::from_arguments(Component::ApiServer, &["{args}/kube-apiserver"])
            .unless(WORKER)
            .restarted_by("snap restart k8s.kube-apiserver"),
        Preset::from_arguments(
            Component::ControllerManager,
            &["{args}/kube-controller-manager"],
        )
        .unless(WORKER)
        .restarted_by("snap restart k8s.kube-controller-manager"),
        Preset::from_arguments(Component::Scheduler, &["{args}/kube-scheduler"])
            .unless(WORKER)
            .restarted_by("snap restart k8s.kube-scheduler"),
        Preset::from_arguments(Component::Kubelet, &["{args}/kubelet"])
            .restarted_by("snap restart k8s.kubelet"),
        Preset::from_arguments(Component::Proxy, &["{args}/kube-proxy"])
            .restarted_by("snap restart k8s.kube-proxy"),
    ],
    kubeconfigs: &[("/etc/kubernetes/admin.conf", Role::Admin)],
    balancers: &[(
        "/var/snap/k8s/common/args/conf.d/k8s-apiserver-proxy.json",
        BalancerKind::AddressList {
            key: "endpoints",
            port: 6443,
        },
    )],
    unjudged: &[
        Unjudged::new(
            "{common}/var/lib/k8sd/state/cluster.crt",
            "it is for k8sd's own connections, which kubepki does not follow",
        ),
        Unjudged::new(
            "{common}/var/lib/k8s-dqlite/cluster.crt",
            "it is for dqlite's connections, which kubepki does not follow",
        ),
    ],
    owner: Owner {
        procedures: &[
            (
                Scope::Leaves(&[Role::EtcdServer, Role::EtcdPeer, Role::ApiEtcdClient]),
                "no command renews etcd's certificates; take the node out with k8s remove-node, and join it again",
            ),
            (
                Scope::Leaves(&[Role::User]),
                "k8s config, on a control plane, prints a new kubeconfig",
            ),
            (
                Scope::AllLeaves,
                "k8s refresh-certs --expires-in 1y, on this node; give a control plane's further names again with \
                 --extra-sans, and approve the requests that a worker prints",
            ),
            (
                Scope::StrayCopies,
                "copy it from a sound node, and run k8s refresh-certs --expires-in 1y",
            ),
            (
                Scope::AllAuthorities,
                "Canonical Kubernetes cannot rotate a CA or the service-account key; move to a new cluster",
            ),
        ],
        ..NO_OWNER
    },
    ..EMPTY
};
