//! Nodes that are not one cluster are planned for apart, so that no cluster's files reach another.

use super::{Operation, Plan};
use crate::Snapshot;
use crate::check::{require_material, several};
use crate::cluster::{Cluster, Membership};
use crate::error::{Error, Result};
use crate::text::join;

pub(super) fn plan_each(
    snapshot: &Snapshot,
    operation: Operation,
    plan: impl Fn(&Snapshot) -> Result<Plan>,
) -> Result<Plan> {
    let all = Cluster::derive(snapshot);
    require_material(&all)?;
    let membership = Membership::of(&all);
    drop(all);
    if membership.is_one() {
        return plan(snapshot);
    }
    let mut whole =
        Plan { after: snapshot.clone(), notes: vec![describe(snapshot, &membership)], ..Plan::empty(operation) };
    for nodes in &membership.clusters {
        let part = plan(&snapshot.only(nodes))?;
        for (index, node) in nodes.iter().zip(part.after.nodes) {
            whole.after.nodes[*index] = node;
        }
        whole.changes.extend(part.changes);
        whole.heals.extend(part.heals);
        whole.restarts.extend(part.restarts);
        whole.waves.extend(part.waves);
        whole.requests.extend(part.requests);
        whole.refused.extend(part.refused);
        whole.remaining.extend(part.remaining);
        whole.notes.extend(part.notes);
        whole.unseen_nodes.extend(part.unseen_nodes);
        whole.writes.extend(part.writes);
    }
    Ok(whole)
}

/// For a job that makes sense in one cluster only.
pub(crate) fn require_one(snapshot: &Snapshot, job: &str) -> Result<()> {
    let membership = Membership::of(&Cluster::derive(snapshot));
    if membership.is_one() {
        return Ok(());
    }
    Err(Error::refused(format!(
        "{job} needs the nodes of one cluster, each given once, but {}",
        describe(snapshot, &membership)
    )))
}

fn describe(snapshot: &Snapshot, membership: &Membership) -> String {
    let warning = several::warning(snapshot, membership);
    let facts = warning.evidence.iter().map(|fact| format!("{}: {}", fact.label, fact.value));
    format!("{} ({})", warning.message, join(facts, "; "))
}
