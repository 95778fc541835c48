//! Nodes that are not one cluster are planned for apart, so that no cluster's files reach another.

use super::data::{Operation, Plan};
use crate::check::{require_material, several};
use crate::cluster::{Cluster, Membership};
use crate::error::{Error, Result};
use crate::snapshot::Snapshot;
use crate::text::join;

/// `single_job` names what is asked for, if that makes sense in one cluster only.
pub(super) fn plan_each(
    snapshot: &Snapshot,
    operation: Operation,
    single_job: Option<&str>,
    plan: impl Fn(&Cluster) -> Result<Plan>,
) -> Result<Plan> {
    let all = Cluster::derive(snapshot);
    if let Some(job) = single_job {
        require_one(&all, job)?;
    }
    require_material(&all)?;
    let membership = Membership::of(&all);
    if membership.is_one() {
        return plan(&all);
    }
    let mut whole = Plan {
        after: snapshot.clone(),
        notes: vec![describe(snapshot, &membership)],
        ..Plan::empty(operation)
    };
    for nodes in &membership.clusters {
        let part = plan(&Cluster::derive(&snapshot.only(nodes)))?;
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
pub(super) fn require_one(cluster: &Cluster, job: &str) -> Result<()> {
    let membership = Membership::of(cluster);
    if membership.is_one() {
        return Ok(());
    }
    Err(Error::refused(format!(
        "{job} needs the nodes of one cluster, each given once, but {}",
        describe(cluster.snapshot, &membership)
    )))
}

fn describe(snapshot: &Snapshot, membership: &Membership) -> String {
    let warning = several::warning(snapshot, membership);
    let facts = warning
        .evidence
        .iter()
        .map(|fact| format!("{}: {}", fact.label, fact.value));
    format!("{} ({})", warning.message, join(facts, "; "))
}
