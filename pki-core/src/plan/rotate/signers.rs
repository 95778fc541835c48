//! The controller manager refuses to sign with a bundle. So while a CA file holds two CAs, its flag names a copy with one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::rotation::{Rotation, RotationStep};
use crate::cluster::{Cluster, FileUse};
use crate::error::{Error, Result};
use crate::model::{Location, Position};
use crate::plan::edit::{Action, Edit, Proposal, find_in_setting};

const COPY_SUFFIX: &str = ".signing";

/// Settings are edited from the end of a file to its start, so that no edit moves the span of the next.
type SettingEdits = BTreeMap<(Location, Reverse<Position>), Edit>;

impl Rotation {
    pub(super) fn change_signers(
        &self,
        cluster: &Cluster,
        step: RotationStep,
        why: &str,
        proposal: &mut Proposal,
    ) -> Result<()> {
        let mut settings = SettingEdits::new();
        for signer in cluster.credentials().filter(|pair| pair.is_signer()) {
            let file = &signer.cert;
            let mut changes = self.cas.iter();
            let Some(change) =
                changes.find(|change| file.material.certificates().any(|ca| change.concerns(ca)))
            else {
                continue;
            };
            let is_also_pool = cluster.machines[file.node()]
                .pools()
                .any(|pool| pool.is_at(file));
            match (step, file.name().strip_suffix(COPY_SUFFIX)) {
                (RotationStep::TrustBoth, _) if is_also_pool => {
                    let copy = file
                        .location
                        .with_path(format!("{}{COPY_SUFFIX}", file.path()));
                    proposal.add(Edit::new(
                        copy,
                        Action::SetCertificates(vec![change.old.clone()]),
                        why,
                    ));
                    repoint(
                        cluster,
                        file,
                        &format!("{}{COPY_SUFFIX}", file.name()),
                        why,
                        &mut settings,
                    )?;
                }
                (RotationStep::Reissue, _) => {
                    let action = Action::SetCertificates(vec![change.new.cert.clone()]);
                    proposal.add(Edit::new(file.location.clone(), action, why));
                }
                (RotationStep::DropOld, Some(original)) => {
                    proposal.add(Edit::new(file.location.clone(), Action::Remove, why));
                    repoint(cluster, file, original, why, &mut settings)?;
                }
                _ => {}
            }
        }
        proposal.add_together(settings.into_values().collect());
        Ok(())
    }
}

/// Makes the setting behind `file` name `new_name`, in the same folder.
fn repoint(
    cluster: &Cluster,
    file: &FileUse,
    new_name: &str,
    why: &str,
    edits: &mut SettingEdits,
) -> Result<()> {
    let old = format!("/{}", file.name());
    if let Some(written) = file.origin.as_written()
        && let Some(source) = cluster.node(file.node()).file(&written.path)
        && find_in_setting(source.content.bytes(), written.span, &old).is_some()
    {
        let location = Location::file(file.node(), written.path.clone());
        let action = Action::SetSetting {
            span: written.span,
            old,
            new: format!("/{new_name}"),
        };
        edits.insert(
            (location.clone(), Reverse(written.span.start)),
            Edit::new(location, action, why),
        );
        return Ok(());
    }
    Err(Error::refused(format!(
        "cannot point {} elsewhere for the rotation; give it a file of its own",
        file.origin
    )))
}
