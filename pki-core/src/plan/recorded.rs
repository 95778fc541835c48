//! Plans whose files were decided elsewhere: by a journal, or by an export.

use std::collections::HashMap;

use super::bench::Bench;
use super::edit::{Action, Edit, Proposal};
use super::guard::{Guard, Review};
use super::restarts::Roster;
use super::{Change, Operation, Plan, State, Write, difference};
use crate::check::Analysis;
use crate::cluster::{Cluster, Location};
use crate::{CheckOptions, Snapshot, Time};

impl Plan {
    pub(crate) fn of_writes(before: &Snapshot, operation: Operation, why: &str, writes: Vec<Write>) -> Plan {
        let mut bench = Bench::new(before);
        let (mut edits, mut changes) = (Vec::new(), Vec::new());
        for (write, edit) in as_edits(&mut bench, &writes, why) {
            let node = before.nodes.get(edit.location.node);
            changes.push(Change {
                node: write.node.to_string(),
                path: write.path.to_string(),
                reasons: vec![why.into()],
                differences: difference::difference(write.old.content(), write.new.content(), [node, None]),
            });
            edits.push(edit);
        }
        bench.apply(Review::of_recorded(edits));
        let waves = Roster::new(&Cluster::derive(&bench.snapshot), &writes).waves();
        let mut plan = Plan { changes, writes, after: bench.snapshot, ..Plan::empty(operation) };
        plan.set_waves(waves);
        plan
    }

    /// An export does not say which of its files belong together, so the guard takes all or none.
    pub(crate) fn of_export(before: &Snapshot, why: &str, writes: Vec<Write>, now: Time) -> Plan {
        let (mut bench, mut proposal) = (Bench::new(before), Proposal::default());
        proposal.add_together(as_edits(&mut bench, &writes, why).into_iter().map(|(_, edit)| edit).collect());
        let cluster = Cluster::derive(&bench.snapshot);
        let analysis = Analysis::of_any(&cluster, &CheckOptions::at(now), None);
        let refused = Guard::new(&analysis).review(proposal).refused;
        if refused.is_empty() {
            Plan::of_writes(before, Operation::Import, why, writes)
        } else {
            Plan { refused, after: before.clone(), ..Plan::empty(Operation::Import) }
        }
    }
}

/// Symlinks are left out: the bench knows files by what they lead to.
fn as_edits<'w>(bench: &mut Bench, writes: &'w [Write], why: &str) -> Vec<(&'w Write, Edit)> {
    let known: HashMap<String, usize> = bench.snapshot.node_names().map(String::from).zip(0..).collect();
    let mut edits = Vec::new();
    for write in writes.iter().filter(|write| write.old.content().is_some() || write.new.content().is_some()) {
        let node = known.get(&*write.node).copied().unwrap_or_else(|| bench.node(&write.node));
        let named = bench.snapshot.nodes[node].present().find(|(_, file)| file.real == write.path);
        let location = Location::file(node, named.map_or(&write.path, |(path, _)| path));
        let action = match &write.new {
            State::File(content, _) => Action::SetFile(content.clone()),
            State::Absent | State::Symlink(_) => Action::Remove,
        };
        edits.push((write, Edit::new(location, action, why)));
    }
    edits
}
