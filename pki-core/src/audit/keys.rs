//! Keys that are misplaced, weak or shared.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::holdings::Holding;
use crate::check::rules::exposure::{CaKeyMisplaced, SharedKey, WeakKey};
use crate::check::{CheckContext, Fact, Finding};
use crate::cluster::Machine;
use crate::config::path::key_beside;
use crate::layout::Role;
use crate::model::{Realm, Severity};
use crate::text::{count, some_of};
use crate::x509::{Certificate, PublicKey};

/// The keys on which every sign-in rests.
struct Signers<'a> {
    cas: HashMap<&'a PublicKey, (&'a Certificate, Realm)>,
    tokens: HashSet<PublicKey>,
}

pub(super) fn findings(context: &CheckContext, holdings: &[Holding]) -> Vec<Finding> {
    let signers = Signers::of(context);
    let mut found = Vec::new();
    for holding in holdings {
        found.extend(
            holding
                .keys
                .iter()
                .find_map(|key| signers.misplaced(holding, key)),
        );
        found.extend(signers.weak(context, holding));
    }
    found.extend(shared(context, holdings));
    found
}

impl<'a> Signers<'a> {
    fn of(context: &'a CheckContext) -> Signers<'a> {
        let mut signers = Signers {
            cas: HashMap::new(),
            tokens: HashSet::new(),
        };
        for machine in &context.cluster.machines {
            for pool in machine.pools().filter(|pool| !pool.is_optional) {
                for ca in pool.material.certificates().filter(|cert| cert.is_ca()) {
                    let realm = || (ca, realm_of(machine, ca));
                    signers.cas.entry(ca.public_key()).or_insert_with(realm);
                }
            }
            for file in machine.api.iter().flat_map(|api| &api.server.token_keys) {
                signers.tokens.extend(file.public_keys());
            }
        }
        signers
    }

    fn misplaced(&self, holding: &Holding, key: &PublicKey) -> Option<Finding> {
        let name = holding.name();
        let Some((ca, realm)) = self.cas.get(key) else {
            let message = format!("{name} signs service-account tokens, and lies on a worker");
            return (self.tokens.contains(key) && holding.is_on_worker())
                .then(|| holding.finding(CaKeyMisplaced::TokenKey, Severity::Error, message));
        };
        let (code, severity, place) = match holding.machine {
            None => (
                CaKeyMisplaced::InSecret,
                Severity::Warning,
                "in the API, where RBAC alone guards it",
            ),
            Some(_) if holding.is_on_worker() => {
                (CaKeyMisplaced::OnWorker, Severity::Error, "on a worker")
            }
            // A machine that runs nothing of the cluster's is where a careful operator keeps it.
            Some(machine) if !machine.is_control_plane() => return None,
            Some(machine)
                if *realm != Realm::Etcd
                    && machine.api.is_none()
                    && machine.realm_of(ca).is_none() =>
            {
                (
                    CaKeyMisplaced::OtherRealm,
                    Severity::Warning,
                    "on a node that runs no API server",
                )
            }
            Some(machine) if is_in_its_place(machine, holding, ca) => return None,
            Some(_) => (
                CaKeyMisplaced::Copy,
                Severity::Warning,
                "apart from that CA's file",
            ),
        };
        let mut finding = holding.finding(
            code,
            severity,
            format!("{name} is the key of a CA, and lies {place}"),
        );
        finding.evidence.push(Fact::new("CA", ca.label()));
        Some(finding)
    }

    fn weak(&self, context: &CheckContext, holding: &Holding) -> Option<Finding> {
        let weak_certificate = holding.certificates.iter().find(|cert| {
            let key = cert.public_key();
            let is_of_cluster = || {
                let mut issuers = context.trust_index.issuers_of(cert);
                self.cas.contains_key(key)
                    || issuers.any(|ca| self.cas.contains_key(ca.public_key()))
            };
            key.is_weak() && cert.not_after() >= context.now && is_of_cluster()
        });
        let (code, key, fix) = match weak_certificate {
            Some(ca) if ca.is_ca() => (
                WeakKey::Ca,
                ca.public_key(),
                "replace the CA with `kubepki rotate-ca`".into(),
            ),
            Some(leaf) => {
                let fix = match holding.role() {
                    Some(role) => format!("`kubepki renew --role {role} --new-keys` gives it a longer key"),
                    None => "nothing on this node uses it; whoever breaks its key gets in until it ends, or until \
                        `kubepki rotate-ca` replaces its CA".into(),
                };
                (WeakKey::Leaf, leaf.public_key(), fix)
            }
            None => {
                let key = holding
                    .keys
                    .iter()
                    .find(|key| key.is_weak() && self.tokens.contains(key))?;
                (
                    WeakKey::TokenKey,
                    key,
                    "replace it with `kubepki rotate-ca --service-account`".into(),
                )
            }
        };
        let message = format!(
            "{} has an {} key, which is too short",
            holding.name(),
            key.algorithm_name()
        );
        Some(Finding {
            fix,
            ..holding.finding(code, Severity::Warning, message)
        })
    }
}

fn realm_of(machine: &Machine, ca: &Certificate) -> Realm {
    machine.realm_of(ca).unwrap_or(Realm::Kubernetes)
}

/// The controller manager signs with it, or it lies beside a file that holds its CA.
fn is_in_its_place(machine: &Machine, holding: &Holding, ca: &Certificate) -> bool {
    let mut pools = machine.pools().filter(|pool| pool.holds_authority(ca));
    holding.role() == Some(Role::Ca) || pools.any(|pool| key_beside(pool.path()) == holding.path)
}

/// One finding for each key, at its first holder.
fn shared(context: &CheckContext, holdings: &[Holding]) -> Vec<Finding> {
    let mut subjects: HashMap<&PublicKey, BTreeSet<String>> = HashMap::new();
    let mut holders: HashMap<&PublicKey, Vec<&Holding>> = HashMap::new();
    for holding in holdings.iter().filter(|holding| holding.machine.is_some()) {
        if let Some(leaf) = holding
            .leaf()
            .filter(|leaf| leaf.not_after() >= context.now)
        {
            subjects
                .entry(leaf.public_key())
                .or_default()
                .insert(leaf.subject());
        }
        for key in &holding.keys {
            holders.entry(key).or_default().push(holding);
        }
    }
    let mut found = Vec::new();
    for holding in holdings {
        for key in &holding.keys {
            if let (Some(subjects), Some(holders)) = (subjects.get(key), holders.remove(key)) {
                found.extend(shared_key(&holders, subjects));
            }
        }
    }
    found
}

fn shared_key(holders: &[&Holding], subjects: &BTreeSet<String>) -> Option<Finding> {
    let first = holders[0];
    let nodes: BTreeSet<&str> = holders.iter().map(|holder| &*holder.node.name).collect();
    let is_by_design = holders
        .iter()
        .any(|holder| match (holder.machine, holder.role()) {
            (Some(machine), Some(role)) => machine.shares_key(role),
            _ => false,
        });
    let (code, how) = if subjects.len() > 1 {
        (
            SharedKey::Identities,
            format!("is certified for {} identities", subjects.len()),
        )
    } else if nodes.len() > 1 {
        (
            SharedKey::Nodes,
            format!("is on {}", count(nodes.len(), "node")),
        )
    } else {
        return None;
    };
    let message = format!("the key in {} {how}", first.name());
    let mut finding = if is_by_design {
        Finding {
            fix: "the installer shares it on purpose, so guard each of those nodes alike".into(),
            ..first.finding(SharedKey::OfInstaller, Severity::Info, message)
        }
    } else {
        first.finding(code, Severity::Warning, message)
    };
    finding
        .evidence
        .push(Fact::new("certified for", some_of(subjects)));
    if holders.len() > 1 {
        let places = holders[1..].iter().map(|holder| holder.place());
        finding.evidence.push(Fact::new("also in", some_of(places)));
    }
    Some(finding)
}
