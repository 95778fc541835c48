//! What an edit would gain and lose, whichever way it is expressed.

use std::sync::Arc;

use crate::cluster::TrustIndex;
use crate::model::{Field, Location};
use crate::plan::edit::Edit;
use crate::snapshot::{Content, Node};
use crate::x509::{Certificate, Material, PublicKey};

pub(in crate::plan) struct Effect {
    /// The edit's location with every symlink resolved.
    pub real: Location,
    pub old_file: Option<Arc<Content>>,
    pub new_file: Option<Arc<Content>>,
    /// The certificates and keys at the edit's location, before and after.
    pub old: Arc<Material>,
    pub new: Arc<Material>,
}

impl Effect {
    pub fn of(edit: &Edit, node: &Node) -> Effect {
        let file = node.file(&edit.location.path);
        let old_file = file.map(|file| file.content.clone());
        let new_file = edit.result(old_file.as_deref());
        Effect {
            real: match file {
                Some(file) => edit.location.with_path(file.real.clone()),
                None => edit.location.clone(),
            },
            old: material_at(old_file.as_deref(), edit.location.field),
            new: material_at(new_file.as_deref(), edit.location.field),
            old_file,
            new_file,
        }
    }

    pub fn is_nothing(&self) -> bool {
        self.old_file.as_deref().map(Content::bytes) == self.new_file.as_deref().map(Content::bytes)
    }

    pub fn keeps_key(&self, key: &PublicKey) -> bool {
        self.new.keys().any(|held| held.public_key() == key)
    }

    pub fn lost_keys(&self) -> impl Iterator<Item = &PublicKey> {
        self.old
            .keys()
            .map(|key| key.public_key())
            .filter(|key| !self.keeps_key(key))
    }

    pub fn new_leaves(&self) -> impl Iterator<Item = &Certificate> {
        let is_new = |cert: &Certificate| self.old.certificates().all(|old| old != cert);
        self.new
            .certificates()
            .filter(move |cert| !cert.is_ca() && !cert.is_self_issued() && is_new(cert))
    }

    /// Whether everyone for whom the old content worked will find it again, apart from dates, names and usages.
    pub fn only_adds(&self, index: &TrustIndex) -> bool {
        // Every cluster's CA is called `kubernetes`, so the issuer's name proves nothing.
        let has_same_signer = |old: &Certificate, new: &Certificate| {
            old == new
                || old.is_issued_by(new)
                || index.issuers_of(old).any(|ca| new.is_issued_by(ca))
        };
        let is_kept = |old: &Certificate| {
            self.new.certificates().any(|new| {
                new.public_key() == old.public_key()
                    && new.subject() == old.subject()
                    && has_same_signer(old, new)
            })
        };
        let new_keys = self.new.public_keys().unwrap_or_default();
        !self.old.items.is_empty()
            && self.old.certificates().all(is_kept)
            && self.lost_keys().next().is_none()
            && self
                .old
                .public_keys()
                .unwrap_or_default()
                .iter()
                .all(|key| new_keys.contains(key))
    }
}

fn material_at(content: Option<&Content>, field: Option<Field>) -> Arc<Material> {
    match (content, field) {
        (None, _) => Arc::default(),
        (Some(content), None) => content.material().clone(),
        (Some(content), Some(field)) => content
            .kubeconfig()
            .ok()
            .and_then(|context| context.embedded(field).cloned())
            .unwrap_or_default(),
    }
}
