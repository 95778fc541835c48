//! What a certificate is for. The subjects here are kubeadm's; other installers override them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::model::Realm;
use crate::text;
use crate::x509::Usage;

macro_rules! roles {
    ($($variant:ident $id:literal $meaning:literal,)*) => {
        /// What a certificate is for. It is written and parsed as its id, such as `etcd-peer`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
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
    Webhook "webhook" "The port of a webhook or an aggregated API.",
    Ingress "ingress" "What an Ingress or a Gateway serves.",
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
            Error::usage(format!(
                "there is no role {id:?}; the roles are {}",
                text::join(Role::ALL, ", ")
            ))
        })
    }
}

pub(crate) const NODES_GROUP: &str = "system:nodes";
/// Its members bypass RBAC.
pub(crate) const MASTERS_GROUP: &str = "system:masters";
const KUBEADM_ADMINS_GROUP: &str = "kubeadm:cluster-admins";
pub(crate) const ADMIN_GROUPS: &[&str] =
    &[MASTERS_GROUP, KUBEADM_ADMINS_GROUP, "system:cluster-admins"];

/// Who a certificate is issued to.
pub(crate) struct Subject {
    /// The common name. Until it is [placed on a node](Subject::on_node), it may hold `{node}`.
    pub name: String,
    pub groups: &'static [&'static str],
}

impl Subject {
    pub(super) fn new(name: &str, groups: &'static [&'static str]) -> Subject {
        Subject {
            name: name.into(),
            groups,
        }
    }

    pub fn on_node(mut self, node_name: &str) -> Subject {
        self.name = self.name.replace("{node}", node_name);
        self
    }

    /// kubeadm binds a group of its own since Kubernetes 1.29.
    pub fn before_admin_group(mut self) -> Subject {
        if self.groups == [KUBEADM_ADMINS_GROUP] {
            self.groups = &[MASTERS_GROUP];
        }
        self
    }
}

impl Role {
    /// `None` if the role does not settle it.
    pub(crate) fn subject(self) -> Option<Subject> {
        Some(match self {
            Role::EtcdServer | Role::EtcdPeer => Subject::new("{node}", &[]),
            Role::ApiServer => Subject::new("kube-apiserver", &[]),
            Role::ApiEtcdClient => Subject::new("kube-apiserver-etcd-client", &[]),
            Role::ApiKubeletClient => {
                Subject::new("kube-apiserver-kubelet-client", &[KUBEADM_ADMINS_GROUP])
            }
            Role::FrontProxyClient => Subject::new("front-proxy-client", &[]),
            Role::Kubelet | Role::KubeletServer => {
                Subject::new("system:node:{node}", &[NODES_GROUP])
            }
            Role::ControllerManager => Subject::new("system:kube-controller-manager", &[]),
            Role::Scheduler => Subject::new("system:kube-scheduler", &[]),
            Role::Proxy => Subject::new("system:kube-proxy", &[]),
            Role::Admin => Subject::new("kubernetes-admin", &[KUBEADM_ADMINS_GROUP]),
            Role::SuperAdmin => Subject::new("kubernetes-super-admin", &[MASTERS_GROUP]),
            Role::EtcdClient
            | Role::ComponentServer
            | Role::User
            | Role::Ca
            | Role::Webhook
            | Role::Ingress => return None,
        })
    }

    /// Which CA signs it.
    pub(crate) fn realm(self) -> Realm {
        match self {
            Role::EtcdServer | Role::EtcdPeer | Role::EtcdClient | Role::ApiEtcdClient => {
                Realm::Etcd
            }
            Role::FrontProxyClient => Realm::FrontProxy,
            _ => Realm::Kubernetes,
        }
    }

    /// Whether it is one of the two certificates of an etcd member.
    pub(crate) fn is_of_etcd_member(self) -> bool {
        matches!(self, Role::EtcdServer | Role::EtcdPeer)
    }

    /// Whether its program makes a certificate for itself if it is given none.
    pub(crate) fn may_be_self_made(self) -> bool {
        matches!(self, Role::KubeletServer | Role::ComponentServer)
    }

    /// etcd dials with both of its certificates: peers with one, itself with the other.
    pub(crate) fn usages(self) -> &'static [Usage] {
        match self {
            Role::EtcdServer | Role::EtcdPeer => &[Usage::Server, Usage::Client],
            Role::ApiServer
            | Role::KubeletServer
            | Role::ComponentServer
            | Role::Webhook
            | Role::Ingress => &[Usage::Server],
            Role::Ca => &[],
            _ => &[Usage::Client],
        }
    }
}
