//! The changes by which a repair heals a finding.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::cluster::{Credential, FileUse, Identity, Machine};
use crate::layout::{Component, OwnedChange};
use crate::text::{count, join};
use crate::x509::{Certificate, Host, PublicKey, Usage};

#[derive(Clone, Debug)]
pub(crate) enum Remedy {
    /// Issue a leaf again.
    Reissue(Arc<Credential>, Amendment),
    /// Write the file again, from a copy or from its role.
    Restore(Arc<FileUse>),
    /// Make a certificate and its key belong together again.
    RestorePair(Arc<Credential>),
    /// Add this CA to a CA file.
    AddCa(Arc<FileUse>, Certificate),
    /// Make a CA file hold these CAs and no others.
    ReplaceCas(Arc<FileUse>, Vec<Certificate>),
    /// Issue this CA again with the same key.
    Extend(Certificate),
    /// Make the file sign or verify tokens with this key.
    TokenKey(Arc<FileUse>, PublicKey),
}

/// How a reissued leaf differs from the old one, apart from its dates and its issuer.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Amendment {
    None,
    Name(Host),
    Usage(Usage),
    CommonName(String),
    Identity(Identity),
}

impl Remedy {
    /// The uses for whose sake it writes.
    pub fn files(&self) -> Vec<&Arc<FileUse>> {
        match self {
            Remedy::Reissue(credential, _) => vec![&credential.cert],
            Remedy::RestorePair(credential) => vec![&credential.cert, &credential.key],
            Remedy::Restore(file)
            | Remedy::AddCa(file, _)
            | Remedy::ReplaceCas(file, _)
            | Remedy::TokenKey(file, _) => vec![file],
            Remedy::Extend(_) => Vec::new(),
        }
    }

    /// Whether both would do the same, perhaps for different settings.
    pub(super) fn is_like(&self, other: &Remedy) -> bool {
        match (self, other) {
            (Remedy::Reissue(a, one), Remedy::Reissue(b, two)) => {
                a.cert.is_at(&b.cert) && one == two
            }
            (Remedy::Restore(a), Remedy::Restore(b))
            | (Remedy::TokenKey(a, _), Remedy::TokenKey(b, _)) => a.is_at(b) && a.kind == b.kind,
            (Remedy::RestorePair(a), Remedy::RestorePair(b)) => a.cert.is_at(&b.cert),
            (Remedy::AddCa(a, one), Remedy::AddCa(b, two)) => a.is_at(b) && one == two,
            (Remedy::ReplaceCas(a, one), Remedy::ReplaceCas(b, two)) => a.is_at(b) && one == two,
            (Remedy::Extend(a), Remedy::Extend(b)) => a == b,
            _ => false,
        }
    }

    /// The installer's own command, if it would refuse or undo this remedy on `machine`.
    pub fn installers_command(&self, machine: &Machine) -> Option<String> {
        let is_of_leaf = |file: &FileUse| {
            let mut leaves = machine.credentials.iter().filter(|pair| !pair.is_signer());
            leaves.any(|pair| pair.cert.is_at(file) || pair.key.is_at(file))
        };
        machine.installers_command(match self {
            Remedy::Reissue(..) => OwnedChange::Leaf,
            Remedy::RestorePair(credential) if !credential.is_signer() => OwnedChange::Leaf,
            Remedy::Restore(file) if is_of_leaf(file) => OwnedChange::Leaf,
            Remedy::Restore(_) | Remedy::AddCa(..) | Remedy::ReplaceCas(..) => {
                OwnedChange::StrayCopy
            }
            Remedy::RestorePair(_) | Remedy::Extend(_) | Remedy::TokenKey(..) => {
                OwnedChange::Authority
            }
        })
    }
}

/// What a repair does, in words that follow "`kubepki repair`".
pub(super) fn describe(remedies: &[Remedy]) -> String {
    let mut actions = BTreeSet::new();
    let mut reissued = BTreeSet::new();
    let mut restarts = BTreeSet::new();
    let mut extends_ca = false;
    for remedy in remedies {
        let (file, action) = match remedy {
            Remedy::Restore(file) => (file, "writes the file again"),
            Remedy::RestorePair(credential) => (&credential.key, "makes the pair whole"),
            Remedy::AddCa(file, _) => (file, "adds the cluster's CA"),
            Remedy::TokenKey(file, _) => (file, "restores the cluster's key"),
            Remedy::Reissue(credential, _) => {
                reissued.insert(credential.cert.real_location());
                restarts.extend(program_to_restart(&credential.cert));
                continue;
            }
            Remedy::Extend(_) => {
                actions.insert("extends the CA with its key; its readers must restart".to_string());
                extends_ca = true;
                continue;
            }
            Remedy::ReplaceCas(..) => {
                return "restores the cluster's CA, and reissues what the other one signed; their readers must restart"
                    .into();
            }
        };
        actions.insert(action.into());
        restarts.extend(program_to_restart(file));
    }
    if !reissued.is_empty() {
        actions.insert(format!("reissues {}", count(reissued.len(), "certificate")));
    }
    let actions = join(actions, ", ");
    if extends_ca {
        actions
    } else if restarts.is_empty() {
        format!("{actions}; no restart needed")
    } else {
        format!("{actions}; then restart {}", join(restarts, ", "))
    }
}

fn program_to_restart(file: &FileUse) -> Option<&str> {
    let reader = file.reader.as_ref()?;
    if file.reloads || reader.kind == Component::EtcdClient {
        return None;
    }
    Some(&reader.name)
}
