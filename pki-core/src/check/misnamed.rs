//! A setting that names a sound file which has another job. The setting is at fault, and the file must not be touched.

use std::sync::Arc;

use super::blame::Blame;
use super::draft::Draft;
use crate::Rule;
use crate::cluster::{Credential, FileUse, Holds};
use crate::config::path::{file_name, key_beside};
use crate::layout::Role;
use crate::snapshot::Node;
use crate::x509::{Certificate, Usage};

/// `None` where no file holds the setting, as with an installer's convention.
fn at_setting(rule: Rule, file: &FileUse, what: &str) -> Option<Draft> {
    let (label, is_written) = (file.origin.name(), file.origin.as_written().is_some() && file.field.is_none());
    let message = format!("{label} names {}, which is {what}", file_name(&file.path));
    let draft = Draft::at_setting(rule, "wrong-file", file.node, &file.origin, message)
        .advising(format!("point {label} at the right file"));
    is_written.then(|| if file.is_optional { draft.capped(crate::Severity::Warning) } else { draft })
}

fn is_whole(node: &Node, cert: &str, key: &str) -> bool {
    let material = |path| node.file(path).map(|file| file.content.material());
    let certified = material(cert).and_then(|own| own.certificates().next()).map(Certificate::public_key);
    material(key).and_then(|own| own.key().ok()).is_some_and(|key| Some(key.public_key()) == certified)
}

/// The certificate that is named like the key file `key`, and belongs to it.
fn certificate_of<'n>(node: &'n Node, key: &str) -> Option<&'n str> {
    node.present().map(|(path, _)| &**path).find(|path| key_beside(path) == key && is_whole(node, path, key))
}

impl Blame<'_> {
    /// A file that holds what its name says, where its reader wants the other kind.
    pub(super) fn misnamed_kind(&self, file: &FileUse) -> Option<Draft> {
        let is_named_as_key = file.path.ends_with(".key") || file.path.ends_with("-key.pem");
        let has_certificate = file.material.certificates().next().is_some();
        match (file.holds, is_named_as_key) {
            (Holds::Key, false) if has_certificate && file.path.ends_with(".crt") && !self.is_combined(file) => {
                at_setting(Rule::FileMalformed, file, "a certificate")
            }
            (Holds::Chain | Holds::Pool | Holds::StrictPool, true) if file.material.has_key() && !has_certificate => {
                at_setting(Rule::FileMalformed, file, "a private key")
            }
            _ => None,
        }
    }

    /// A pair's setting names a file that is not there, while the other half's own partner is.
    pub(super) fn mistyped(&self, file: &FileUse) -> Option<Draft> {
        let (machine, node) = (&self.cluster.machines[file.node], &self.cluster.snapshot.nodes[file.node]);
        let pair = machine.credentials.iter().find(|own| own.cert.is_at(file) || own.key.is_at(file))?;
        let meant = match file.holds {
            _ if file.problem.as_ref()?.detail != "missing" => None,
            Holds::Chain => certificate_of(node, &pair.key.path).map(String::from),
            Holds::Key => Some(key_beside(&pair.cert.path)).filter(|key| is_whole(node, &pair.cert.path, key)),
            _ => None,
        }?;
        Some(
            at_setting(Rule::FileMissing, file, "not there")?
                .advising(format!("point {} at {meant}", file.origin.name())),
        )
    }

    /// A certificate that has another job, while an unused pair from the same CA allows `usage`.
    pub(super) fn misnamed_usage(&self, credential: &Credential, usage: Usage) -> Option<Draft> {
        let (file, leaf) = (&credential.cert, credential.leaf()?);
        let (machine, node) = (&self.cluster.machines[file.node], &self.cluster.snapshot.nodes[file.node]);
        machine.credentials.iter().find(|other| other.cert.is_at(file) && !other.role.usages().contains(&usage))?;
        let fits = |cert: &Certificate| {
            !cert.is_ca()
                && cert.allows(usage)
                && cert.is_valid_at(self.now)
                && cert.issuer_name() == leaf.issuer_name()
        };
        let is_spare = |path: &&Arc<str>| {
            is_whole(node, path, &key_beside(path))
                && node.file(path).and_then(|own| own.content.material().certificates().next()).is_some_and(fits)
        };
        let spare = machine.others.iter().find(is_spare)?.to_string();
        Some(at_setting(Rule::EkuMissing, file, "the certificate for another purpose")?.fact("unused", spare))
    }

    fn is_combined(&self, file: &FileUse) -> bool {
        self.cluster.machines[file.node].credentials.iter().any(|own| own.cert.is_at(file) && own.key.is_at(file))
            && self.cluster.snapshot.nodes[file.node].file(&key_beside(&file.path)).is_none()
    }

    pub(super) fn misnamed_pool(&self, file: &FileUse) -> Option<Draft> {
        let mut leaves = self.cluster.machines[file.node].credentials.iter().filter(|own| own.role != Role::Ca);
        leaves.find(|own| own.cert.is_at(file) && own.leaf().is_some_and(|leaf| !leaf.is_self_issued()))?;
        at_setting(Rule::CaMismatch, file, "a component's own certificate, not a CA")
    }

    /// The two settings of a pair name halves of two different pairs, each of which is whole.
    pub(super) fn misnamed_pair(&self, credential: &Credential) -> Option<Draft> {
        let (cert, key, node) = (&credential.cert, &credential.key, &self.cluster.snapshot.nodes[credential.cert.node]);
        let owner = certificate_of(node, &key.path)?;
        let is_named_elsewhere = |path: &str, own: &FileUse| {
            self.cluster.machines[cert.node]
                .files
                .iter()
                .any(|other| *other.path == *path && other.origin != own.origin)
        };
        match is_named_elsewhere(&cert.path, cert) && !is_named_elsewhere(owner, key) {
            true => at_setting(Rule::KeyMismatch, cert, &format!("not the certificate of {}", file_name(&key.path))),
            false => at_setting(Rule::KeyMismatch, key, &format!("the key of {}", file_name(owner))),
        }
    }

    pub(super) fn misnamed_token_key(&self, file: &FileUse) -> Option<Draft> {
        self.cluster.machines[file.node].credentials.iter().find(|own| own.key.is_at(file) && !own.has_wrong_key())?;
        at_setting(Rule::SaKeyMismatch, file, "a certificate's key")
    }
}
