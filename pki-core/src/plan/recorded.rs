//! Plans whose files were decided elsewhere: by a journal, or by an export.

use std::collections::HashMap;

use super::data::{Change, Operation, Plan};
use super::difference::difference;
use super::edit::{Action, Edit, Proposal};
use super::guard::{Guard, Review};
use super::process_table::ProcessTable;
use super::working_copy::WorkingCopy;
use super::write::{FileState, Write};
use crate::check::{Analysis, CheckOptions};
use crate::cluster::Cluster;
use crate::model::Location;
use crate::snapshot::{Node, Snapshot};
use crate::time::Time;
use crate::x509::Issuers;

impl Plan {
    pub(crate) fn of_writes(
        before: &Snapshot,
        operation: Operation,
        why: &str,
        writes: Vec<Write>,
    ) -> Plan {
        let mut working_copy = WorkingCopy::new(before);
        let mut edits = Vec::new();
        let mut changes = Vec::new();
        let mut issuers_by_node = HashMap::new();
        for (write, edit) in as_edits(&mut working_copy, &writes, why) {
            let node = before.nodes.get(edit.location.node);
            let issuers = issuers_by_node
                .entry(edit.location.node)
                .or_insert_with(|| Issuers::among(node.into_iter().flat_map(Node::certificates)));
            changes.push(Change {
                node: write.node.to_string(),
                path: write.path.to_string(),
                object: None,
                reasons: vec![why.into()],
                differences: difference(write.old.content(), write.new.content(), issuers),
            });
            edits.push(edit);
        }
        working_copy.apply(Review::of_recorded(edits));
        let waves = ProcessTable::new(&Cluster::derive(&working_copy.snapshot), &writes).waves();
        let mut plan = Plan {
            changes,
            writes,
            after: working_copy.snapshot,
            ..Plan::empty(operation)
        };
        plan.set_waves(waves);
        plan
    }

    /// An export does not say which of its files belong together, so the guard takes all or none.
    pub(crate) fn of_export(before: &Snapshot, why: &str, writes: Vec<Write>, now: Time) -> Plan {
        let mut working_copy = WorkingCopy::new(before);
        let edits = as_edits(&mut working_copy, &writes, why).into_iter();
        let mut proposal = Proposal::default();
        proposal.add_together(edits.map(|(_, edit)| edit).collect());
        let cluster = Cluster::derive(&working_copy.snapshot);
        let analysis = Analysis::of_any(&cluster, &CheckOptions::at(now), None);
        let refused = Guard::new(&analysis).review(proposal).refused;
        if refused.is_empty() {
            Plan::of_writes(before, Operation::Import, why, writes)
        } else {
            Plan {
                refused,
                after: before.clone(),
                ..Plan::empty(Operation::Import)
            }
        }
    }
}

/// Symlinks are left out: a working copy knows files by what they lead to.
fn as_edits<'w>(
    working_copy: &mut WorkingCopy,
    writes: &'w [Write],
    why: &str,
) -> Vec<(&'w Write, Edit)> {
    let mut index_of_node = HashMap::new();
    for (index, node) in working_copy.snapshot.nodes.iter().enumerate() {
        index_of_node.insert(node.name.clone(), index);
    }
    let mut edits = Vec::new();
    for write in writes {
        let action = match (&write.old, &write.new) {
            (_, FileState::File(content, _)) => Action::SetFile(content.clone()),
            (FileState::File(..), _) => Action::Remove,
            _ => continue,
        };
        let node = match index_of_node.get(&write.node) {
            Some(index) => *index,
            None => working_copy.node(&write.node),
        };
        let path = match working_copy.snapshot.nodes[node].by_real_path(&write.path) {
            Some((name, _)) => name,
            None => &write.path,
        };
        edits.push((
            write,
            Edit::new(Location::file(node, path.clone()), action, why),
        ));
    }
    edits
}
