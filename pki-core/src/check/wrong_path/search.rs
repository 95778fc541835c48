//! Finds settings that name the wrong file, by trying the node's other files in its place.
//!
//! That another file would work proves little, since a backup would too. So a file is tried only if something
//! speaks against the setting: its path is unusual, or the file that it names is in use for another purpose.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;

use super::failures::{FailureCount, Failures};
use super::usual::{Usual, UsualPaths};
use crate::check::handshake::judge;
use crate::check::judge::Judgement;
use crate::cluster::{Cluster, Credential, FileKind, FileUse, Machine, Purpose, Redirect};
use crate::config::path::{self, key_beside};
use crate::home::HOME;
use crate::model::Origin;
use crate::snapshot::{Content, File, Node, Snapshot};
use crate::time::Time;
use crate::x509::Item;

/// A trial holds the node and this many servers, so that its cost does not grow with the fleet.
const MAX_SERVERS: usize = 9;
const MAX_TRIALS: usize = 64;
/// Starting threads costs more than the trials of fewer nodes than this.
const NODES_WORTH_THREADS: usize = 4;

/// What the verdicts say about the paths in the settings.
#[derive(Default)]
pub(in crate::check) struct WrongPaths {
    pub(super) failures: Failures,
    pub(super) usual: UsualPaths,
    /// By node.
    found: BTreeMap<usize, Vec<WrongPath>>,
}

/// One setting, or the two of a pair, each with the file that works.
#[derive(Clone, Debug)]
pub(super) struct WrongPath {
    pub redirects: Vec<Redirect>,
    /// It gives a key its certificate, or a certificate its key. That settles it, whatever else is wrong with them.
    completes_pair: bool,
    /// How usual the path that works is.
    proposed: Usual,
    /// How usual the path that the setting names is.
    named: Usual,
}

impl WrongPath {
    pub fn file(&self) -> &Arc<FileUse> {
        &self.redirects[0].setting
    }

    fn changes(&self, origin: &Origin) -> bool {
        self.redirects
            .iter()
            .any(|redirect| redirect.setting.origin == *origin)
    }
}

impl WrongPaths {
    pub fn find(cluster: &Cluster, judgements: &[Judgement], now: Time) -> WrongPaths {
        let failures = Failures::of(cluster, judgements);
        if failures.is_empty() {
            return WrongPaths::default();
        }
        let usual = UsualPaths::of(cluster, &failures);
        let servers: Vec<usize> = cluster
            .control_planes()
            .map(|machine| machine.index)
            .collect();
        let mut guessed = Vec::new();
        for machine in &cluster.machines {
            let search = Search {
                machine,
                node: cluster.node(machine.index),
                failures: &failures,
                usual: &usual,
            };
            let guesses = search.likeliest_guesses();
            if !guesses.is_empty() {
                guessed.push((machine.index, guesses));
            }
        }
        let try_out = |(node, guesses)| {
            let others = servers.iter().filter(|server| **server != node);
            let mut nodes = vec![node];
            nodes.extend(others.take(MAX_SERVERS));
            (node, confirm(guesses, &cluster.snapshot.only(&nodes), now))
        };
        let found = if guessed.len() < NODES_WORTH_THREADS {
            guessed.into_iter().map(try_out).collect()
        } else {
            guessed.into_par_iter().map(try_out).collect()
        };
        WrongPaths {
            failures,
            usual,
            found,
        }
    }

    /// The uses whose content says nothing about the cluster.
    pub fn misnamed_uses(&self) -> Vec<Arc<FileUse>> {
        let redirects = self
            .found
            .values()
            .flatten()
            .flat_map(|wrong| &wrong.redirects);
        redirects.map(|redirect| redirect.setting.clone()).collect()
    }

    pub(super) fn of_setting(&self, node: usize, origin: &Origin) -> Option<&WrongPath> {
        let on_node = self.found.get(&node)?;
        on_node.iter().find(|wrong| wrong.changes(origin))
    }

    pub(super) fn of_use(&self, file: &FileUse) -> Option<&WrongPath> {
        self.of_setting(file.node(), &file.origin)
    }
}

/// Whether a person chose this path, and the file is not a damaged one of the right kind.
pub(super) fn may_be_a_slip(file: &FileUse) -> bool {
    let is_chosen = matches!(file.origin, Origin::Written(_) | Origin::Process { .. });
    if !is_chosen || file.is_embedded() && !file.is_kubeconfig() {
        return false;
    }
    if let Some(content) = &file.content
        && let Some(damage) = content.material().damage()
    {
        let is_broken_pem = damage.is_of_pem() && !file.is_kubeconfig();
        return !is_broken_pem && !content.bytes().trim_ascii().is_empty();
    }
    true
}

/// The search on one node.
struct Search<'a> {
    machine: &'a Machine,
    node: &'a Node,
    failures: &'a Failures,
    usual: &'a UsualPaths,
}

/// A use that has a part in a failure, and what speaks against its setting.
struct Suspect<'a> {
    file: &'a Arc<FileUse>,
    purpose: Purpose,
    named: Usual,
    /// The file works for another purpose.
    is_borrowed: bool,
}

impl Search<'_> {
    fn likeliest_guesses(&self) -> Vec<WrongPath> {
        let mut guesses = Vec::new();
        for file in self.machine.uses() {
            if !self.failures.involve(file) || !may_be_a_slip(file) {
                continue;
            }
            let suspect = self.suspect(file);
            for (path, candidate) in self.node.present() {
                if could_stand_in(file, path, candidate) {
                    guesses.extend(self.guess(&suspect, path, candidate));
                }
            }
        }
        guesses.sort_by_key(|guess| (Reverse(guess.proposed), guess.named));
        guesses.truncate(MAX_TRIALS);
        guesses
    }

    fn suspect<'f>(&self, file: &'f Arc<FileUse>) -> Suspect<'f> {
        let purpose = self.machine.purpose_of(file);
        let mut others = self.uses_of(&file.real);
        Suspect {
            file,
            purpose,
            named: self.usual.rank(self.machine, file, file.path()),
            is_borrowed: others.any(|other| {
                self.machine.purpose_of(other) != purpose && self.failures.spare(other)
            }),
        }
    }

    /// Supposes that the suspect's setting was meant to name `path`, if that is likely.
    fn guess(&self, suspect: &Suspect, path: &Arc<str>, candidate: &File) -> Option<WrongPath> {
        let &Suspect {
            file,
            named,
            is_borrowed,
            ..
        } = suspect;
        let proposed = self.usual.rank(self.machine, file, path);
        let is_eligible =
            !is_backup(path, file.path()) && self.is_free_for(suspect, &candidate.real);
        let mut guess = WrongPath {
            redirects: vec![Redirect {
                setting: file.clone(),
                to: path.clone(),
            }],
            completes_pair: false,
            proposed,
            named,
        };
        let is_likely = match pair_of(self.machine, file) {
            // It belongs to another pair, so both settings would have to be wrong. That takes more evidence.
            Some(pair) if !completes(pair, file, &candidate.content) => {
                if file.kind != FileKind::Chain || !may_be_a_slip(&pair.key) {
                    return None;
                }
                guess.redirects.push(Redirect {
                    setting: pair.key.clone(),
                    to: self.key_of(path, &candidate.content)?,
                });
                proposed > named.max(Usual::NamedLikePartner)
                    || is_eligible && is_borrowed && named < Usual::OnOtherNodes
            }
            _ => {
                guess.completes_pair = is_broken_half(self.machine, file);
                let is_as_likely = proposed == named && guess.completes_pair;
                proposed > named
                    || is_eligible && (named == Usual::Not || is_borrowed || is_as_likely)
            }
        };
        is_likely.then_some(guess)
    }

    fn uses_of(&self, real: &str) -> impl Iterator<Item = &Arc<FileUse>> {
        self.machine
            .uses()
            .filter(move |other| *other.real == *real)
    }

    /// Another role's identity may well work, and is not what was meant. One CA often serves several purposes.
    fn is_free_for(&self, suspect: &Suspect, real: &str) -> bool {
        let purposes: Vec<_> = self
            .uses_of(real)
            .map(|other| self.machine.purpose_of(other))
            .collect();
        suspect.file.is_pool() || purposes.is_empty() || purposes.contains(&suspect.purpose)
    }

    /// The file that holds the key of the certificate at `path`: the one beside it, or itself.
    fn key_of(&self, path: &Arc<str>, content: &Content) -> Option<Arc<str>> {
        let certified = content.material().certificates().next()?.public_key();
        for name in [key_beside(path).into(), path.clone()] {
            if let Some(file) = self.node.file(&name)
                && file
                    .content
                    .material()
                    .key()
                    .is_ok_and(|key| key.public_key() == certified)
            {
                return Some(name);
            }
        }
        None
    }
}

/// Whether `candidate` is another file of the right kind, which the reader of `file` can see.
fn could_stand_in(file: &FileUse, path: &str, candidate: &File) -> bool {
    candidate.real != file.real
        && file
            .reader
            .as_ref()
            .is_none_or(|reader| reader.inside_path(path).is_some())
        && path::below(path, HOME).is_none()
        && is_of_kind(&candidate.content, file.kind)
}

fn is_of_kind(content: &Content, kind: FileKind) -> bool {
    let material = content.material();
    match kind {
        FileKind::Chain => material.chain().is_ok(),
        FileKind::Key => material.key().is_ok(),
        FileKind::Pool | FileKind::StrictPool => {
            let first = material.certificates().next();
            first.is_some_and(|first| first.is_ca() || first.is_self_issued())
        }
        FileKind::PublicKeys => material.public_keys().is_ok(),
        FileKind::Crl => material
            .items
            .iter()
            .any(|(item, _)| matches!(item, Item::Crl(_))),
        FileKind::Kubeconfig(_) => content.kubeconfig().is_ok(),
    }
}

/// A kubeconfig that cannot be loaded stands for a pair too, but is no half of one.
fn pair_of<'m>(machine: &'m Machine, half: &FileUse) -> Option<&'m Arc<Credential>> {
    match half.kind {
        FileKind::Chain | FileKind::Key => machine.credential_of(half),
        _ => None,
    }
}

/// Whether `content`, in the place of `half`, would belong to the pair's other half.
fn completes(pair: &Credential, half: &FileUse, content: &Content) -> bool {
    let material = content.material();
    if half.kind == FileKind::Key {
        return material
            .key()
            .is_ok_and(|key| pair.certifies(key.public_key()));
    }
    match (material.certificates().next(), pair.key.key()) {
        (Some(leaf), Some(key)) => leaf.public_key() == key.public_key(),
        _ => false,
    }
}

fn is_broken_half(machine: &Machine, file: &FileUse) -> bool {
    pair_of(machine, file).is_some_and(|pair| file.problem.is_some() || pair.has_wrong_key())
}

/// As `ca.crt.bak` is of `ca.crt`.
fn is_backup(path: &str, of: &str) -> bool {
    of.contains('.')
        && path
            .strip_prefix(of)
            .is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
}

/// Keeps the guess that leaves the fewest failures, then looks for a further slip. The node is the snapshot's first.
fn confirm(mut guesses: Vec<WrongPath>, snapshot: &Snapshot, now: Time) -> Vec<WrongPath> {
    let mut confirmed: Vec<WrongPath> = Vec::new();
    let mut redirects: Vec<Redirect> = Vec::new();
    loop {
        let present = Trial::run(snapshot, &redirects, now);
        guesses.retain(|guess| present.still_fails(guess));
        let mut cures: Vec<(FailureCount, usize)> = Vec::new();
        for (index, guess) in guesses.iter().enumerate() {
            let trial = Trial::run(snapshot, &[&redirects[..], &guess.redirects].concat(), now);
            let has_fewer_failures =
                trial.failures.count.apart_from_dates < present.failures.count.apart_from_dates;
            if !trial.still_fails(guess) && (guess.completes_pair || has_fewer_failures) {
                cures.push((trial.failures.count, index));
            }
        }
        let Some((_, best)) = cures.into_iter().min() else {
            return confirmed;
        };
        let best = guesses.remove(best);
        redirects.extend(best.redirects.iter().cloned());
        confirmed.push(best);
    }
}

/// The cluster as it would be with some settings corrected.
struct Trial<'s> {
    cluster: Cluster<'s>,
    failures: Failures,
}

impl<'s> Trial<'s> {
    fn run(snapshot: &'s Snapshot, redirects: &[Redirect], now: Time) -> Trial<'s> {
        let cluster = Cluster::derive_redirected(snapshot, redirects);
        let judgements: Vec<_> = cluster
            .links
            .iter()
            .map(|link| judge(&cluster, link, now, now))
            .collect();
        let failures = Failures::of(&cluster, &judgements);
        Trial { cluster, failures }
    }

    fn still_fails(&self, guess: &WrongPath) -> bool {
        let machine = &self.cluster.machines[0];
        let mut uses = machine.uses().filter(|file| guess.changes(&file.origin));
        if guess.completes_pair {
            uses.any(|file| is_broken_half(machine, file))
        } else {
            uses.any(|file| self.failures.involve(file))
        }
    }
}
