//! Repair, renewal, issuing and the steps of a rotation, as values. Nothing here writes.

mod authority;
mod bench;
mod certify;
mod difference;
pub(crate) mod fresh;
mod issue;
mod lasting;
mod profile;
mod renew;
mod repair;
pub(crate) mod restarts;
#[cfg_attr(not(feature = "live"), expect(dead_code, reason = "only a live rotation takes the steps one by one"))]
pub(crate) mod rotate;
mod rotate_steps;
mod sign;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

pub use issue::{IssueOptions, NodeRole, expose_user_kubeconfig, issue_cluster, issue_node};
pub use renew::{RenewOptions, renew};
pub use repair::{RepairOptions, repair};
pub use rotate::Realm;
use serde::{Deserialize, Serialize};
pub use sign::{SignedRequest, sign_request};

use self::bench::Bench;
use crate::check::Analysis;
use crate::cluster::Cluster;
use crate::config::path::file_name;
use crate::error::{Error, ErrorKind, Result};
use crate::snapshot::{Content, Entry, Stat};
use crate::x509::Host;
use crate::{CheckOptions, Fact, Finding, Link, Severity, Snapshot, Time, Verdict};

/// A change to a cluster's files. Nothing is written until [`Plan::apply`], and its JSON holds no secret.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
pub struct Plan {
    pub(crate) operation: Operation,
    pub(crate) title: String,
    pub(crate) changes: Vec<Change>,
    pub(crate) heals: Vec<Link>,
    pub(crate) restarts: Vec<Restart>,
    pub(crate) requests: Vec<SigningRequest>,
    pub(crate) remaining: Vec<Finding>,
    pub(crate) notes: Vec<String>,
    pub(crate) unseen_nodes: Vec<String>,
    #[serde(skip)]
    pub(crate) writes: Vec<Write>,
    #[serde(skip)]
    pub(crate) after: Snapshot,
    #[serde(skip)]
    pub(crate) undoing: Undoing,
}

/// What a [`Plan`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Operation {
    /// [`repair`].
    Repair,
    /// [`renew`].
    Renew,
    /// [`issue_node`] or [`issue_cluster`].
    Issue,
    /// One step of a CA rotation.
    RotateCa,
    /// [`plan_rollback`](crate::plan_rollback).
    Rollback,
    /// [`Plan::import`].
    Import,
}

impl Operation {
    fn title(self) -> &'static str {
        match self {
            Operation::Repair => "repair",
            Operation::Renew => "renew",
            Operation::Issue => "issue",
            Operation::RotateCa => "rotate-ca",
            Operation::Rollback => "rollback",
            Operation::Import => "apply",
        }
    }
}

/// How a change stands to rollbacks. Journals store it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Undoing {
    /// The change that this one undoes.
    pub undoes: Option<String>,
    /// It dropped an old CA, which is not brought back.
    #[serde(default)]
    pub is_final: bool,
}

/// One file of a [`Plan`].
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Change {
    /// The node.
    pub node: String,
    /// The file, with symlinks resolved.
    pub path: String,
    /// Why it changes.
    pub reasons: Vec<String>,
    /// Old against new.
    pub differences: Vec<Fact>,
}

/// A component that must restart.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Restart {
    /// The node.
    pub node: String,
    /// The component.
    pub component: String,
    /// A shell command that does it on that node, if kubepki knows one.
    pub command: Option<String>,
}

/// A certificate request for a CA whose key is elsewhere.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct SigningRequest {
    /// A name for its file.
    pub file_name: String,
    /// The node that waits for it.
    pub node: String,
    /// The file that will hold the certificate.
    pub path: String,
    /// The CA that must sign it.
    pub authority: String,
    /// The request.
    pub pem: String,
}

/// One path, before and after.
#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub node: Arc<str>,
    pub path: Arc<str>,
    pub old: State,
    pub new: State,
}

#[derive(Clone, Debug)]
pub(crate) enum State {
    Absent,
    File(Arc<Content>, Stat),
    Symlink(String),
}

impl State {
    pub fn content(&self) -> Option<&Content> {
        if let State::File(content, _) = self { Some(content) } else { None }
    }
}

impl Plan {
    /// What it is for.
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// Its name in the [`history`](crate::history), such as `rotate-ca reissue`.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// The files that change.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// The links that fail now, and will not.
    pub fn heals(&self) -> &[Link] {
        &self.heals
    }

    /// What will not notice the change by itself, in the order in which to restart it.
    pub fn restarts(&self) -> &[Restart] {
        &self.restarts
    }

    /// Certificates for which no node given holds the CA's key.
    pub fn requests(&self) -> &[SigningRequest] {
        &self.requests
    }

    /// The errors that the cluster will have afterwards.
    pub fn remaining(&self) -> &[Finding] {
        &self.remaining
    }

    /// What else a person should know or do.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// etcd members that the given nodes name, and that were not given.
    pub fn unseen_nodes(&self) -> &[String] {
        &self.unseen_nodes
    }

    /// Whether no file changes.
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    /// The cluster as it will be: the plan, applied in memory.
    pub fn snapshot_after(&self) -> &Snapshot {
        &self.after
    }

    fn empty(operation: Operation) -> Plan {
        let (changes, heals, restarts, requests, remaining, notes, unseen_nodes, writes, after, undoing) =
            Default::default();
        Plan {
            operation,
            title: operation.title().into(),
            changes,
            heals,
            restarts,
            requests,
            remaining,
            notes,
            unseen_nodes,
            writes,
            after,
            undoing,
        }
    }

    fn unproven(before: &Snapshot, bench: Bench, operation: Operation) -> Plan {
        let mut plan = Plan {
            notes: bench.notes.into_iter().collect(),
            requests: bench.requests.into_values().collect(),
            ..Plan::empty(operation)
        };
        for ((index, real), reasons) in bench.reasons {
            let node = &bench.snapshot.nodes[index];
            let find = |snapshot: &'_ Snapshot| {
                snapshot
                    .nodes
                    .get(index)?
                    .present()
                    .find(|(_, file)| file.real == real)
                    .map(|(path, file)| (path.clone(), file.clone()))
            };
            let (old, new) = (find(before), find(&bench.snapshot));
            let [was, is] = [&old, &new].map(|found| {
                found.as_ref().map_or(State::Absent, |(_, file)| State::File(file.content.clone(), file.stat))
            });
            if was.content().map(Content::bytes) == is.content().map(Content::bytes) {
                continue;
            }
            plan.changes.push(Change {
                node: node.name.to_string(),
                path: node.shown(&real),
                reasons,
                differences: difference::difference(was.content(), is.content(), [before.nodes.get(index), Some(node)]),
            });
            plan.writes.push(Write { node: node.name.clone(), path: real.clone(), old: was, new: is });
            let is_new_link = |path: &Arc<str>| {
                file_name(path) != file_name(&real)
                    && before.nodes.get(index).is_none_or(|own| matches!(own.entry(path), Entry::Absent))
            };
            if let Some((path, _)) = new.filter(|(path, _)| is_new_link(path)) {
                plan.writes.push(Write {
                    node: node.name.clone(),
                    path,
                    old: State::Absent,
                    new: State::Symlink(real.to_string()),
                });
            }
        }
        Plan { after: bench.snapshot, ..plan }
    }

    /// Checks the result, and refuses it if anything that works would stop working.
    fn finish(
        before: &Snapshot,
        bench: Bench,
        operation: Operation,
        now: Time,
        trusted: Option<usize>,
    ) -> Result<Plan> {
        let mut plan = Plan::unproven(before, bench, operation);
        let (old, new) = (Cluster::derive(before), Cluster::derive(&plan.after));
        let options = CheckOptions::at(now);
        let (was, is) =
            (Analysis::new(&old, &options, trusted)?.report(), Analysis::new(&new, &options, trusted)?.report());
        if let Some(unread) = was.findings.iter().find(|finding| finding.detail == "by-kubepki") {
            return Err(Error::new(
                ErrorKind::Io,
                format!(
                    "{}: {}, so nothing is changed; for permissions, run as root or with --become",
                    unread.node, unread.message
                ),
            ));
        }
        if let Some(node) = before.nodes.iter().find(|node| node.facts.unreachable.is_some()) {
            let why = node.facts.unreachable.as_deref().unwrap_or_default();
            return Err(Error::refused(format!(
                "{} cannot be reached ({why}), so nothing is changed; leave it out with --limit to go on without it",
                node.name
            )));
        }
        let key = |link: &Link| {
            (link.kind, link.client.node.clone(), link.client.name.clone(), link.server.node.clone(), link.url.clone())
        };
        let earlier: HashMap<_, _> =
            was.links.iter().filter(|_| !plan.is_empty()).map(|link| (key(link), link.verdict)).collect();
        let errors: BTreeMap<usize, &Finding> = is
            .findings
            .iter()
            .filter(|finding| finding.severity == Severity::Error)
            .flat_map(|finding| finding.links.iter().map(move |link| (*link, finding)))
            .collect();
        for (index, link) in is.links.iter().enumerate().filter(|_| !earlier.is_empty()) {
            let name = || {
                format!("{} on {} to {} on {}", link.client.name, link.client.node, link.server.name, link.server.node)
            };
            match (earlier.get(&key(link)), link.verdict, errors.get(&index)) {
                (Some(Verdict::Ok | Verdict::Unknown), Verdict::Fails, Some(finding)) => {
                    return Err(Error::refused(format!(
                        "the plan is refused, since it would break {}: {}",
                        name(),
                        finding.message
                    )));
                }
                (Some(Verdict::Ok), Verdict::Fails, None) => plan.notes.push(format!(
                    "{} on {} will stop working, and the cluster does not depend on it",
                    link.client.name, link.client.node
                )),
                (Some(Verdict::Fails) | None, Verdict::Ok | Verdict::Unknown, _) if operation != Operation::Issue => {
                    plan.heals.push(link.clone())
                }
                _ => {}
            }
        }
        plan.notes.dedup();
        plan.notes.extend(lasting::notes(&old, &new, &plan.writes));
        plan.restarts = restarts::needed(&new, &plan.writes);
        let running: HashSet<_> = old
            .machines
            .iter()
            .flat_map(|machine| machine.programs.iter().map(|program| (&*machine.name, &*program.name)))
            .collect();
        plan.restarts.retain(|restart| running.contains(&(&*restart.node, &*restart.component)));
        plan.unseen_nodes = repair::unseen_members(&old).iter().map(|name| name.to_string()).collect();
        plan.remaining = is.into_errors();
        Ok(plan)
    }

    /// A plan whose files were decided elsewhere: by a journal, or by an export.
    pub(crate) fn of_writes(before: &Snapshot, operation: Operation, why: &str, writes: Vec<Write>) -> Plan {
        let (mut bench, mut output) = (Bench::new(before), bench::Output::default());
        let mut changes = Vec::new();
        let known: HashMap<_, _> = before.node_names().zip(0..).collect();
        for write in &writes {
            let node = known.get(&*write.node).copied().unwrap_or_else(|| bench.node(&write.node));
            let path = before
                .nodes
                .get(node)
                .and_then(|own| own.present().find(|(_, file)| file.real == write.path))
                .map_or(&write.path, |(path, _)| path);
            let part = if let State::File(content, _) = &write.new {
                bench::Part::Whole(content.clone())
            } else {
                bench::Part::Removed
            };
            if write.old.content().is_some() || write.new.content().is_some() {
                output.edits.push(bench::Edit::new(node, path, part, why));
                changes.push(Change {
                    node: write.node.to_string(),
                    path: write.path.to_string(),
                    reasons: vec![why.into()],
                    differences: difference::difference(
                        write.old.content(),
                        write.new.content(),
                        [before.nodes.get(node), None],
                    ),
                });
            }
        }
        bench.apply(output);
        Plan {
            changes,
            restarts: restarts::needed(&Cluster::derive(&bench.snapshot), &writes),
            writes,
            after: bench.snapshot,
            ..Plan::empty(operation)
        }
    }
}

fn node_named(snapshot: &Snapshot, name: &str) -> Result<usize> {
    let found = snapshot.node_names().position(|own| own == name);
    found.ok_or_else(|| {
        Error::usage(format!("there is no node {name:?} among {}", crate::text::some_of(snapshot.node_names())))
    })
}

fn host_named(text: &str) -> Result<Host> {
    let is_name = !text.is_empty()
        && text.len() <= 253
        && !text.starts_with(['.', '-'])
        && text.trim_start_matches("*.").chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    Some(Host::parse(text))
        .filter(|host| host.ip().is_some() || is_name)
        .ok_or_else(|| Error::usage(format!("{text:?} is not a host name or an address")))
}
