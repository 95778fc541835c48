//! What a setting wants a file for.

use std::fmt;
use std::sync::Arc;

use super::Machine;
use super::model::{Credential, FileUse, Holds, LinkKind};
use crate::layout::Role;

/// What a CA is trusted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Realm {
    /// etcd's members and clients.
    Etcd,
    /// API servers, their clients and kubelets.
    Kubernetes,
    /// The API server as a proxy to aggregated APIs.
    FrontProxy,
}

impl Realm {
    pub(crate) fn of(kind: LinkKind) -> Realm {
        match kind {
            LinkKind::EtcdPeer | LinkKind::EtcdClient => Realm::Etcd,
            LinkKind::FrontProxy => Realm::FrontProxy,
            _ => Realm::Kubernetes,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Purpose {
    /// A certificate or its key.
    Leaf(Role),
    /// A CA's certificate or its key.
    Authority(Realm),
    Tokens,
    Revocations,
    Kubeconfig(Role),
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Purpose::Leaf(role) => write!(f, "part of the {role} pair"),
            Purpose::Authority(Realm::Etcd) => f.write_str("etcd's CA"),
            Purpose::Authority(Realm::Kubernetes) => f.write_str("the Kubernetes CA"),
            Purpose::Authority(Realm::FrontProxy) => f.write_str("the front proxy's CA"),
            Purpose::Tokens => f.write_str("the service-account key"),
            Purpose::Revocations => f.write_str("a revocation list"),
            Purpose::Kubeconfig(role) => write!(f, "the {role} kubeconfig"),
        }
    }
}

impl FileUse {
    /// The flag that names it, however it was spelt or set. A kubeconfig's own keys are no flags.
    pub fn flag(&self) -> Option<&str> {
        let mut settings = self.reader.as_ref()?.settings.iter();
        let (name, _) = settings.find(|(_, value)| value.origin == self.origin && self.is_named_by(&value.text))?;
        Some(name)
    }

    fn is_named_by(&self, text: &str) -> bool {
        let host_path = self.reader.as_ref().and_then(|reader| reader.host_path(text));
        host_path.as_deref().unwrap_or(text) == &*self.path
    }
}

impl Machine {
    /// Every use of a file by a setting, with each kubeconfig as a whole.
    pub fn uses(&self) -> impl Iterator<Item = &Arc<FileUse>> {
        let kubeconfigs = self.api_clients.iter().filter_map(|(client, ..)| client.kubeconfig.as_ref());
        self.files.iter().chain(kubeconfigs.filter(|file| file.problem.is_none()))
    }

    /// The pair of which this very use is a half.
    pub fn credential_of(&self, file: &FileUse) -> Option<&Arc<Credential>> {
        self.credentials.iter().find(|own| std::ptr::eq(&*own.cert, file) || std::ptr::eq(&*own.key, file))
    }

    pub fn purpose_of(&self, file: &FileUse) -> Purpose {
        match (file.holds, self.credential_of(file).map(|credential| credential.role)) {
            (Holds::Kubeconfig(role), _) => Purpose::Kubeconfig(role),
            (_, Some(Role::Ca)) => Purpose::Authority(Realm::Kubernetes),
            (_, Some(role)) => Purpose::Leaf(role),
            // A kubeconfig that has a key and no certificate.
            (Holds::Chain | Holds::Key, None) if file.flag().is_none() => Purpose::Leaf(Role::User),
            (Holds::Chain | Holds::Key | Holds::PublicKeys, None) => Purpose::Tokens,
            (Holds::Crl, None) => Purpose::Revocations,
            (Holds::StrictPool, None) => Purpose::Authority(Realm::Etcd),
            (Holds::Pool, None) if file.flag() == Some("requestheader-client-ca-file") => {
                Purpose::Authority(Realm::FrontProxy)
            }
            (Holds::Pool, None) => Purpose::Authority(Realm::Kubernetes),
        }
    }
}
