//! Changes to a CA that keep its key.

use super::edit::{Action, Edit, Proposal};
use crate::check::blame::Blame;
use crate::cluster::{FileUse, Holds, Location};
use crate::config::path::key_beside;
use crate::error::Result;
use crate::layout::Role;
use crate::x509::{Authority, Certificate, Template};

pub(super) const CA_DAYS: u32 = 3650;

/// Issues `ca` again with its key and subject, wherever it is embedded.
pub(super) fn extend(
    blame: &Blame,
    ca: &Certificate,
    days: Option<u32>,
    why: &str,
    proposal: &mut Proposal,
) -> Result<()> {
    let is_fit = |cert: &&Certificate| {
        cert.is_same_authority(ca)
            && cert.is_valid_at(blame.now)
            && cert.may_sign()
            && cert.not_after() > ca.not_after()
    };
    let signer = |issuer: &Certificate| {
        Some(Authority::new(
            issuer.clone(),
            blame.census.key_for(issuer.public_key()).filter(|key| key.has_secret())?.clone(),
        ))
    };
    let mut template = Template::renewing(ca, blame.now, days.unwrap_or(CA_DAYS));
    template = if ca.may_sign() { template } else { template.for_authority() };
    // Certificates that it signed earlier must not start before it.
    template.not_before = template.not_before.min(ca.not_before());
    if days.is_none() {
        template.not_after = template.not_after.max(ca.not_after());
    }
    let parent = blame
        .authorities()
        .iter()
        .filter(|parent| ca.is_issued_by(parent) && parent.is_valid_at(blame.now))
        .find_map(signer);
    let renewed = match (
        blame.authorities().iter().find(is_fit).filter(|_| days.is_none()),
        signer(ca).filter(|_| ca.is_self_issued()),
        parent,
    ) {
        (Some(extended_already), ..) => extended_already.clone(),
        (_, Some(own), _) => own.reissue_self(&template)?.certificate().clone(),
        (_, _, Some(parent)) => parent.issue(&template, ca.public_key())?,
        _ => {
            proposal.note(format!(
                "{} cannot be extended here, since no node given holds the key that signed it",
                ca.label()
            ));
            return Ok(());
        }
    };
    for file in blame
        .cluster
        .files()
        .filter(|file| file.holds != Holds::Key && file.material.certificates().any(|own| own == ca))
    {
        let all = file.material.certificates().map(|own| if own == ca { &renewed } else { own }).cloned().collect();
        proposal.add(Edit::new(file.location(), Action::SetCertificates(all), why));
    }
    Ok(())
}

/// A node that kept the key of the CA which `file` held gets the key of the one that it is to hold.
pub(super) fn follow_with_key(
    blame: &Blame,
    file: &FileUse,
    pool: &[Certificate],
    why: &str,
    proposal: &mut Proposal,
) -> Option<Edit> {
    let (path, cluster) = (key_beside(&file.path), blame.cluster);
    let held = cluster.snapshot.nodes[file.node].file(&path).filter(|_| file.field.is_none())?;
    if cluster.machines[file.node].credentials.iter().any(|own| own.role != Role::Ca && own.key.real == held.real) {
        return None;
    }
    let material = held.content.material();
    if material.has_encrypted_key()
        || material.keys().any(|key| pool.iter().any(|ca| ca.public_key() == key.public_key()))
    {
        return None;
    }
    match pool.iter().find_map(|ca| blame.census.key_for(ca.public_key())).filter(|key| key.has_secret()) {
        Some(key) if cluster.machines[file.node].is_control_plane() => {
            Some(Edit::new(Location::file(file.node, &path), Action::SetKey(key.clone()), why))
        }
        _ => {
            proposal.note(format!(
                "{} is the key of a CA that is no longer used; delete it",
                cluster.locate(file.node, &path)
            ));
            None
        }
    }
}
