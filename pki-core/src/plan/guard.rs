//! The one guard between a planner and the files. It lets through only what the evidence supports.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde::Serialize;

use super::edit::{Action, Edit, Group, Proposal};
use super::effect::Effect;
use super::{SigningRequest, kubeconfigs};
use crate::check::Analysis;
use crate::check::blame::Blame;
use crate::cluster::{Location, Place, Purpose};
use crate::config::path::file_name;
use crate::x509::{Certificate, PublicKey};

/// A change that a [`Plan`](crate::Plan) leaves out, because it could make things worse.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RefusedEdit {
    /// The node.
    pub node: String,
    /// The file that stays as it is. `None` if the reason holds for every file.
    pub path: Option<String>,
    /// Why.
    pub reason: String,
    /// What a person should do.
    pub fix: String,
}

/// What the guard made of a proposal. A [`Bench`](super::bench::Bench) takes nothing else.
#[derive(Debug, Default)]
pub(super) struct Review {
    approved: Vec<Edit>,
    pub requests: Vec<SigningRequest>,
    pub refused: Vec<RefusedEdit>,
    pub notes: BTreeSet<String>,
}

impl Review {
    /// A rollback puts back the very bytes that a journal recorded, however wrong they were.
    pub fn of_recorded(edits: Vec<Edit>) -> Review {
        Review { approved: edits, ..Review::default() }
    }

    pub fn approved(&self) -> &[Edit] {
        &self.approved
    }

    pub fn append(&mut self, other: Review) {
        self.approved.extend(other.approved);
        self.requests.extend(other.requests);
        self.refused.extend(other.refused);
        self.notes.extend(other.notes);
    }
}

pub(super) struct Objection {
    pub reason: String,
    pub fix: String,
}

impl Objection {
    pub fn new(reason: impl Into<String>, fix: impl Into<String>) -> Objection {
        Objection { reason: reason.into(), fix: fix.into() }
    }
}

/// A node, and a path with every symlink resolved.
pub(super) type RealFile = (usize, Arc<str>);

pub(super) struct Guard<'a> {
    analysis: &'a Analysis<'a>,
    blame: &'a Blame<'a>,
    foreign: HashSet<Place>,
    /// Files that one setting's remedy changes, and another's changes back.
    pub contested: BTreeSet<RealFile>,
}

impl<'a> Guard<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Guard<'a> {
        let blame = &analysis.blame;
        Guard { analysis, blame, foreign: blame.cluster.foreign_places(), contested: BTreeSet::new() }
    }

    pub fn review(&self, proposal: Proposal) -> Review {
        let Proposal { mut groups, notes } = proposal;
        if let Some(doubt) = self.analysis.clock_doubt.as_ref().filter(|_| !groups.is_empty()) {
            let node = self.blame.cluster.machines[doubt.node].name.to_string();
            let (reason, fix) = (doubt.message.clone(), doubt.advice.clone().unwrap_or_default());
            return Review { refused: vec![RefusedEdit { node, path: None, reason, fix }], ..Review::default() };
        }
        let mut review = Review { notes, ..Review::default() };
        self.sift(&mut groups, &mut review.refused);
        let mut followers: Vec<Group> =
            groups.iter().map(|group| kubeconfigs::for_roots_copy(self.blame.cluster.snapshot, group)).collect();
        self.sift(&mut followers, &mut review.refused);
        for group in groups.into_iter().chain(followers) {
            review.approved.extend(group.edits);
            review.requests.extend(group.request);
        }
        review
    }

    /// One edit may be safe only because of another, so a refusal puts the rest in question again.
    fn sift(&self, groups: &mut Vec<Group>, refused: &mut Vec<RefusedEdit>) {
        loop {
            let refusal_of = |group: &Group| group.edits.iter().find_map(|edit| self.refusal(edit, groups));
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

    fn refusal(&self, edit: &Edit, all: &[Group]) -> Option<RefusedEdit> {
        let node = self.blame.cluster.snapshot.nodes.get(edit.location.node)?;
        let effect = Effect::of(edit, node);
        if effect.is_nothing() {
            return None;
        }
        let Objection { reason, fix } = self
            .wrong_setting(edit, &effect)
            .or_else(|| self.other_cluster(edit, &effect))
            .or_else(|| kubeconfigs::objection(edit, &effect, self.blame.authorities()))
            .or_else(|| encrypted_key(&effect))
            .or_else(|| self.lost_ca_key(edit, &effect, all))
            .or_else(|| self.ca_key_for_leaf(edit, &effect))
            .or_else(|| shortened_ca(&effect))
            .or_else(|| unexpanded_name(&effect))
            .or_else(|| self.contest(edit, &effect))?;
        Some(RefusedEdit { node: node.name.to_string(), path: Some(node.shown(&edit.location.path)), reason, fix })
    }

    fn wrong_setting(&self, edit: &Edit, effect: &Effect) -> Option<Objection> {
        let file = edit.serves.as_ref()?;
        if let Some(fix) = self.blame.wrong_path_advice(file) {
            return Some(Objection::new(format!("the fault is in {}, which names the wrong file", file.origin), fix));
        }
        let other = self.blame.borrowed_from(file).filter(|_| !effect.only_adds(self.blame.authorities()))?;
        Some(Objection::new(
            format!("{} names this file, but it is {other}", file.origin),
            format!("point {} at a file of its own, and run this again", file.origin.name()),
        ))
    }

    fn other_cluster(&self, edit: &Edit, effect: &Effect) -> Option<Objection> {
        let place = (edit.location.node, effect.real.clone(), edit.location.field);
        self.foreign.contains(&place).then(|| {
            Objection::new(
                "the current context is for another cluster",
                "choose this cluster's with `kubectl config use-context`, and run this again",
            )
        })
    }

    fn lost_ca_key(&self, edit: &Edit, effect: &Effect, all: &[Group]) -> Option<Objection> {
        let successor = effect.new.keys().find_map(|key| self.blame.ca_with_key(key.public_key()));
        for key in effect.lost_keys() {
            let Some(ca) = self.blame.ca_with_key(key).filter(|ca| self.stays_trusted(ca, all)) else { continue };
            let is_home = self.blame.ca_whose_key_is_at(edit.location.node, &effect.real).is_some();
            let is_safe = match successor {
                Some(successor) => self.are_trusted_together(ca, successor) || self.keeps_a_copy(key, all),
                None => !is_home && self.keeps_a_copy(key, all),
            };
            if !is_safe {
                let fix = match edit.serves.as_ref().filter(|_| is_home) {
                    Some(file) => format!("point {} at a file of its own, and run this again", file.origin.name()),
                    None => "copy it to its place beside that CA's certificate, and run this again".into(),
                };
                return Some(Objection::new(format!("it holds the key of {}, a CA that is in use", ca.label()), fix));
            }
        }
        None
    }

    /// A stray CA is outvoted already. On a node that is alone it has the vote, and the edits take it away.
    fn stays_trusted(&self, ca: &Certificate, all: &[Group]) -> bool {
        let is_it = |own: &Certificate| own.is_same_authority(ca);
        let mut polls = self.blame.census.polls().values().filter(|poll| !poll.parties.is_empty());
        if ca.is_self_issued() && !polls.any(|poll| poll.balance(|pool| pool.iter().any(is_it)).is_ge()) {
            return false;
        }
        let is_anchor = |own: &Certificate| is_it(own) || ca.is_issued_by(own);
        let pools = self.blame.cluster.files().filter(|file| file.is_pool() && !file.is_optional);
        pools.filter(|file| file.material.certificates().any(is_anchor)).any(|file| {
            self.effects_on(&file.location(), &file.real, all).all(|effect| effect.new.certificates().any(is_anchor))
        })
    }

    /// As in the middle of a rotation, when the old key makes way for the new.
    fn are_trusted_together(&self, one: &Certificate, other: &Certificate) -> bool {
        self.blame
            .cluster
            .files()
            .filter(|file| file.is_pool())
            .any(|file| [one, other].iter().all(|ca| file.material.certificates().any(|own| own.is_same_authority(ca))))
    }

    fn keeps_a_copy(&self, key: &PublicKey, all: &[Group]) -> bool {
        let mut edits = all.iter().flat_map(|group| &group.edits);
        if edits.any(|edit| matches!(&edit.action, Action::SetKey(own) if own.public_key() == key)) {
            return true;
        }
        for (index, node) in self.blame.cluster.snapshot.nodes.iter().enumerate() {
            for (path, file) in node.present() {
                if file.content.material().keys().any(|own| own.public_key() == key)
                    && self
                        .effects_on(&Location::file(index, path), &file.real, all)
                        .all(|effect| effect.keeps_key(key))
                {
                    return true;
                }
            }
        }
        false
    }

    fn effects_on(&self, location: &Location, real: &str, all: &[Group]) -> impl Iterator<Item = Effect> {
        let node = &self.blame.cluster.snapshot.nodes[location.node];
        let hits = move |edit: &&Edit| {
            edit.location.node == location.node
                && (edit.location.field.is_none() || edit.location.field == location.field)
                && node.file(&edit.location.path).is_some_and(|file| *file.real == *real)
        };
        all.iter().flat_map(|group| &group.edits).filter(hits).map(move |edit| Effect::of(edit, node))
    }

    fn ca_key_for_leaf(&self, edit: &Edit, effect: &Effect) -> Option<Objection> {
        let mut keys: Vec<&PublicKey> = effect.new_leaves().map(Certificate::public_key).collect();
        if let (Some(file), Action::SetKey(key)) = (&edit.serves, &edit.action)
            && matches!(self.blame.cluster.machines[file.node].purpose_of(file), Purpose::Leaf(_))
        {
            keys.push(key.public_key());
        }
        let ca = keys.into_iter().find_map(|key| self.blame.ca_with_key(key))?;
        Some(Objection::new(
            format!("it would make the key of {} a leaf's key", ca.label()),
            "give that certificate a key file of its own, and run this again",
        ))
    }

    fn contest(&self, edit: &Edit, effect: &Effect) -> Option<Objection> {
        if !self.contested.contains(&(edit.location.node, effect.real.clone())) {
            return None;
        }
        let uses = self.blame.cluster.machines[edit.location.node].uses().filter(|file| file.real == effect.real);
        let settings: BTreeSet<String> = uses.map(|file| file.origin.to_string()).collect();
        Some(Objection::new(
            format!(
                "no content of {} suits all that name it: {}",
                file_name(&effect.real),
                crate::text::join(settings, "; ")
            ),
            "give each of those settings a file of its own, and run this again",
        ))
    }
}

/// Its owner may know the passphrase, and the certificate may be one that kubepki cannot issue again.
fn encrypted_key(effect: &Effect) -> Option<Objection> {
    (effect.old.has_encrypted_key() && !effect.new.has_encrypted_key()).then(|| {
        Objection::new(
            "it holds an encrypted key",
            "decrypt it with `openssl pkey`; or if the passphrase is lost, delete the file and run this again",
        )
    })
}

fn shortened_ca(effect: &Effect) -> Option<Objection> {
    for old in effect.old.certificates().filter(|cert| cert.is_ca()) {
        let versions = effect.new.certificates().filter(|new| new.is_ca() && new.is_same_authority(old));
        if let Some(end) = versions.map(Certificate::not_after).max().filter(|end| *end < old.not_after()) {
            return Some(Objection::new(
                format!(
                    "{} would end on {}, not on {}",
                    old.label(),
                    end.civil().date(),
                    old.not_after().civil().date()
                ),
                "give more --days; `kubepki rotate-ca` retires a CA early",
            ));
        }
    }
    None
}

fn unexpanded_name(effect: &Effect) -> Option<Objection> {
    let mut names = effect.new_leaves().flat_map(Certificate::hosts);
    let name =
        names.find(|name| !name.is_valid() && effect.old.certificates().all(|old| !old.hosts().contains(name)))?;
    Some(Objection::new(
        format!("{name} is not a host name or an address"),
        "write the value into the setting, or add it with `kubepki renew --add-san`",
    ))
}
