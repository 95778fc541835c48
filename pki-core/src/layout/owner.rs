//! What an installer does about files that change behind its back.

use super::role::Role;
use crate::model::Realm;

#[derive(Debug)]
pub(crate) struct Owner {
    /// The changes that it makes itself, each with what to run or do. The first row that covers a change counts, and
    /// what no row covers is left to kubepki. A rotation makes new leaves, so whoever owns those must own their CA.
    pub procedures: &'static [(Scope, &'static str)],
    /// What a later run of the installer does to a repair, and how to prevent that.
    pub later_run: Option<&'static str>,
    /// Where the API server's extra names must be written, so that its next run keeps them.
    pub api_names_in: Option<&'static str>,
    /// Where etcd's extra names must be written, so that its next run keeps them.
    pub etcd_names_in: Option<&'static str>,
}

/// An installer that leaves changed files alone.
pub(super) const NO_OWNER: Owner = Owner {
    procedures: &[],
    later_run: None,
    api_names_in: None,
    etcd_names_in: None,
};

/// A change that an installer may want to make itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OwnedChange {
    /// A leaf gets new dates, and is otherwise as it was.
    Renewal(Role),
    /// A leaf or its key is made again, since its file is gone.
    LostLeaf(Role),
    /// Any other change to a leaf or its key.
    Leaf(Role),
    /// A CA is extended or replaced.
    Ca(Realm),
    /// The service-account key is replaced.
    TokenKey,
    /// One node's copy of a CA or of that key is brought back in line with the others.
    StrayCopy,
}

/// The changes that one procedure makes.
#[derive(Debug)]
pub(crate) enum Scope {
    Renewals(&'static [Role]),
    LostLeaves,
    /// Every change to the leaves of these roles.
    Leaves(&'static [Role]),
    AllLeaves,
    Ca(Realm),
    TokenKey,
    /// Every CA, and the service-account key.
    AllAuthorities,
    StrayCopies,
}

impl Scope {
    fn covers(&self, change: OwnedChange) -> bool {
        match change {
            OwnedChange::Renewal(role) => match self {
                Scope::Renewals(roles) => roles.contains(&role),
                _ => self.covers(OwnedChange::Leaf(role)),
            },
            OwnedChange::LostLeaf(role) => {
                matches!(self, Scope::LostLeaves) || self.covers(OwnedChange::Leaf(role))
            }
            OwnedChange::Leaf(role) => match self {
                Scope::Leaves(roles) => roles.contains(&role),
                _ => matches!(self, Scope::AllLeaves),
            },
            OwnedChange::Ca(realm) => match self {
                Scope::Ca(owned) => *owned == realm,
                _ => matches!(self, Scope::AllAuthorities),
            },
            OwnedChange::TokenKey => matches!(self, Scope::TokenKey | Scope::AllAuthorities),
            OwnedChange::StrayCopy => matches!(self, Scope::StrayCopies),
        }
    }
}

impl Owner {
    /// What to do instead, if the installer makes such a change itself. It may hold the layout's variables.
    pub fn procedure(&self, change: OwnedChange) -> Option<&'static str> {
        let mut rows = self.procedures.iter();
        let (_, procedure) = rows.find(|(scope, _)| scope.covers(change))?;
        Some(procedure)
    }

    pub fn owns_every_leaf(&self) -> bool {
        let mut rows = self.procedures.iter();
        rows.any(|(scope, _)| matches!(scope, Scope::AllLeaves))
    }

    /// Where the extra names of a certificate of this role must be written.
    pub fn names_in(&self, role: Role) -> Option<&'static str> {
        match role {
            Role::ApiServer => self.api_names_in,
            Role::EtcdServer | Role::EtcdPeer => self.etcd_names_in,
            _ => None,
        }
    }
}
