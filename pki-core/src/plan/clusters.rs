//! Nodes that are not one cluster are planned for apart, so that no cluster's files reach another.

use super::data::{Operation, Plan};
use super::objects;
use crate::check::{self, require_material, several};
use crate::cluster::{Cluster, Membership};
use crate::error::{Error, ErrorKind, Result};
use crate::snapshot::Snapshot;
use crate::text::join;

/// `single_job` names what is asked for, if that makes sense in one cluster only.
///
/// The objects come last, and are planned for as the nodes will then be.
pub(super) fn plan_each(
    snapshot: &Snapshot,
    operation: Operation,
    single_job: Option<&str>,
    plan: impl Fn(&Cluster) -> Result<Plan>,
) -> Result<Plan> {
    let Some(source) = &snapshot.objects else {
        return plan_nodes(snapshot, operation, single_job, &plan);
    };
    let mut whole = Plan {
        after: snapshot.clone(),
        ..Plan::empty(operation)
    };
    if !snapshot.nodes.is_empty() {
        whole = plan_nodes(snapshot, operation, single_job, &plan)?;
        if let Some(why) = &source.facts.unreachable {
            whole.notes.push(format!(
                "{} could not be read ({why}); run this again once the API serves",
                source.name
            ));
            return Ok(whole);
        }
    }
    let of_objects = check::objects::beside(&Cluster::derive(&whole.after)).unwrap_or_default();
    match plan(&Cluster::derive(&of_objects)) {
        Ok(part) => objects::add_to(&mut whole, part),
        Err(error) if error.kind() == ErrorKind::NothingFound && !snapshot.nodes.is_empty() => {}
        Err(error) => return Err(error),
    }
    Ok(whole)
}

fn plan_nodes(
    snapshot: &Snapshot,
    operation: Operation,
    single_job: Option<&str>,
    plan: &impl Fn(&Cluster) -> Result<Plan>,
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
        let mut part = plan(&Cluster::derive(&snapshot.only(nodes)))?;
        for (index, node) in nodes.iter().zip(part.after.nodes.drain(..)) {
            whole.after.nodes[*index] = node;
        }
        whole.absorb(part);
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
