//! The changes by which a repair heals a finding.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::rules::Rule;
use crate::cluster::{Credential, FileUse, Identity, Machine, RotatedPair};
use crate::layout::{Component, OwnedChange};
use crate::model::{Location, Realm};
use crate::text::{count, join};
use crate::x509::{Certificate, Host, PublicKey, Usage};

#[derive(Clone, Debug)]
pub(crate) enum Remedy {
    /// Issue a leaf again.
    Reissue(Arc<Credential>, Amendment),
    /// Have a kubelet's kubeconfig name this pair in place of the embedded one.
    UseRotatedPair(Arc<Credential>, RotatedPair),
    /// Write the file again, from a copy or from its role.
    Restore(Arc<FileUse>),
    /// Make a certificate and its key belong together again.
    RestorePair(Arc<Credential>),
    /// Add this CA to a CA file.
    AddCa(Arc<FileUse>, Certificate),
    /// Make a CA file hold these CAs and no others.
    ReplaceCas(Arc<FileUse>, Vec<Certificate>),
    /// Make a kubeconfig that has no context embed these CAs.
    EmbedCas(Location, Vec<Certificate>),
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
            Remedy::Reissue(credential, _) | Remedy::UseRotatedPair(credential, _) => {
                vec![&credential.cert]
            }
            Remedy::RestorePair(credential) => vec![&credential.cert, &credential.key],
            Remedy::Restore(file)
            | Remedy::AddCa(file, _)
            | Remedy::ReplaceCas(file, _)
            | Remedy::TokenKey(file, _) => vec![file],
            Remedy::Extend(_) | Remedy::EmbedCas(..) => Vec::new(),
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
            (Remedy::RestorePair(a), Remedy::RestorePair(b))
            | (Remedy::UseRotatedPair(a, _), Remedy::UseRotatedPair(b, _)) => a.cert.is_at(&b.cert),
            (Remedy::AddCa(a, one), Remedy::AddCa(b, two)) => a.is_at(b) && one == two,
            (Remedy::ReplaceCas(a, one), Remedy::ReplaceCas(b, two)) => a.is_at(b) && one == two,
            (Remedy::Extend(a), Remedy::Extend(b)) => a == b,
            _ => false,
        }
    }

    /// The installer's own command, if it makes this change on `machine` itself. `rule` is that of the fault.
    pub fn installers_command(&self, rule: Rule, machine: &Machine) -> Option<String> {
        let command = |change| machine.installers_command(change);
        match self {
            Remedy::Reissue(pair, Amendment::None) if is_about_dates(rule) => {
                command(OwnedChange::Renewal(pair.role))
            }
            Remedy::Reissue(pair, _) | Remedy::UseRotatedPair(pair, _) => {
                command(OwnedChange::Leaf(pair.role))
            }
            Remedy::RestorePair(pair) if pair.is_signer() => {
                command(OwnedChange::StrayCopy).or(command(OwnedChange::Ca(Realm::Kubernetes)))
            }
            Remedy::RestorePair(pair) => command(OwnedChange::Leaf(pair.role)),
            Remedy::Restore(file) | Remedy::AddCa(file, _) | Remedy::ReplaceCas(file, _) => {
                command_to_restore(file, machine)
            }
            Remedy::TokenKey(..) => {
                command(OwnedChange::StrayCopy).or(command(OwnedChange::TokenKey))
            }
            Remedy::EmbedCas(..) => None,
            Remedy::Extend(ca) => {
                let realm = machine.realm_of(ca).unwrap_or(Realm::Kubernetes);
                command(OwnedChange::Ca(realm))
            }
        }
    }

    /// The half of its pair that it would have to make, though only convention expects it.
    pub fn unconfirmed_file(&self) -> Option<&Arc<FileUse>> {
        let (Remedy::Reissue(pair, _) | Remedy::RestorePair(pair)) = self else {
            return None;
        };
        let mut halves = [&pair.cert, &pair.key].into_iter();
        halves.find(|file| file.is_unconfirmed())
    }
}

pub(super) fn is_about_dates(rule: Rule) -> bool {
    matches!(rule, Rule::Expired | Rule::Expiring)
}

fn command_to_restore(file: &FileUse, machine: &Machine) -> Option<String> {
    let command = |change| machine.installers_command(change);
    let leaves = || machine.credentials.iter().filter(|pair| !pair.is_signer());
    if let Some(pair) = leaves().find(|pair| pair.cert.is_at(file) || pair.key.is_at(file)) {
        return command(match file.content {
            Some(_) => OwnedChange::Leaf(pair.role),
            None => OwnedChange::LostLeaf(pair.role),
        });
    }
    // Whatever writes a kubeconfig's certificate writes the CA in it too.
    let beside = leaves().find(|pair| file.is_embedded() && pair.cert.real == file.real);
    beside
        .and_then(|pair| command(OwnedChange::Leaf(pair.role)))
        .or(command(OwnedChange::StrayCopy))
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
            Remedy::UseRotatedPair(credential, _) => (
                &credential.cert,
                "names the certificate that the kubelet renews by itself",
            ),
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
            Remedy::ReplaceCas(..) | Remedy::EmbedCas(..) => {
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
