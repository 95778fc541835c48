//! The one guard between a planner and the files. It lets through only what the evidence supports.

mod ca_keys;
mod effect;
mod kubeconfigs;
mod review;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub(super) use effect::Effect;
pub(super) use review::Review;

use self::ca_keys::CaKeys;
use self::review::Objection;
use super::data::RefusedEdit;
use super::edit::{Edit, EditGroup, Proposal};
use crate::check::{Analysis, Diagnostic};
use crate::config::path::file_name;
use crate::model::Location;
use crate::snapshot::Node;
use crate::text::join;
use crate::x509::Certificate;

pub(super) struct Guard<'a> {
    analysis: &'a Analysis<'a>,
    /// Files that one setting's remedy changes, and another's changes back.
    pub contested: BTreeSet<Location>,
}

impl<'a> Guard<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Guard<'a> {
        Guard {
            analysis,
            contested: BTreeSet::new(),
        }
    }

    pub fn review(&self, proposal: Proposal) -> Review {
        let Proposal { mut groups, notes } = proposal;
        let mut review = Review::default();
        if let Some(doubt) = &self.analysis.clock_doubt
            && !groups.is_empty()
        {
            review.refused.push(self.refusal_of_all(doubt));
            return review;
        }
        review.notes = notes;
        self.sift(&mut groups, &mut review.refused);

        let snapshot = self.analysis.cluster().snapshot;
        let mut copies: Vec<_> = groups
            .iter()
            .map(|group| kubeconfigs::for_roots_copy(snapshot, group))
            .collect();
        self.sift(&mut copies, &mut review.refused);
        for group in groups.into_iter().chain(copies) {
            review.approved.extend(group.edits);
            review.requests.extend(group.request);
        }
        review
    }

    fn refusal_of_all(&self, clock_doubt: &Diagnostic) -> RefusedEdit {
        RefusedEdit {
            node: self
                .analysis
                .cluster()
                .node(clock_doubt.node())
                .name
                .to_string(),
            path: None,
            object: None,
            reason: clock_doubt.message.clone(),
            fix: clock_doubt.fix.clone().unwrap_or_default(),
        }
    }

    /// One edit may be safe only because of another, so a refusal puts the rest in question again.
    fn sift(&self, groups: &mut Vec<EditGroup>, refused: &mut Vec<RefusedEdit>) {
        loop {
            let refusal_of = |group: &EditGroup| {
                group
                    .edits
                    .iter()
                    .find_map(|edit| self.refusal(edit, groups))
            };
            let refusals: Vec<Option<RefusedEdit>> = groups.iter().map(refusal_of).collect();
            if refusals.iter().all(Option::is_none) {
                return;
            }
            for (group, refusal) in std::mem::take(groups).into_iter().zip(refusals) {
                match refusal {
                    Some(refusal) => refused.push(refusal),
                    None => groups.push(group),
                }
            }
        }
    }

    fn refusal(&self, edit: &Edit, groups: &[EditGroup]) -> Option<RefusedEdit> {
        let node = self
            .analysis
            .cluster()
            .snapshot
            .nodes
            .get(edit.location.node)?;
        let effect = Effect::of(edit, node);
        if effect.is_nothing() {
            return None;
        }
        let ca_keys = CaKeys {
            analysis: self.analysis,
            groups,
        };
        let Objection { reason, fix } = self
            .wrong_setting(edit, &effect)
            .or_else(|| only_by_convention(edit))
            .or_else(|| owned_object(edit, node))
            .or_else(|| self.other_cluster(&effect))
            .or_else(|| kubeconfigs::objection(edit, &effect, &self.analysis.context.trust_index))
            .or_else(|| encrypted_key(&effect))
            .or_else(|| ca_keys.lost(edit, &effect))
            .or_else(|| ca_keys.given_to_leaf(edit, &effect))
            .or_else(|| shortened_ca(&effect))
            .or_else(|| unexpanded_name(&effect))
            .or_else(|| self.contest(&effect))?;
        Some(RefusedEdit {
            node: node.name.to_string(),
            path: Some(node.shown(&edit.location.path)),
            object: node.object_at(&edit.location.path),
            reason,
            fix,
        })
    }

    fn wrong_setting(&self, edit: &Edit, effect: &Effect) -> Option<Objection> {
        let file = edit.serves.as_ref()?;
        let paths = self.analysis.paths();
        if let Some(fix) = paths.advice_for(file) {
            let reason = format!(
                "the fault is in {}, which names the wrong file",
                file.origin
            );
            return Some(Objection::new(reason, fix));
        }
        let other = paths.borrowed_from(file)?;
        if effect.only_adds(&self.analysis.context.trust_index) {
            return None;
        }
        Some(Objection::new(
            format!("{} names this file, but it is {other}", file.origin),
            format!(
                "point {} at a file of its own, and run this again",
                file.origin.name()
            ),
        ))
    }

    fn other_cluster(&self, effect: &Effect) -> Option<Objection> {
        if !self.analysis.cluster().is_foreign(&effect.real) {
            return None;
        }
        Some(Objection::new(
            "the current context is for another cluster",
            "choose this cluster's with `kubectl config use-context`, and run this again",
        ))
    }

    fn contest(&self, effect: &Effect) -> Option<Objection> {
        let Location { node, path, .. } = &effect.real;
        if !self.contested.contains(&effect.real.whole_file()) {
            return None;
        }
        let uses = self.analysis.cluster().machines[*node]
            .uses()
            .filter(|file| file.real == *path);
        let settings: BTreeSet<String> = uses.map(|file| file.origin.to_string()).collect();
        Some(Objection::new(
            format!(
                "no content of {} suits all that name it: {}",
                file_name(path),
                join(settings, "; ")
            ),
            "give each of those settings a file of its own, and run this again",
        ))
    }
}

/// The node has run without the file, or may use it for something else.
fn only_by_convention(edit: &Edit) -> Option<Objection> {
    let file = edit.serves.as_ref().filter(|file| file.is_unconfirmed())?;
    Some(Objection::new(
        format!(
            "only {} expects this file, and the node runs in another way",
            file.origin
        ),
        "make the change with the tool that installed this node",
    ))
}

fn owned_object(edit: &Edit, node: &Node) -> Option<Objection> {
    let Some(metadata) = node.objects.as_ref()?.metadata_at(&edit.location.path) else {
        return Some(Objection::new(
            "the object does not exist",
            "run the job or controller that makes it",
        ));
    };
    if let Some(controller) = &metadata.controller {
        return Some(Objection::new(
            format!("{} would undo the change", controller.owner),
            &controller.advice,
        ));
    }
    metadata
        .is_immutable
        .then(|| Objection::new("the object is immutable", "replace it with a new one"))
}

/// Its owner may know the passphrase, and the certificate may be one that kubepki cannot issue again.
fn encrypted_key(effect: &Effect) -> Option<Objection> {
    if !effect.old.has_encrypted_key() || effect.new.has_encrypted_key() {
        return None;
    }
    Some(Objection::new(
        "it holds an encrypted key",
        "decrypt it with `openssl pkey`; or if the passphrase is lost, delete the file and run this again",
    ))
}

fn shortened_ca(effect: &Effect) -> Option<Objection> {
    for old in effect.old.certificates().filter(|cert| cert.is_ca()) {
        let issues = effect
            .new
            .certificates()
            .filter(|new| new.is_ca() && new.is_same_authority(old));
        if let Some(end) = issues.map(Certificate::not_after).max()
            && end < old.not_after()
        {
            let reason = format!(
                "{} would end on {}, not on {}",
                old.label(),
                end.civil().date(),
                old.not_after().civil().date()
            );
            return Some(Objection::new(
                reason,
                "give more --days; `kubepki rotate-ca` retires a CA early",
            ));
        }
    }
    None
}

/// Such as `$(POD_IP)`.
fn unexpanded_name(effect: &Effect) -> Option<Objection> {
    for name in effect.new_leaves().flat_map(Certificate::hosts) {
        if !name.is_valid()
            && !effect
                .old
                .certificates()
                .any(|old| old.hosts().contains(name))
        {
            return Some(Objection::new(
                format!("{name} is not a host name or an address"),
                "write the value into the setting, or add it with `kubepki renew --add-san`",
            ));
        }
    }
    None
}
