//! What each step of a rotation does to CA files, token keys and leaves.

use super::rotation::{CaChange, Rotation, RotationStep, TokenKeyChange};
use crate::check::{Amendment, CheckContext};
use crate::cluster::{Cluster, FileKind, FileUse, Machine};
use crate::error::Result;
use crate::plan::certify::{IssuancePolicy, Orders, certify};
use crate::plan::edit::{Action, Edit, Proposal};
use crate::x509::{Certificate, PublicKey};

impl Rotation {
    pub(super) fn change_pools(
        &self,
        cluster: &Cluster,
        step: RotationStep,
        why: &str,
        proposal: &mut Proposal,
    ) {
        for file in cluster.needed_pools() {
            let mut pool = Vec::new();
            for held in file.material.certificates() {
                let replacements = match self.cas.iter().find(|change| change.concerns(held)) {
                    Some(change) => cas_after(step, change, file),
                    None => vec![held],
                };
                for ca in replacements {
                    if !pool.contains(ca) {
                        pool.push(ca.clone());
                    }
                }
            }
            if pool != file.certificates() {
                proposal.add(Edit::new(
                    file.location.clone(),
                    Action::SetCertificates(pool),
                    why,
                ));
            }
        }
    }

    pub(super) fn change_token_keys(
        &self,
        cluster: &Cluster,
        step: RotationStep,
        why: &str,
        proposal: &mut Proposal,
    ) {
        let Some(token) = &self.token else { return };
        for file in cluster.files() {
            let text = match file.kind {
                FileKind::Key | FileKind::PublicKeys
                    if !file.public_keys().contains(&token.old) =>
                {
                    None
                }
                FileKind::Key => {
                    signing_key_after(step, token, &cluster.machines[file.node()], file)
                }
                FileKind::PublicKeys => verifying_keys_after(step, token, file),
                _ => None,
            };
            if let Some(text) = text {
                proposal.add(Edit::new(
                    file.location.clone(),
                    Action::set_file(text),
                    why,
                ));
            }
        }
    }

    /// Where no new key takes the old one's place, that goes with its CA.
    pub(super) fn remove_old_keys(&self, cluster: &Cluster, why: &str, proposal: &mut Proposal) {
        for change in self.cas.iter().filter(|change| change.new.key.is_none()) {
            for file in change.key_files(cluster) {
                proposal.add(Edit::new(file, Action::Remove, why));
            }
        }
    }

    pub(super) fn reissue(
        &self,
        context: &CheckContext,
        why: &str,
        proposal: &mut Proposal,
    ) -> Result<()> {
        let mut orders = Orders::default();
        for pair in context
            .cluster
            .leaf_credentials()
            .filter(|pair| self.must_replace(pair))
        {
            orders.add(pair, Amendment::None, why);
        }
        let mut successors = Vec::new();
        for change in &self.cas {
            if let Some(key) = &change.new.key {
                for file in change.key_files(context.cluster) {
                    proposal.add(Edit::new(file, Action::SetKey(key.clone()), why));
                }
            }
            successors.push((change.old.clone(), change.new.clone()));
        }
        let policy = IssuancePolicy {
            new_keys: self.is_compromised,
            distrusts_old: self.is_compromised,
            successors: &successors,
            ..IssuancePolicy::default()
        };
        certify(context, &policy, orders, proposal)
    }
}

/// The CA whose key lies beside the file goes first, as kubeadm expects.
fn cas_after<'a>(
    step: RotationStep,
    change: &'a CaChange,
    file: &'a FileUse,
) -> Vec<&'a Certificate> {
    // The file may hold a later issue of the old CA than the one on record.
    let issues = file
        .material
        .certificates()
        .filter(|ca| ca.is_same_authority(&change.old));
    let old = issues
        .max_by_key(|ca| ca.not_after())
        .unwrap_or(&change.old);
    match step {
        RotationStep::TrustBoth => vec![old, &change.new.cert],
        RotationStep::Reissue => vec![&change.new.cert, old],
        RotationStep::DropOld => vec![&change.new.cert],
    }
}

/// `None` if the file stays as it is. One that verifies too is written for that use.
fn signing_key_after(
    step: RotationStep,
    token: &TokenKeyChange,
    machine: &Machine,
    file: &FileUse,
) -> Option<String> {
    if step != RotationStep::Reissue || machine.also_uses_as(file, FileKind::PublicKeys) {
        return None;
    }
    Some(token.new.expose_pem())
}

/// `None` if the file stays as it is.
fn verifying_keys_after(
    step: RotationStep,
    token: &TokenKeyChange,
    file: &FileUse,
) -> Option<String> {
    let TokenKeyChange { old, new } = token;
    let mut others = file.public_keys();
    others.retain(|key| key != old && key != new.public_key());
    let others: String = others.iter().map(PublicKey::to_pem).collect();
    let also_signs = file.material.has_key();
    match step {
        RotationStep::TrustBoth => Some(format!(
            "{}\n{}",
            file.content.as_ref()?.text().trim_end(),
            new.public_key().to_pem()
        )),
        RotationStep::Reissue if also_signs => Some(new.expose_pem() + &old.to_pem() + &others),
        RotationStep::Reissue => None,
        RotationStep::DropOld if also_signs => Some(new.expose_pem() + &others),
        RotationStep::DropOld => Some(new.public_key().to_pem() + &others),
    }
}
