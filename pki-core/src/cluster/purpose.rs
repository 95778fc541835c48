//! What a setting wants a file for.

use std::fmt;

use super::file_use::{FileKind, FileUse};
use super::machine::Machine;
use crate::layout::Role;
use crate::model::Realm;
use crate::x509::Certificate;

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
        let reader = self.reader.as_ref()?;
        for (name, value) in reader.settings.iter() {
            if value.origin != self.origin {
                continue;
            }
            let host_path = reader.host_path(&value.text);
            if host_path.as_deref().unwrap_or(&value.text) == &**self.path() {
                return Some(name);
            }
        }
        None
    }
}

impl Machine {
    /// What the node trusts `ca` for. A CA that serves everything counts as that of Kubernetes.
    pub fn realm_of(&self, ca: &Certificate) -> Option<Realm> {
        let mut found = None;
        for pool in self.pools().filter(|pool| pool.holds_authority(ca)) {
            if let Purpose::Authority(realm) = self.purpose_of(pool)
                && found != Some(Realm::Kubernetes)
            {
                found = Some(realm);
            }
        }
        found
    }

    pub fn purpose_of(&self, file: &FileUse) -> Purpose {
        if let FileKind::Kubeconfig(role) = file.kind {
            return Purpose::Kubeconfig(role);
        }
        match self.credential_of(file) {
            Some(pair) if pair.is_signer() => Purpose::Authority(Realm::Kubernetes),
            Some(pair) => Purpose::Leaf(pair.role),
            None => purpose_of_lone_file(file),
        }
    }
}

fn purpose_of_lone_file(file: &FileUse) -> Purpose {
    match file.kind {
        FileKind::Kubeconfig(role) => Purpose::Kubeconfig(role),
        // A kubeconfig has one half of a pair.
        FileKind::Chain | FileKind::Key if file.flag().is_none() => Purpose::Leaf(Role::User),
        FileKind::Chain | FileKind::Key | FileKind::PublicKeys => Purpose::Tokens,
        FileKind::Crl => Purpose::Revocations,
        FileKind::StrictPool => Purpose::Authority(Realm::Etcd),
        FileKind::Pool if file.flag() == Some("requestheader-client-ca-file") => {
            Purpose::Authority(Realm::FrontProxy)
        }
        FileKind::Pool => Purpose::Authority(Realm::Kubernetes),
    }
}
