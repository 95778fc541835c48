//! Changes to a CA that keep its key.

use super::edit::{Action, Edit, Proposal};
use crate::check::CheckContext;
use crate::cluster::{FileKind, FileUse};
use crate::config::path::key_beside;
use crate::error::Result;
use crate::x509::{Certificate, PrivateKey, Template};

pub(super) const CA_DAYS: u32 = 3650;

/// Issues `ca` again with its key and subject, wherever it is embedded. Without `days`, any sound later issue will do.
pub(super) fn extend(
    context: &CheckContext,
    ca: &Certificate,
    days: Option<u32>,
    why: &str,
    proposal: &mut Proposal,
) -> Result<()> {
    let Some(renewed) = renewed(context, ca, days)? else {
        proposal.note(format!(
            "{} cannot be extended here, since no node given holds the key that signed it",
            ca.label()
        ));
        return Ok(());
    };
    for file in context.cluster.files() {
        if file.kind == FileKind::Key || !file.holds(ca) {
            continue;
        }
        let mut certificates = file.certificates();
        for cert in certificates.iter_mut().filter(|cert| *cert == ca) {
            *cert = renewed.clone();
        }
        proposal.add(Edit::new(
            file.location.clone(),
            Action::SetCertificates(certificates),
            why,
        ));
    }
    Ok(())
}

/// `None` if the key that would have to sign is not at hand.
pub(super) fn renewed(
    context: &CheckContext,
    ca: &Certificate,
    days: Option<u32>,
) -> Result<Option<Certificate>> {
    let index = &context.trust_index;
    let is_later_issue = |cert: &&Certificate| {
        cert.is_same_authority(ca)
            && cert.is_valid_at(context.now)
            && cert.may_sign()
            && cert.not_after() > ca.not_after()
    };
    if days.is_none()
        && let Some(later) = index.authorities().iter().find(is_later_issue)
    {
        return Ok(Some(later.clone()));
    }

    let mut template = Template::renewing(ca, context.now, days.unwrap_or(CA_DAYS));
    if !ca.may_sign() {
        template = template.for_authority();
    }
    // Certificates that it signed earlier must not start before it.
    template.not_before = template.not_before.min(ca.not_before());
    if days.is_none() {
        template.not_after = template.not_after.max(ca.not_after());
    }

    if ca.is_self_issued()
        && let Some(signer) = index.signer(ca)
    {
        return Ok(Some(signer.reissue_self(&template)?.certificate().clone()));
    }
    let mut parents = index
        .issuers_of(ca)
        .filter(|parent| parent.is_valid_at(context.now));
    match parents.find_map(|parent| index.signer(parent)) {
        Some(parent) => Ok(Some(parent.issue(&template, ca.public_key())?)),
        None => Ok(None),
    }
}

/// The CA file `file` is to hold `pool`. If the key of its old CA lies beside it, that key is replaced too.
pub(super) fn follow_with_key(
    context: &CheckContext,
    file: &FileUse,
    pool: &[Certificate],
    why: &str,
    proposal: &mut Proposal,
) -> Option<Edit> {
    if file.is_embedded() {
        return None;
    }
    let cluster = context.cluster;
    let machine = &cluster.machines[file.node()];
    let location = file.location.with_path(key_beside(file.path()));
    let held = cluster.node(file.node()).file(&location.path)?;
    let material = held.content.material();
    let is_of_leaf = machine
        .credentials
        .iter()
        .any(|pair| !pair.is_signer() && pair.key.real == held.real);
    let is_right = |key: &PrivateKey| pool.iter().any(|ca| ca.public_key() == key.public_key());
    if is_of_leaf || material.has_encrypted_key() || material.keys().any(is_right) {
        return None;
    }
    if let Some(key) = pool
        .iter()
        .find_map(|ca| context.trust_index.key_for(ca.public_key()))
        && key.has_secret()
        && machine.is_control_plane()
    {
        return Some(Edit::new(location, Action::SetKey(key.clone()), why));
    }
    proposal.note(format!(
        "{} is the key of a CA that is no longer used; delete it",
        cluster.locate(&location)
    ));
    None
}
