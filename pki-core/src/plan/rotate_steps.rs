//! The edits that each step of a CA rotation makes.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::bench::Bench;
use super::certify::{Certifier, Jobs, Terms};
use super::edit::{Action, Edit, Proposal, find_in_setting};
use super::guard::Guard;
use super::rotate::{COMPROMISED_FILE, Rotation, RotationStep, TOKEN_FILE};
use crate::CheckOptions;
use crate::check::Analysis;
use crate::check::blame::Blame;
use crate::check::draft::Amendment;
use crate::cluster::{Cluster, FileUse, Holds, Location};
use crate::config::origin::Written;
use crate::config::path::{self, key_beside};
use crate::error::{Error, Result};
use crate::home::ROTATION;
use crate::layout::Role;
use crate::snapshot::Content;
use crate::x509::{Authority, Certificate, PublicKey};

const SIGNING_SUFFIX: &str = ".signing";

impl Rotation {
    /// A step is made whole or not at all: a file that it skipped would break at the next.
    pub(super) fn advance(
        &self,
        bench: &mut Bench,
        step: Option<RotationStep>,
        options: &CheckOptions,
        is_gradual: bool,
    ) -> Result<()> {
        let cluster = Cluster::derive(&bench.snapshot);
        let (analysis, mut proposal) = (Analysis::new(&cluster, options, None)?, Proposal::default());
        let why = format!("CA rotation, step {}", step.map_or("finish".into(), |step| step.to_string()));
        match step {
            None => remove_records(&cluster, &why, &mut proposal),
            Some(step) => {
                self.change_pools(&cluster, step, &why, &mut proposal);
                self.change_token_keys(&cluster, step, &why, &mut proposal);
                if is_gradual {
                    self.change_signers(&cluster, step, &why, &mut proposal)?;
                }
                match step {
                    RotationStep::TrustBoth if is_gradual => self.keep_records(&cluster, &why, &mut proposal),
                    RotationStep::Reissue => self.reissue(&analysis.blame, &why, &mut proposal)?,
                    RotationStep::TrustBoth | RotationStep::DropOld => {}
                }
            }
        }
        let review = Guard::new(&analysis).review(proposal);
        if let Some(refused) = review.refused.first() {
            let place = refused.path.as_ref().map_or(refused.node.clone(), |path| format!("{}:{path}", refused.node));
            return Err(Error::refused(format!(
                "the CA cannot be replaced: {place}: {}; {}",
                refused.reason, refused.fix
            )));
        }
        bench.apply(review);
        Ok(())
    }

    /// The CA whose key lies beside the file goes first, as kubeadm expects.
    fn change_pools(&self, cluster: &Cluster, step: RotationStep, why: &str, proposal: &mut Proposal) {
        for file in cluster.files().filter(|file| file.is_pool() && !file.is_optional) {
            let mut pool = Vec::new();
            for own in file.material.certificates() {
                let turn = match self.pairs.iter().find(|(old, new, _)| old.is_same_authority(own) || new == own) {
                    None => vec![own],
                    Some((old, new, _)) => {
                        // The file may hold a later issue of the old CA than the one on record.
                        let old = file
                            .material
                            .certificates()
                            .filter(|cert| cert.is_same_authority(old))
                            .max_by_key(|cert| cert.not_after())
                            .unwrap_or(old);
                        match step {
                            RotationStep::TrustBoth => vec![old, new],
                            RotationStep::Reissue => vec![new, old],
                            RotationStep::DropOld => vec![new],
                        }
                    }
                };
                for cert in turn {
                    if !pool.contains(cert) {
                        pool.push(cert.clone());
                    }
                }
            }
            if pool != file.certificates() {
                proposal.add(Edit::new(file.location(), Action::SetCertificates(pool), why));
            }
        }
    }

    fn change_token_keys(&self, cluster: &Cluster, step: RotationStep, why: &str, proposal: &mut Proposal) {
        let Some((old, new)) = &self.token else { return };
        for file in cluster
            .files()
            .filter(|file| matches!(file.holds, Holds::Key | Holds::PublicKeys) && file.public_keys().contains(old))
        {
            let is_also_signer = file.material.has_key();
            let others: String = file
                .public_keys()
                .iter()
                .filter(|key| *key != old && *key != new.public_key())
                .map(PublicKey::to_pem)
                .collect();
            let text = match (step, is_also_signer, file.holds) {
                (RotationStep::Reissue, _, Holds::Key)
                    if !cluster.machines[file.node]
                        .files
                        .iter()
                        .any(|other| other.is_at(file) && other.holds == Holds::PublicKeys) =>
                {
                    new.expose_pem()
                }
                (_, _, Holds::Key) => continue,
                (RotationStep::TrustBoth, ..) => {
                    file.content.iter().map(|content| content.text().trim_end().to_string() + "\n").collect::<String>()
                        + &new.public_key().to_pem()
                }
                (RotationStep::Reissue, true, _) => new.expose_pem() + &old.to_pem() + &others,
                (RotationStep::Reissue, false, _) => continue,
                (RotationStep::DropOld, true, _) => new.expose_pem() + &others,
                (RotationStep::DropOld, false, _) => new.public_key().to_pem() + &others,
            };
            proposal.add(Edit::new(file.location(), Action::SetFile(Content::new(text)), why));
        }
    }

    /// The controller manager refuses a bundle, so for the duration its flag names a file with one CA.
    fn change_signers(&self, cluster: &Cluster, step: RotationStep, why: &str, proposal: &mut Proposal) -> Result<()> {
        let mut settings = Vec::new();
        for file in cluster.credentials().filter(|own| own.role == Role::Ca).map(|own| &own.cert) {
            let Some((old, new, _)) = self
                .pairs
                .iter()
                .find(|(old, new, _)| file.material.certificates().any(|own| own.is_same_authority(old) || own == new))
            else {
                continue;
            };
            let is_pool = cluster.machines[file.node].files.iter().any(|other| other.is_pool() && other.is_at(file));
            let name = path::file_name(&file.path);
            let renamed = match (step, name.strip_suffix(SIGNING_SUFFIX)) {
                (RotationStep::TrustBoth, _) if is_pool => {
                    let aside = Location::file(file.node, &format!("{}{SIGNING_SUFFIX}", file.path));
                    proposal.add(Edit::new(aside, Action::SetCertificates(vec![old.clone()]), why));
                    format!("{name}{SIGNING_SUFFIX}")
                }
                (RotationStep::DropOld, Some(original)) => {
                    proposal.add(Edit::new(file.location(), Action::Remove, why));
                    original.into()
                }
                (RotationStep::Reissue, _) => {
                    proposal.add(Edit::new(file.location(), Action::SetCertificates(vec![new.clone()]), why));
                    continue;
                }
                _ => continue,
            };
            let (old, new) = (format!("/{name}"), format!("/{renamed}"));
            let is_editable = |written: &&Written| {
                let source = cluster.snapshot.nodes[file.node].file(&written.path);
                source.is_some_and(|source| find_in_setting(source.content.bytes(), written.span, &old).is_some())
            };
            let Some(written) = file.origin.as_written().filter(is_editable) else {
                return Err(Error::refused(format!(
                    "cannot point {} elsewhere for the rotation; give it a file of its own",
                    file.origin
                )));
            };
            let action = Action::SetSetting { span: written.span, old, new };
            settings.push((written.span.start, Edit::new(Location::file(file.node, &written.path), action, why)));
        }
        // From the end of a file to its start, so that no edit moves the span of the next.
        settings.sort_by_key(|(start, edit)| (edit.location.clone(), Reverse(*start)));
        settings.dedup_by_key(|(start, edit)| (edit.location.clone(), *start));
        proposal.add_together(settings.into_iter().map(|(_, edit)| edit).collect());
        Ok(())
    }

    fn keep_records(&self, cluster: &Cluster, why: &str, proposal: &mut Proposal) {
        let mut record = |node, file: &str, text: String| {
            proposal.add(Edit::new(
                Location::file(node, &path::join(ROTATION, file)),
                Action::SetFile(Content::new(text)),
                why,
            ))
        };
        for (old, new, key) in &self.pairs {
            let file = format!("{}.pem", old.public_key().short_id().replace(':', ""));
            for node in key_files(cluster, old).into_iter().map(|(node, _)| node).collect::<BTreeSet<_>>() {
                record(node, &file, old.to_pem() + &new.to_pem() + &key.expose_pem());
                if self.is_compromised {
                    record(node, COMPROMISED_FILE, "The old keys are compromised.\n".into());
                }
            }
        }
        for ((old, new), machine) in self.token.iter().flat_map(|token| {
            cluster.machines.iter().filter(|machine| machine.api.is_some()).map(move |machine| (token, machine))
        }) {
            record(machine.index, TOKEN_FILE, old.to_pem() + &new.expose_pem());
        }
    }

    fn reissue(&self, blame: &Blame, why: &str, proposal: &mut Proposal) -> Result<()> {
        let mut jobs = Jobs::default();
        for credential in blame
            .cluster
            .credentials()
            .filter(|own| own.role != Role::Ca && !own.cert.is_optional && self.is_of_old(&own.cert.certificates()))
        {
            jobs.add(credential, Amendment::None, why);
        }
        for (old, _, key) in &self.pairs {
            for (node, file) in key_files(blame.cluster, old) {
                proposal.add(Edit::new(Location::file(node, &file), Action::SetKey(key.clone()), why));
            }
        }
        let successors: Vec<_> =
            self.pairs.iter().map(|(old, new, key)| (old.clone(), Authority::new(new.clone(), key.clone()))).collect();
        let terms = Terms {
            new_keys: self.is_compromised,
            distrust: self.is_compromised,
            successors: &successors,
            ..Terms::default()
        };
        Certifier { blame, now: blame.now, terms }.run(jobs, proposal)
    }
}

fn remove_records(cluster: &Cluster, why: &str, proposal: &mut Proposal) {
    for (index, node) in cluster.snapshot.nodes.iter().enumerate() {
        for (name, _) in node.present().filter(|(name, _)| path::parent(name) == ROTATION) {
            proposal.add(Edit::new(Location::file(index, name), Action::Remove, why));
        }
    }
}

/// Where the key of `ca` is kept; if it is lost, its place on each server that holds the certificate as a file.
fn key_files(cluster: &Cluster, ca: &Certificate) -> BTreeSet<(usize, Arc<str>)> {
    let mut found = BTreeSet::new();
    for (index, node) in
        cluster.snapshot.nodes.iter().enumerate().filter(|(index, _)| cluster.machines[*index].is_control_plane())
    {
        let named = cluster.machines[index].files.iter().filter(|file| file.holds == Holds::Key).map(|file| &file.path);
        let holds = |name: &&Arc<str>| {
            node.file(name)
                .is_some_and(|file| file.content.material().keys().any(|key| key.public_key() == ca.public_key()))
        };
        found.extend(named.chain(&cluster.machines[index].others).filter(holds).map(|name| (index, name.clone())));
    }
    let is_home = |file: &&Arc<FileUse>| {
        file.is_pool()
            && file.field.is_none()
            && cluster.machines[file.node].is_control_plane()
            && file.material.certificates().any(|own| own.is_same_authority(ca))
    };
    let first = cluster.files().find(is_home).filter(|_| found.is_empty());
    let signers = cluster
        .credentials()
        .filter(|own| own.role == Role::Ca && own.leaf().is_some_and(|leaf| leaf.is_same_authority(ca)));
    found.extend(
        first
            .map(|file| (file.node, key_beside(&file.path).into()))
            .into_iter()
            .chain(signers.map(|own| (own.key.node, own.key.path.clone()))),
    );
    found
}
