//! Repair, renewal, issuing and the steps of a rotation, as values. Nothing here writes.

mod authority;
mod bench;
mod certify;
pub(crate) mod describe;
pub(crate) mod fresh;
mod issue;
mod profile;
mod renew;
mod repair;
#[cfg_attr(not(feature = "live"), expect(dead_code, reason = "only a live rotation takes the steps one by one"))]
pub(crate) mod rotate;
mod sign;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use issue::{IssueOptions, NodeRole, issue_cluster, issue_node, issue_user};
pub use renew::{RenewOptions, renew};
pub use repair::{RepairOptions, repair};
pub use rotate::Realm;
use serde::Serialize;
pub use sign::{Signed, sign_request};

use self::bench::Bench;
use crate::check::Analysis;
use crate::cluster::Cluster;
use crate::config::path::file_name;
use crate::error::{Error, ErrorKind, Result};
use crate::snapshot::{Content, Entry, Stat};
use crate::x509::Host;
use crate::{CheckOptions, Fact, Finding, Link, Severity, Snapshot, Time, Verdict};

/// A change to a cluster's files, proven in memory. Its JSON holds no secret.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Plan {
    /// The command that it belongs to, as the history shows it.
    pub title: String,
    /// The files that change.
    pub changes: Vec<Change>,
    /// The links that fail now, and will not.
    pub heals: Vec<Link>,
    /// What will not notice the change by itself, in the order in which to restart it.
    pub restarts: Vec<Restart>,
    /// Certificates for which no node given holds the CA's key.
    pub requests: Vec<Request>,
    /// The errors that will remain.
    pub remaining: Vec<Finding>,
    /// What else a person should know or do.
    pub notes: Vec<String>,
    /// etcd members that the given nodes name, and that were not given.
    pub unseen_nodes: Vec<String>,
    #[serde(skip)]
    pub(crate) writes: Vec<Write>,
    #[serde(skip)]
    pub(crate) after: Snapshot,
    /// The change that this one undoes.
    #[serde(skip)]
    pub(crate) undoes: Option<String>,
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
pub struct Request {
    /// A name for its file.
    pub file_name: String,
    /// The node and file that wait for it.
    pub certificate: String,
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
    /// Whether no file changes.
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    /// The cluster as it will be: the plan, applied in memory.
    pub fn result(&self) -> &Snapshot {
        &self.after
    }

    fn unproven(before: &Snapshot, bench: Bench, title: &str) -> Plan {
        let mut plan = Plan {
            title: title.into(),
            notes: bench.notes.into_iter().collect(),
            requests: bench.requests.into_values().collect(),
            ..Plan::default()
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
                differences: describe::difference(was.content(), is.content()),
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
    fn finish(before: &Snapshot, bench: Bench, title: &str, now: Time, trusted: Option<usize>) -> Result<Plan> {
        let mut plan = Plan::unproven(before, bench, title);
        let (old, new) = (Cluster::derive(before), Cluster::derive(&plan.after));
        let options = CheckOptions::at(now);
        let (was, is) =
            (Analysis::new(&old, &options, trusted)?.report(), Analysis::new(&new, &options, trusted)?.report());
        if let Some(unread) = was.findings.iter().find(|finding| finding.detail == "by-kubepki") {
            return Err(Error::new(
                ErrorKind::Io,
                format!("{}: {}; run as root, or with --become", unread.node, unread.message),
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
                (Some(Verdict::Fails) | None, Verdict::Ok | Verdict::Unknown, _) if title != "issue" => {
                    plan.heals.push(link.clone())
                }
                _ => {}
            }
        }
        plan.notes.dedup();
        plan.notes.extend(describe::lasting(&old, &new, &plan.writes));
        plan.restarts = describe::restarts(&new, &plan.writes);
        plan.restarts.retain(|restart| {
            old.machines.iter().any(|machine| {
                *machine.name == restart.node
                    && machine.programs.iter().any(|program| *program.name == restart.component)
            })
        });
        plan.unseen_nodes = repair::unseen_members(&old).iter().map(|name| name.to_string()).collect();
        plan.remaining = is
            .findings
            .into_iter()
            .filter(|finding| finding.severity == Severity::Error)
            .map(|finding| Finding { links: Vec::new(), ..finding })
            .collect();
        Ok(plan)
    }

    /// A plan whose files were decided elsewhere: by a journal, or by an export.
    pub(crate) fn of_writes(before: &Snapshot, title: &str, why: &str, writes: Vec<Write>) -> Plan {
        let (mut bench, mut output) = (Bench::new(before), bench::Output::default());
        let mut changes = Vec::new();
        for write in &writes {
            let node = bench.node(&write.node);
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
                    differences: describe::difference(write.old.content(), write.new.content()),
                });
            }
        }
        bench.apply(output);
        Plan {
            title: title.into(),
            changes,
            restarts: describe::restarts(&Cluster::derive(&bench.snapshot), &writes),
            writes,
            after: bench.snapshot,
            ..Plan::default()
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
