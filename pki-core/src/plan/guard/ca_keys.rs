//! The key of a CA in use is never lost, and never becomes a leaf's.

use super::effect::Effect;
use super::review::Objection;
use crate::check::Analysis;
use crate::cluster::Purpose;
use crate::model::Location;
use crate::plan::edit::{Action, Edit, EditGroup};
use crate::x509::{Certificate, PublicKey, holds_authority};

pub(super) struct CaKeys<'a> {
    pub analysis: &'a Analysis<'a>,
    /// All edits that still stand. One of them may keep what another takes away.
    pub groups: &'a [EditGroup],
}

impl CaKeys<'_> {
    fn ca_with_key(&self, key: &PublicKey) -> Option<&Certificate> {
        self.analysis.context.trust_index.ca_with_key(key)
    }

    fn edits(&self) -> impl Iterator<Item = &Edit> {
        self.groups.iter().flat_map(|group| &group.edits)
    }

    pub fn lost(&self, edit: &Edit, effect: &Effect) -> Option<Objection> {
        let successor = effect
            .new
            .keys()
            .find_map(|key| self.ca_with_key(key.public_key()));
        for key in effect.lost_keys() {
            let Some(ca) = self.ca_with_key(key).filter(|ca| self.stays_trusted(ca)) else {
                continue;
            };
            let is_beside_its_ca = self
                .analysis
                .paths()
                .ca_whose_key_is_at(effect.real.node, &effect.real.path)
                .is_some();
            let is_safe = match successor {
                Some(successor) => {
                    self.are_trusted_together(ca, successor) || self.keeps_a_copy(key)
                }
                None => !is_beside_its_ca && self.keeps_a_copy(key),
            };
            if is_safe {
                continue;
            }
            let fix = match &edit.serves {
                Some(file) if is_beside_its_ca => format!(
                    "point {} at a file of its own, and run this again",
                    file.origin.name()
                ),
                _ => "copy it to its place beside that CA's certificate, and run this again".into(),
            };
            return Some(Objection::new(
                format!("it holds the key of {}, a CA that is in use", ca.label()),
                fix,
            ));
        }
        None
    }

    /// A stray CA is outvoted already. On a node that is alone it has the vote, and the edits take it away.
    fn stays_trusted(&self, ca: &Certificate) -> bool {
        let votes = self.analysis.context.trust_index.votes().values();
        let mut cast = votes.filter(|vote| !vote.stores.is_empty());
        if ca.is_self_issued()
            && cast.all(|vote| vote.balance(|pool| holds_authority(pool, ca)).is_lt())
        {
            return false;
        }
        let is_anchor = |cert: &Certificate| cert.is_same_authority(ca) || ca.is_issued_by(cert);
        self.analysis.cluster().needed_pools().any(|pool| {
            pool.material.certificates().any(is_anchor)
                && self
                    .effects_on(&pool.real_location())
                    .all(|effect| effect.new.certificates().any(is_anchor))
        })
    }

    /// As in the middle of a rotation, when the old key makes way for the new.
    fn are_trusted_together(&self, one: &Certificate, other: &Certificate) -> bool {
        let mut pools = self.analysis.cluster().pools();
        pools.any(|pool| pool.holds_authority(one) && pool.holds_authority(other))
    }

    fn keeps_a_copy(&self, key: &PublicKey) -> bool {
        if self.edits().any(
            |edit| matches!(&edit.action, Action::SetKey(written) if written.public_key() == key),
        ) {
            return true;
        }
        for (index, node) in self.analysis.cluster().snapshot.nodes.iter().enumerate() {
            for (_, file) in node.present() {
                if file
                    .content
                    .material()
                    .keys()
                    .any(|held| held.public_key() == key)
                    && self
                        .effects_on(&Location::file(index, file.real.clone()))
                        .all(|effect| effect.keeps_key(key))
                {
                    return true;
                }
            }
        }
        false
    }

    /// `real` is a location with every symlink resolved.
    fn effects_on(&self, real: &Location) -> impl Iterator<Item = Effect> {
        let node = self.analysis.cluster().node(real.node);
        let hits = move |edit: &&Edit| {
            edit.location.node == real.node
                && (edit.location.field.is_none() || edit.location.field == real.field)
                && node
                    .file(&edit.location.path)
                    .is_some_and(|file| file.real == real.path)
        };
        self.edits()
            .filter(hits)
            .map(move |edit| Effect::of(edit, node))
    }

    pub fn given_to_leaf(&self, edit: &Edit, effect: &Effect) -> Option<Objection> {
        let mut keys: Vec<&PublicKey> = effect.new_leaves().map(Certificate::public_key).collect();
        if let (Some(file), Action::SetKey(key)) = (&edit.serves, &edit.action)
            && let Purpose::Leaf(_) = self.analysis.cluster().machines[file.node()].purpose_of(file)
        {
            keys.push(key.public_key());
        }
        let ca = keys.into_iter().find_map(|key| self.ca_with_key(key))?;
        Some(Objection::new(
            format!("it would make the key of {} a leaf's key", ca.label()),
            "give that certificate a key file of its own, and run this again",
        ))
    }
}
