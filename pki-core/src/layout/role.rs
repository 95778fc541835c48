//! What a certificate is for. The subjects here are kubeadm's; other installers override them.

use crate::x509::Usage;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Role {
    EtcdServer,
    EtcdPeer,
    EtcdClient,
    ApiServer,
    ApiEtcdClient,
    ApiKubeletClient,
    FrontProxyClient,
    Kubelet,
    KubeletServer,
    ControllerManager,
    Scheduler,
    Proxy,
    /// The metrics port of the controller manager or the scheduler.
    ComponentServer,
    Admin,
    SuperAdmin,
    User,
    /// The CA with which the controller manager answers certificate requests.
    Signer,
}

impl Role {
    pub const LEAVES: [Role; 16] = {
        use Role::*;
        [
            EtcdServer,
            EtcdPeer,
            EtcdClient,
            ApiServer,
            ApiEtcdClient,
            ApiKubeletClient,
            FrontProxyClient,
            Kubelet,
            KubeletServer,
            ControllerManager,
            Scheduler,
            Proxy,
            ComponentServer,
            Admin,
            SuperAdmin,
            User,
        ]
    };

    pub fn id(self) -> &'static str {
        match self {
            Role::EtcdServer => "etcd-server",
            Role::EtcdPeer => "etcd-peer",
            Role::EtcdClient => "etcd-client",
            Role::ApiServer => "apiserver",
            Role::ApiEtcdClient => "apiserver-etcd-client",
            Role::ApiKubeletClient => "apiserver-kubelet-client",
            Role::FrontProxyClient => "front-proxy-client",
            Role::Kubelet => "kubelet-client",
            Role::KubeletServer => "kubelet-server",
            Role::ControllerManager => "controller-manager",
            Role::Scheduler => "scheduler",
            Role::Proxy => "kube-proxy",
            Role::ComponentServer => "component-server",
            Role::Admin => "admin",
            Role::SuperAdmin => "super-admin",
            Role::User => "user",
            Role::Signer => "ca",
        }
    }

    /// Common name and groups, if the role settles them.
    pub fn subject(self) -> Option<(&'static str, &'static [&'static str])> {
        Some(match self {
            Role::EtcdServer | Role::EtcdPeer => ("{node}", &[]),
            Role::ApiServer => ("kube-apiserver", &[]),
            Role::ApiEtcdClient => ("kube-apiserver-etcd-client", &[]),
            Role::ApiKubeletClient => ("kube-apiserver-kubelet-client", &["kubeadm:cluster-admins"]),
            Role::FrontProxyClient => ("front-proxy-client", &[]),
            Role::Kubelet | Role::KubeletServer => ("system:node:{node}", &["system:nodes"]),
            Role::ControllerManager => ("system:kube-controller-manager", &[]),
            Role::Scheduler => ("system:kube-scheduler", &[]),
            Role::Proxy => ("system:kube-proxy", &[]),
            Role::Admin => ("kubernetes-admin", &["kubeadm:cluster-admins"]),
            Role::SuperAdmin => ("kubernetes-super-admin", &["system:masters"]),
            Role::EtcdClient | Role::ComponentServer | Role::User | Role::Signer => return None,
        })
    }

    /// etcd dials with both of its certificates: peers with one, itself with the other.
    pub fn usages(self) -> &'static [Usage] {
        match self {
            Role::EtcdServer | Role::EtcdPeer => &[Usage::Server, Usage::Client],
            Role::ApiServer | Role::KubeletServer | Role::ComponentServer => &[Usage::Server],
            Role::Signer => &[],
            _ => &[Usage::Client],
        }
    }
}
