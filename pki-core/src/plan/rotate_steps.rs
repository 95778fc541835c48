//! The edits that each step of a CA rotation makes.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::bench::{Bench, Edit, Output, Part};
use super::certify::{Certifier, Jobs, Terms};
use super::rotate::{COMPROMISED_FILE, Rotation, RotationStep, TOKEN_FILE};
use crate::Time;
use crate::check::blame::Blame;
use crate::check::draft::Amendment;
use crate::cluster::{Cluster, FileUse, Holds};
use crate::config::path::{self, key_beside};
use crate::error::{Error, Result};
use crate::home::ROTATION;
use crate::layout::Role;
use crate::snapshot::Content;
use crate::x509::{Authority, Certificate, PublicKey};

const SIGNING_SUFFIX: &str = ".signing";

impl Rotation {
    pub(super) fn advance(
        &self,
        bench: &mut Bench,
        step: Option<RotationStep>,
        now: Time,
        is_gradual: bool,
    ) -> Result<()> {
        let cluster = Cluster::derive(&bench.snapshot);
        let (blame, mut output) = (Blame::new(&cluster, now, None), Output::default());
        let why = format!("CA rotation, step {}", step.map_or("finish".into(), |step| step.to_string()));
        let Some(step) = step else {
            for (index, node) in bench.snapshot.nodes.iter().enumerate() {
                output.edits.extend(
                    node.present()
                        .filter(|(name, _)| path::parent(name) == ROTATION)
                        .map(|(name, _)| Edit::new(index, name, Part::Removed, &why)),
                );
            }
            bench.apply(output);
            return Ok(());
        };
        self.change_pools(&cluster, step, &why, &mut output);
        self.change_token_keys(&cluster, step, &why, &mut output);
        if is_gradual {
            self.change_signers(&cluster, step, &why, &mut output)?;
        }
        match step {
            RotationStep::TrustBoth if is_gradual => self.keep_records(&cluster, &why, &mut output),
            RotationStep::Reissue => self.reissue(&blame, &why, &mut output)?,
            _ => {}
        }
        bench.apply(output);
        Ok(())
    }

    /// The CA whose key lies beside the file goes first, as kubeadm expects.
    fn change_pools(&self, cluster: &Cluster, step: RotationStep, why: &str, output: &mut Output) {
        for file in cluster.files().filter(|file| file.is_pool() && !file.is_optional) {
            let mut pool = Vec::new();
            for own in file.material.certificates() {
                let turn = match self.pairs.iter().find(|(old, new, _)| old.is_same_authority(own) || new == own) {
                    None => vec![own],
                    Some((old, new, _)) => [vec![old, new], vec![new, old], vec![new]][step as usize].clone(),
                };
                pool.extend(turn.into_iter().filter(|cert| !pool.contains(*cert)).cloned().collect::<Vec<_>>());
            }
            output.edits.extend((pool != file.certificates()).then(|| Edit::at(file, Part::Certificates(pool), why)));
        }
    }

    fn change_token_keys(&self, cluster: &Cluster, step: RotationStep, why: &str, output: &mut Output) {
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
            output.edits.push(Edit::at(file, Part::Whole(Content::new(text)), why));
        }
    }

    /// The controller manager refuses a bundle, so for the duration its flag names a file with one CA.
    fn change_signers(&self, cluster: &Cluster, step: RotationStep, why: &str, output: &mut Output) -> Result<()> {
        let mut texts = std::collections::BTreeMap::new();
        for file in cluster.credentials().filter(|own| own.role == Role::Ca).map(|own| &own.cert) {
            let Some((old, new, _)) = self
                .pairs
                .iter()
                .find(|(old, new, _)| file.material.certificates().any(|own| own.is_same_authority(old) || own == new))
            else {
                continue;
            };
            let is_pool = cluster.machines[file.node].files.iter().any(|other| other.is_pool() && other.is_at(file));
            let (name, is_aside) = (path::file_name(&file.path), file.path.ends_with(SIGNING_SUFFIX));
            let (renamed, edit) = match step {
                RotationStep::TrustBoth if is_pool => (
                    format!("{name}{SIGNING_SUFFIX}"),
                    Edit::new(
                        file.node,
                        &format!("{}{SIGNING_SUFFIX}", file.path),
                        Part::Certificates(vec![old.clone()]),
                        why,
                    ),
                ),
                RotationStep::DropOld if is_aside => {
                    (name.trim_end_matches(SIGNING_SUFFIX).into(), Edit::at(file, Part::Removed, why))
                }
                RotationStep::Reissue => {
                    output.edits.push(Edit::at(file, Part::Certificates(vec![new.clone()]), why));
                    continue;
                }
                _ => continue,
            };
            let cannot = || {
                Error::refused(format!(
                    "cannot point {} elsewhere for the rotation; give it a file of its own",
                    file.origin
                ))
            };
            let written = file.origin.as_written().ok_or_else(cannot)?;
            let source = cluster.snapshot.nodes[file.node].file(&written.path).ok_or_else(cannot)?;
            let text = texts
                .entry((file.node, written.path.clone()))
                .or_insert_with(|| String::from_utf8_lossy(source.content.bytes()).into_owned());
            let flag = text
                .lines()
                .enumerate()
                .filter(|(_, line)| !line.trim_start().starts_with('#'))
                .find(|(_, line)| line.contains(&written.name))
                .and_then(|(_, line)| Some(line.as_ptr().addr() - text.as_ptr().addr() + line.find(&written.name)?));
            let at =
                flag.and_then(|flag| Some(flag + text[flag..].find(&format!("/{name}"))? + 1)).ok_or_else(cannot)?;
            text.replace_range(at..at + name.len(), &renamed);
            output.edits.push(edit);
        }
        output.edits.extend(
            texts.into_iter().map(|((node, file), text)| Edit::new(node, &file, Part::Whole(Content::new(text)), why)),
        );
        Ok(())
    }

    fn keep_records(&self, cluster: &Cluster, why: &str, output: &mut Output) {
        let mut record = |node, file: &str, text: String| {
            output.edits.push(Edit::new(node, &path::join(ROTATION, file), Part::Whole(Content::new(text)), why))
        };
        for (old, new, key) in &self.pairs {
            let file = format!("{}.pem", old.public_key().short_id().replace(':', ""));
            for node in key_files(cluster, old).into_iter().map(|(node, _)| node).collect::<BTreeSet<_>>() {
                record(node, &file, old.to_pem() + &new.to_pem() + &key.expose_pem());
                self.is_compromised.then(|| record(node, COMPROMISED_FILE, "The old keys are compromised.\n".into()));
            }
        }
        for ((old, new), machine) in self.token.iter().flat_map(|token| {
            cluster.machines.iter().filter(|machine| machine.api.is_some()).map(move |machine| (token, machine))
        }) {
            record(machine.index, TOKEN_FILE, old.to_pem() + &new.expose_pem());
        }
    }

    fn reissue(&self, blame: &Blame, why: &str, output: &mut Output) -> Result<()> {
        let mut jobs = Jobs::default();
        for credential in blame
            .cluster
            .credentials()
            .filter(|own| own.role != Role::Ca && !own.cert.is_optional && self.is_of_old(&own.cert.certificates()))
        {
            jobs.add(credential, Amendment::None, why);
        }
        for (old, _, key) in &self.pairs {
            output.edits.extend(
                key_files(blame.cluster, old)
                    .into_iter()
                    .map(|(node, file)| Edit::new(node, &file, Part::Key(key.clone()), why)),
            );
        }
        let successors: Vec<_> =
            self.pairs.iter().map(|(old, new, key)| (old.clone(), Authority::new(new.clone(), key.clone()))).collect();
        let terms = Terms {
            new_keys: self.is_compromised,
            distrust: self.is_compromised,
            successors: &successors,
            ..Terms::default()
        };
        Certifier { blame, now: blame.now, terms }.run(jobs, output)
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
