//! Finds settings that name the wrong file, by trying the node's other files in its place.
//!
//! That another file would work proves little, since a backup would too. So a file is tried only if something
//! speaks against the setting: its path is unusual, or the file that it names is in use for another purpose.

use std::cmp::Reverse;
use std::sync::Arc;

use super::failures::Failures;
use super::judge::judge;
use super::usual::{Usual, UsualPaths};
use crate::cluster::{Cluster, Credential, FileUse, Holds, Machine, Purpose, Redirect};
use crate::config::origin::Origin;
use crate::config::path::{self, key_beside};
use crate::home::HOME;
use crate::snapshot::{Content, Node};
use crate::{Snapshot, Time};

/// A trial holds the node and this many servers, so that its cost does not grow with the fleet.
const MOST_SERVERS: usize = 9;
const MOST_TRIALS: usize = 64;

/// One setting, or the two of a pair, each with the file that works.
#[derive(Clone, Debug)]
pub(super) struct WrongPath {
    pub redirects: Vec<Redirect>,
    /// It gives a key its certificate, or a certificate its key. That settles it, whatever else is wrong with them.
    completes_pair: bool,
    /// How usual the path that works is, and how unusual the one named.
    likelihood: (Usual, Reverse<Usual>),
}

impl WrongPath {
    pub fn file(&self) -> &Arc<FileUse> {
        &self.redirects[0].setting
    }

    pub fn covers(&self, node: usize, origin: &Origin) -> bool {
        self.redirects.iter().any(|redirect| redirect.setting.node == node && redirect.setting.origin == *origin)
    }
}

pub(super) fn find(cluster: &Cluster, failures: &Failures, usual: &UsualPaths, now: Time) -> Vec<WrongPath> {
    let servers: Vec<usize> =
        cluster.machines.iter().filter(|machine| machine.is_control_plane()).map(|machine| machine.index).collect();
    let mut found = Vec::new();
    for (machine, node) in cluster.machines.iter().zip(&cluster.snapshot.nodes) {
        let suspicion = Suspicion { machine, node, failures, usual };
        let mut guesses: Vec<_> = machine
            .uses()
            .filter(|file| failures.involve(file) && may_be_a_slip(file))
            .flat_map(|file| suspicion.guesses(file))
            .collect();
        if guesses.is_empty() {
            continue;
        }
        guesses.sort_by_key(|guess| Reverse(guess.likelihood));
        guesses.truncate(MOST_TRIALS);
        let others = servers.iter().copied().filter(|server| *server != machine.index).take(MOST_SERVERS);
        let nodes: Vec<usize> = [machine.index].into_iter().chain(others).collect();
        found.extend(confirm(guesses, &cluster.snapshot.only(&nodes), now));
    }
    found
}

/// Whether a person chose this path, and the file is not a damaged one of the right kind.
pub(super) fn may_be_a_slip(file: &FileUse) -> bool {
    let is_kubeconfig = matches!(file.holds, Holds::Kubeconfig(_));
    let is_damaged = file.content.as_ref().is_some_and(|content| match content.material().damage() {
        Some(damage) => damage.is_of_pem() && !is_kubeconfig || content.bytes().trim_ascii().is_empty(),
        None => false,
    });
    matches!(file.origin, Origin::Written(_) | Origin::Process { .. })
        && (file.field.is_none() || is_kubeconfig)
        && !is_damaged
}

struct Suspicion<'a> {
    machine: &'a Machine,
    node: &'a Node,
    failures: &'a Failures,
    usual: &'a UsualPaths,
}

impl Suspicion<'_> {
    fn guesses(&self, file: &Arc<FileUse>) -> Vec<WrongPath> {
        let named = self.usual.rank(self.machine, file, &file.path);
        let purpose = self.machine.purpose_of(file);
        let is_borrowed = self
            .users_of(&file.real)
            .any(|other| self.machine.purpose_of(other) != purpose && self.failures.spare(other));
        let pair = self.machine.credential_of(file).filter(|_| matches!(file.holds, Holds::Chain | Holds::Key));
        let mut guesses = Vec::new();
        for (path, found) in self.node.present() {
            let is_visible = file.reader.as_ref().is_none_or(|reader| reader.inside_path(path).is_some());
            if found.real == file.real
                || !is_visible
                || path::below(path, HOME).is_some()
                || !is_of_kind(&found.content, file.holds)
            {
                continue;
            }
            let rank = self.usual.rank(self.machine, file, path);
            let is_eligible = !is_backup(path, &file.path) && self.is_free(&found.real, file, purpose);
            let mut redirects = vec![Redirect { setting: file.clone(), to: path.clone() }];
            let is_likely = match pair.filter(|pair| !completes(pair, file, &found.content)) {
                None => {
                    let is_as_likely = rank == named && is_broken_half(self.machine, file);
                    rank > named || is_eligible && (named == Usual::Not || is_borrowed || is_as_likely)
                }
                Some(pair) => {
                    let Some(key) = self
                        .key_of(path, &found.content)
                        .filter(|_| file.holds == Holds::Chain && may_be_a_slip(&pair.key))
                    else {
                        continue;
                    };
                    redirects.push(Redirect { setting: pair.key.clone(), to: key });
                    rank > named.max(Usual::NamedLikePartner)
                        || is_eligible && is_borrowed && named < Usual::OnOtherNodes
                }
            };
            if is_likely {
                let completes_pair = redirects.len() == 1 && is_broken_half(self.machine, file);
                guesses.push(WrongPath { redirects, completes_pair, likelihood: (rank, Reverse(named)) });
            }
        }
        guesses
    }

    fn users_of(&self, real: &str) -> impl Iterator<Item = &Arc<FileUse>> {
        self.machine.uses().filter(move |other| *other.real == *real)
    }

    /// Another role's identity may well work, and is not what was meant. One CA often serves several purposes.
    fn is_free(&self, real: &str, file: &FileUse, purpose: Purpose) -> bool {
        let mut purposes = self.users_of(real).map(|other| self.machine.purpose_of(other)).peekable();
        file.is_pool() || purposes.peek().is_none() || purposes.any(|other| other == purpose)
    }

    /// The file that holds the key of the certificate at `path`: the one beside it, or itself.
    fn key_of(&self, path: &Arc<str>, content: &Content) -> Option<Arc<str>> {
        let public = content.material().certificates().next()?.public_key();
        let holds_key = |name: &Arc<str>| {
            self.node
                .file(name)
                .is_some_and(|file| file.content.material().key().is_ok_and(|key| key.public_key() == public))
        };
        [key_beside(path).into(), path.clone()].into_iter().find(holds_key)
    }
}

fn is_of_kind(content: &Content, holds: Holds) -> bool {
    let material = content.material();
    match holds {
        Holds::Chain => material.chain().is_ok(),
        Holds::Key => material.key().is_ok(),
        Holds::Pool | Holds::StrictPool => {
            material.certificates().next().is_some_and(|first| first.is_ca() || first.is_self_issued())
        }
        Holds::PublicKeys => material.public_keys().is_ok(),
        Holds::Crl => material.items.iter().any(|(item, _)| matches!(item, crate::x509::Item::Crl(_))),
        Holds::Kubeconfig(_) => content.kubeconfig().is_ok(),
    }
}

/// Whether `content`, in the place of `half`, would belong to the pair's other half.
fn completes(pair: &Credential, half: &FileUse, content: &Content) -> bool {
    let (leaf, key) = match half.holds {
        Holds::Key => (pair.leaf(), content.material().key().ok()),
        _ => (content.material().certificates().next(), pair.key.key()),
    };
    leaf.zip(key).is_some_and(|(leaf, key)| leaf.public_key() == key.public_key())
}

fn is_broken_half(machine: &Machine, file: &FileUse) -> bool {
    let pair = machine.credential_of(file).filter(|_| matches!(file.holds, Holds::Chain | Holds::Key));
    pair.is_some_and(|pair| file.problem.is_some() || pair.has_wrong_key())
}

/// As `ca.crt.bak` is of `ca.crt`.
fn is_backup(path: &str, of: &str) -> bool {
    of.contains('.') && path.strip_prefix(of).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
}

/// Keeps the guess that leaves the fewest failures, then looks for a further slip. The node is the snapshot's first.
fn confirm(mut guesses: Vec<WrongPath>, snapshot: &Snapshot, now: Time) -> Vec<WrongPath> {
    let mut confirmed: Vec<WrongPath> = Vec::new();
    let mut redirects: Vec<Redirect> = Vec::new();
    loop {
        let present = Trial::run(snapshot, &redirects, now);
        guesses.retain(|guess| present.still_fails(guess));
        let score = |guess: &WrongPath| {
            let trial = Trial::run(snapshot, &[&redirects[..], &guess.redirects].concat(), now);
            let is_cure =
                !trial.still_fails(guess) && (guess.completes_pair || trial.failures.count < present.failures.count);
            is_cure.then_some((trial.failures.count, trial.failures.of_dates))
        };
        let scored = guesses.iter().enumerate().filter_map(|(index, guess)| Some((score(guess)?, index)));
        let Some((_, best)) = scored.min() else { return confirmed };
        let best = guesses.remove(best);
        redirects.extend(best.redirects.iter().cloned());
        confirmed.push(best);
    }
}

struct Trial<'s> {
    cluster: Cluster<'s>,
    failures: Failures,
}

impl<'s> Trial<'s> {
    fn run(snapshot: &'s Snapshot, redirects: &[Redirect], now: Time) -> Trial<'s> {
        let cluster = Cluster::derive_redirected(snapshot, 0, redirects);
        let outcomes: Vec<_> = cluster.links.iter().map(|link| judge(&cluster, link, now, now)).collect();
        Trial { failures: Failures::of(&cluster, &outcomes), cluster }
    }

    fn still_fails(&self, guess: &WrongPath) -> bool {
        let is_guessed = |file: &FileUse| guess.redirects.iter().any(|redirect| redirect.setting.origin == file.origin);
        let machine = &self.cluster.machines[0];
        let mut uses = machine.uses().filter(|file| is_guessed(file));
        if guess.completes_pair {
            return uses.any(|file| is_broken_half(machine, file));
        }
        uses.any(|file| self.failures.involve(file))
    }
}
