//! Where an installer expects the files of a new cluster.

use super::role::Role;
use super::table::Layout;
use crate::model::Realm;

pub(crate) struct Blueprint {
    pub layout: &'static Layout,
    pub authorities: &'static [NewAuthority],
    pub leaves: &'static [NewLeaf],
}

/// What a new control plane needs besides its certificates.
pub(crate) struct ControlPlaneBlueprint {
    pub token_key: &'static str,
    pub token_public_key: &'static str,
    pub service_range: &'static str,
    pub dns_domain: &'static str,
}

pub(crate) struct NewAuthority {
    pub realm: Realm,
    pub common_name: &'static str,
    /// The path of its certificate. The key lies beside that.
    pub path: &'static str,
}

pub(crate) struct NewLeaf {
    pub role: Role,
    /// Which CA signs it.
    pub realm: Realm,
    pub file: LeafFile,
}

pub(crate) enum LeafFile {
    /// The path of its certificate. The key lies beside that.
    Pair(&'static str),
    Kubeconfig(&'static str),
}

impl NewLeaf {
    pub(super) const fn pair(role: Role, realm: Realm, path: &'static str) -> NewLeaf {
        NewLeaf {
            role,
            realm,
            file: LeafFile::Pair(path),
        }
    }

    pub(super) const fn kubeconfig(role: Role, path: &'static str) -> NewLeaf {
        NewLeaf {
            role,
            realm: Realm::Kubernetes,
            file: LeafFile::Kubeconfig(path),
        }
    }
}
