//! Changes to a CA that keep its key.

use std::sync::Arc;

use super::bench::{Edit, Output, Part};
use crate::check::blame::Blame;
use crate::cluster::{FileUse, Holds};
use crate::config::path::key_beside;
use crate::error::Result;
use crate::layout::Role;
use crate::x509::{Authority, Certificate, Template};

pub(super) const CA_DAYS: u32 = 3650;

/// Issues `ca` again with its key and subject, wherever it is embedded.
pub(super) fn extend(blame: &Blame, ca: &Certificate, days: Option<u32>, why: &str, output: &mut Output) -> Result<()> {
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
            output.note(format!(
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
        output.edits.push(Edit::at(file, Part::Certificates(all), why));
    }
    Ok(())
}

/// A node that kept the key of the CA which `file` held gets the key of the one that it is to hold.
pub(super) fn follow_with_key(
    blame: &Blame,
    file: &Arc<FileUse>,
    pool: &[Certificate],
    why: &str,
    output: &mut Output,
) {
    let (path, cluster) = (key_beside(&file.path), blame.cluster);
    let Some(held) = cluster.snapshot.nodes[file.node].file(&path).filter(|_| file.field.is_none()) else { return };
    if cluster.machines[file.node].credentials.iter().any(|own| own.role != Role::Ca && own.key.real == held.real) {
        return;
    }
    if held.content.material().keys().any(|key| pool.iter().any(|ca| ca.public_key() == key.public_key())) {
        return;
    }
    match pool.iter().find_map(|ca| blame.census.key_for(ca.public_key())).filter(|key| key.has_secret()) {
        Some(key) if cluster.machines[file.node].is_control_plane() => {
            output.edits.push(Edit::new(file.node, &path, Part::Key(key.clone()), why))
        }
        _ => output
            .note(format!("{} is the key of a CA that is no longer used; delete it", cluster.locate(file.node, &path))),
    }
}
