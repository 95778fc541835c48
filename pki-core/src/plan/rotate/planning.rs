//! Begins or resumes a rotation in memory, and proves its remaining steps.

use super::options::RotateOptions;
use super::rotation::Rotation;
use super::steps::require_fit;
use crate::check::{Analysis, CheckOptions};
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::plan::data::Plan;
use crate::plan::supplied::NewCa;
use crate::snapshot::Snapshot;
use crate::text::join;
use crate::time::Time;

/// Plans the steps of a CA rotation that are left, each on the files that the one before leaves. Unless the options
/// ask for a pause, the last plan clears the rotation's records off the nodes.
///
/// Apply one plan, finish its [restarts](Plan::waves), and only then apply the next. These plans change only the
/// nodes' files. Pods, the cluster's objects and other holders of a CA are yours to see to, as `live::rotate` does.
///
/// # Errors
/// If something else owns the CAs, the cluster has errors, a node is missing, or a step would break a link while only
/// some nodes have restarted.
pub fn rotate_ca(snapshot: &Snapshot, options: &RotateOptions, now: Time) -> Result<Vec<Plan>> {
    let prepared = prepare(snapshot, options, now)?;
    let mut plans = prepared.steps;
    let files = plans.last().map_or(snapshot, Plan::snapshot_after);
    if prepared
        .rotation
        .next_step(&Cluster::derive(files))
        .is_none()
    {
        plans.push(prepared.rotation.plan(files, None, now)?);
    }
    Ok(plans)
}

pub(crate) struct PreparedRotation {
    pub rotation: Rotation,
    /// An earlier run began it.
    #[cfg_attr(
        not(feature = "live"),
        expect(dead_code, reason = "only a live rotation has restarts to finish")
    )]
    pub is_resumed: bool,
    /// Those that are left, up to the pause that the options ask for.
    pub steps: Vec<Plan>,
}

pub(crate) fn prepare(
    snapshot: &Snapshot,
    options: &RotateOptions,
    now: Time,
) -> Result<PreparedRotation> {
    let cluster = Cluster::derive(snapshot);
    let under_way = Rotation::under_way(snapshot);
    let is_resumed = under_way.is_some();
    // Before the check for errors, whose advice to repair would be wrong for an owner's files.
    if !is_resumed && let Some((manager, evidence)) = cluster.manager() {
        return Err(manager.refusal(&evidence));
    }
    let analysis = Analysis::new(&cluster, &CheckOptions::at(now), None)?;
    require_fit(&analysis)?;
    let mut supplied = Vec::new();
    for authority in &options.successors {
        supplied.push(authority.resolve(now)?);
    }
    let mut rotation = match under_way {
        Some(rotation) if asks_for_more(options, &supplied, &rotation) => {
            return Err(Error::refused(
                "a rotation with other choices is under way; finish it without these, then start another",
            ));
        }
        Some(rotation) => rotation,
        None => Rotation {
            is_compromised: options.compromised,
            ..Rotation::begin(
                &analysis.context,
                &options.realms,
                &options.successors,
                options.replaces_token_key(),
            )?
        },
    };
    rotation.policy = options.policy;
    // The records hold no signer.
    for change in &mut rotation.cas {
        if let Some(ca) = supplied.iter().find(|ca| ca.cert == change.new.cert) {
            change.new.signer.clone_from(&ca.signer);
        }
    }
    let steps = plan_steps(snapshot, &rotation, options, now)?;
    Ok(PreparedRotation {
        rotation,
        is_resumed,
        steps,
    })
}

/// Whether the options ask for something that the rotation under way does not do.
fn asks_for_more(options: &RotateOptions, supplied: &[NewCa], rotation: &Rotation) -> bool {
    let has_other_successor = supplied.iter().any(|successor| {
        rotation
            .cas
            .iter()
            .all(|change| change.new.cert != successor.cert)
    });
    has_other_successor
        || (options.replaces_token_key() && rotation.token.is_none())
        || (options.compromised && !rotation.is_compromised)
}

/// Each step is planned on the files that the one before leaves.
fn plan_steps(
    snapshot: &Snapshot,
    rotation: &Rotation,
    options: &RotateOptions,
    now: Time,
) -> Result<Vec<Plan>> {
    let mut plans: Vec<Plan> = Vec::new();
    let mut previous = None;
    loop {
        let files = plans.last().map_or(snapshot, Plan::snapshot_after);
        let step = match rotation.next_step(&Cluster::derive(files)) {
            Some(step) if !options.pauses_before(step) => step,
            _ => return Ok(plans),
        };
        let plan = rotation.plan(files, Some(step), now)?;
        if previous.is_some_and(|previous| step <= previous) {
            return Err(Error::refused(format!(
                "the step {step} cannot be completed: {}",
                join(&plan.notes, "; ")
            )));
        }
        previous = Some(step);
        plans.push(plan);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resumed_rotation_may_be_asked_for_less_and_not_for_more() {
        let rotation = Rotation::default();
        let mut options = RotateOptions::default();
        options.realms.clear();
        assert!(!asks_for_more(&options, &[], &rotation));
        options.service_account = true;
        assert!(asks_for_more(&options, &[], &rotation));
    }
}
