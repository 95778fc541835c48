//! kubeasz. Its units carry every flag.

use super::owner::{NO_OWNER, Owner, Scope};
use super::role::Role;
use super::table::{BalancerKind, EMPTY, Layout};

pub(super) static LAYOUT: Layout = Layout {
    name: "kubeasz",
    markers: &[
        "/etc/kubernetes/ssl/aggregator-proxy.pem",
        "/etc/kube-lb/conf/kube-lb.conf",
    ],
    balancers: &[("/etc/kube-lb/conf/kube-lb.conf", BalancerKind::Nginx)],
    subjects: &[
        (Role::EtcdServer, "etcd", &["k8s"]),
        (Role::EtcdPeer, "etcd", &["k8s"]),
        (Role::ApiServer, "kubernetes", &["k8s"]),
        (Role::ApiEtcdClient, "kubernetes", &["k8s"]),
        (Role::ApiKubeletClient, "kubernetes", &["k8s"]),
        (Role::FrontProxyClient, "aggregator", &["k8s"]),
    ],
    shared_keys: Role::ALL,
    has_one_ca: true,
    owner: Owner {
        procedures: &[(
            Scope::AllAuthorities,
            "ezctl kca-renew CLUSTER, on the deploy host",
        )],
        later_run: Some(
            "kubeasz's next run issues the leaves again from the deploy host's CA and its inventory",
        ),
        api_names_in: Some("the kubeasz variable MASTER_CERT_HOSTS"),
        ..NO_OWNER
    },
    ..EMPTY
};
