//! What a certificate is for. The subjects here are kubeadm's; other installers override them.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::x509::Usage;
use crate::{Error, text};

macro_rules! roles {
    ($($variant:ident $id:literal $meaning:literal,)*) => {
        /// What a certificate is for. It is written and parsed as its id, such as `etcd-peer`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
        #[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
        #[non_exhaustive]
        pub enum Role {
            $(#[doc = $meaning] #[serde(rename = $id)] $variant,)*
        }

        impl Role {
            pub(crate) const ALL: &[Role] = &[$(Role::$variant),*];

            pub(crate) fn id(self) -> &'static str {
                match self { $(Role::$variant => $id,)* }
            }
        }
    };
}

roles! {
    EtcdServer "etcd-server" "etcd's client port.",
    EtcdPeer "etcd-peer" "etcd's peer port, and its way into its peers.",
    EtcdClient "etcd-client" "etcdctl, Calico and other clients of etcd.",
    ApiServer "apiserver" "The API server's own port.",
    ApiEtcdClient "apiserver-etcd-client" "The API server, to etcd.",
    ApiKubeletClient "apiserver-kubelet-client" "The API server, to kubelets.",
    FrontProxyClient "front-proxy-client" "The API server, to aggregated APIs.",
    Kubelet "kubelet-client" "A kubelet, to the API server.",
    KubeletServer "kubelet-server" "A kubelet's own port.",
    ControllerManager "controller-manager" "The controller manager, to the API server.",
    Scheduler "scheduler" "The scheduler, to the API server.",
    Proxy "kube-proxy" "kube-proxy, to the API server.",
    ComponentServer "component-server" "The metrics port of the controller manager or the scheduler.",
    Admin "admin" "The administrator's kubeconfig.",
    SuperAdmin "super-admin" "kubeadm's `super-admin.conf`, which bypasses RBAC.",
    User "user" "Any other kubeconfig.",
    Ca "ca" "A CA that is trusted, or that signs.",
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.id())
    }
}

impl FromStr for Role {
    type Err = Error;

    fn from_str(id: &str) -> Result<Role, Error> {
        let found = Role::ALL.iter().copied().find(|role| role.id() == id);
        found.ok_or_else(|| {
            Error::usage(format!("there is no role {id:?}; the roles are {}", text::join(Role::ALL, ", ")))
        })
    }
}

impl Role {
    /// Common name and groups, if the role settles them.
    pub(crate) fn subject(self) -> Option<(&'static str, &'static [&'static str])> {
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
            Role::EtcdClient | Role::ComponentServer | Role::User | Role::Ca => return None,
        })
    }

    /// etcd dials with both of its certificates: peers with one, itself with the other.
    pub(crate) fn usages(self) -> &'static [Usage] {
        match self {
            Role::EtcdServer | Role::EtcdPeer => &[Usage::Server, Usage::Client],
            Role::ApiServer | Role::KubeletServer | Role::ComponentServer => &[Usage::Server],
            Role::Ca => &[],
            _ => &[Usage::Client],
        }
    }
}
