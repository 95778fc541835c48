//! Turns a bench into a plan, once its result has been checked in memory.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::bench::Bench;
use super::restarts::Roster;
use super::schedule::Need;
use super::unseen::unseen_members;
use super::{Change, Operation, Plan, State, Write, difference, lasting};
use crate::check::Analysis;
use crate::cluster::{Cluster, LinkId};
use crate::config::path::file_name;
use crate::error::{Error, ErrorKind, Result};
use crate::snapshot::{Content, Entry, File};
use crate::{CheckOptions, Report, Rule, Severity, Snapshot, Verdict};

pub(super) struct Proof {
    pub operation: Operation,
    pub options: CheckOptions,
    /// The node whose word settles a tie.
    pub trusted: Option<usize>,
}

impl Proof {
    /// Refuses the whole plan if its result has an error that the cluster does not have now.
    pub fn finish(&self, before: &Snapshot, bench: Bench) -> Result<Plan> {
        let mut plan = Plan::unproven(before, bench, self.operation);
        let after = std::mem::take(&mut plan.after);
        let (old, new) = (Cluster::derive(before), Cluster::derive(&after));
        let was = Analysis::new(&old, &self.options, self.trusted)?;
        require_read(&was)?;
        if plan.is_empty() {
            plan.remaining = was.report().into_errors();
        } else {
            let is = Analysis::new(&new, &self.options, self.trusted)?;
            let earlier =
                old.links.iter().zip(&was.outcomes).map(|(link, outcome)| (link.id(), outcome.verdict())).collect();
            require_no_new_error(&was, &earlier, &is)?;
            let report = is.report();
            self.compare_links(&earlier, &new, &report, &mut plan);
            plan.notes.extend(lasting::notes(&old, &new, &plan.writes));
            plan.remaining = report.into_errors();
        }
        let mut roster = Roster::new(&new, &plan.writes);
        // A new node's programs have not been started yet.
        for (process, program) in roster.state.processes.iter_mut().zip(&roster.programs) {
            if old
                .machines
                .get(process.node)
                .is_none_or(|machine| machine.programs.iter().all(|own| own.name != program.name))
            {
                process.need = Need::Nothing;
            }
        }
        plan.set_waves(roster.waves());
        plan.unseen_nodes = unseen_members(&old).iter().map(|name| name.to_string()).collect();
        Ok(Plan { after, ..plan })
    }

    fn compare_links(&self, earlier: &HashMap<LinkId, Verdict>, after: &Cluster, report: &Report, plan: &mut Plan) {
        let mut stopping = BTreeSet::new();
        let listed = after.links.iter().filter(|link| link.weight.is_listed());
        for (link, shown) in listed.zip(&report.links) {
            match (earlier.get(&link.id()), shown.verdict) {
                (Some(Verdict::Ok), Verdict::Fails) => {
                    stopping.insert((&shown.client.name, &shown.client.node));
                }
                (Some(Verdict::Fails) | None, Verdict::Ok | Verdict::Unknown) if self.operation != Operation::Issue => {
                    plan.heals.push(shown.clone());
                }
                _ => {}
            }
        }
        for (name, node) in stopping {
            plan.notes.push(format!("{name} on {node} will stop working, and the cluster does not depend on it"));
        }
    }
}

fn require_read(analysis: &Analysis) -> Result<()> {
    let nodes = &analysis.blame.cluster.snapshot.nodes;
    if let Some(unread) = analysis.drafts.iter().find(|draft| draft.detail == "by-kubepki") {
        let message = format!(
            "{}: {}, so nothing is changed; for permissions, run as root or with --become",
            nodes[unread.node].name, unread.message
        );
        return Err(Error::new(ErrorKind::Io, message));
    }
    for node in nodes {
        if let Some(why) = &node.facts.unreachable {
            return Err(Error::refused(format!(
                "{} cannot be reached ({why}), so nothing is changed; leave it out with --limit to go on without it",
                node.name
            )));
        }
    }
    Ok(())
}

fn require_no_new_error(was: &Analysis, earlier: &HashMap<LinkId, Verdict>, is: &Analysis) -> Result<()> {
    let (old, new) = (was.blame.cluster, is.blame.cluster);
    let at_fault: HashSet<_> = was.errors().map(|draft| (draft.node, &draft.real)).collect();
    // A mended kubeconfig shows the faults of the files that it names, which were there before.
    let in_use: HashSet<_> = old.files().map(|file| (file.node, &file.real)).collect();
    for draft in is.errors().filter(|draft| draft.rule != Rule::ClockSkew) {
        let place = new.locate(draft.node, &draft.path);
        for (link, outcome) in draft.links.iter().map(|index| (&new.links[*index], &is.outcomes[*index])) {
            let worked = matches!(earlier.get(&link.id()), Some(Verdict::Ok | Verdict::Unknown));
            if worked && outcome.verdict() == Verdict::Fails && link.weight.severity() == Severity::Error {
                let client = format!("{} on {}", link.client.name, new.machines[link.client.node].name);
                return Err(Error::refused(format!(
                    "the plan is refused, since it would break {client} ({}): {place}: {}",
                    link.kind, draft.message
                )));
            }
        }
        let file = (draft.node, &draft.real);
        if draft.links.is_empty() && in_use.contains(&file) && !at_fault.contains(&file) {
            return Err(Error::refused(format!(
                "the plan is refused, since it would add an error at {place}: {}",
                draft.message
            )));
        }
    }
    Ok(())
}

impl Plan {
    /// The differences between `before` and the bench.
    pub(super) fn unproven(before: &Snapshot, bench: Bench, operation: Operation) -> Plan {
        let mut plan = Plan {
            notes: bench.notes.into_iter().collect(),
            requests: bench.requests.into_values().collect(),
            refused: bench.refused.into_iter().collect(),
            ..Plan::empty(operation)
        };
        plan.refused.sort_by(|a, b| a.reason.cmp(&b.reason));
        for ((index, real), reasons) in bench.reasons {
            let node = &bench.snapshot.nodes[index];
            let (old, new) = (find(before, index, &real), find(&bench.snapshot, index, &real));
            let [was, is] = [old, new]
                .map(|found| found.map_or(State::Absent, |(_, file)| State::File(file.content.clone(), file.stat)));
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
            if let Some((path, _)) = new
                && file_name(path) != file_name(&real)
                && before.nodes.get(index).is_none_or(|own| matches!(own.entry(path), Entry::Absent))
            {
                let symlink = State::Symlink(real.to_string());
                plan.writes.push(Write {
                    node: node.name.clone(),
                    path: path.clone(),
                    old: State::Absent,
                    new: symlink,
                });
            }
        }
        Plan { after: bench.snapshot, ..plan }
    }
}

fn find<'s>(snapshot: &'s Snapshot, node: usize, real: &str) -> Option<(&'s Arc<str>, &'s File)> {
    snapshot.nodes.get(node)?.present().find(|(_, file)| *file.real == *real)
}
