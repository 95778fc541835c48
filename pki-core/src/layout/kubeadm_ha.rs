//! TimeBye/kubeadm-ha, which fills kubeadm's paths with OpenSSL.

use super::owner::{NO_OWNER, Owner};
use super::role::Role;
use super::table::{BalancerKind, EMPTY, Layout};

pub(super) static LAYOUT: Layout = Layout {
    name: "kubeadm-ha",
    markers: &[
        "/etc/kubernetes/manifests/etcd-external.yaml",
        "/etc/kubernetes/manifests/lb-kube-apiserver.yaml",
        "/etc/kubernetes/pki/kube-scheduler.crt",
    ],
    balancers: &[
        (
            "/etc/kubernetes/plugins/lb-config/haproxy.cfg",
            BalancerKind::Haproxy,
        ),
        (
            "/etc/kubernetes/plugins/lb-config/nginx.conf",
            BalancerKind::Nginx,
        ),
        (
            "/etc/kubernetes/plugins/lb-config/envoy.yaml",
            BalancerKind::Envoy,
        ),
    ],
    subjects: &[
        (Role::EtcdServer, "master", &[]),
        (Role::EtcdPeer, "master", &[]),
        (
            Role::ApiKubeletClient,
            "kube-apiserver-kubelet-client",
            &["system:masters"],
        ),
        (Role::Admin, "kubernetes-admin", &["system:masters"]),
        (Role::KubeletServer, "kubelet", &[]),
    ],
    shared_keys: Role::ALL,
    owner: Owner {
        later_run: Some(
            "kubeadm-ha's next run signs the leaves again on the first host and copies them over all others: include \
             that host in the repair",
        ),
        api_names_in: Some(
            "the kubeadm-ha variables kube_master_external_ip and kube_master_external_domain",
        ),
        ..NO_OWNER
    },
    ..EMPTY
};
