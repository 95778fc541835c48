//! Begins or resumes a rotation in memory, and proves its remaining steps. It makes no connection.

use super::options::RotateOptions;
use super::owner;
use super::report::RotationReport;
use crate::check::{Analysis, CheckOptions};
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::plan::rotate::{Rotation, require_fit};
use crate::plan::unseen::unseen_members;
use crate::plan::{NewCa, Plan};
use crate::snapshot::Snapshot;
use crate::text::{join, some_of};
use crate::time::Time;

/// The steps that are left, each proven in memory. Nothing is written, and no connection is made.
///
/// # Errors
/// If something else owns the CAs, the cluster has errors, a node is missing, or a step would break a link while only some nodes have restarted.
pub fn plan_rotation(snapshot: &Snapshot, options: &RotateOptions) -> Result<RotationReport> {
    let prepared = prepare(snapshot, options)?;
    let mut report = RotationReport {
        steps: prepared.steps,
        ..RotationReport::default()
    };
    let unseen = unseen_members(&Cluster::derive(snapshot));
    if !unseen.is_empty() {
        report.add_note(format!(
            "the settings name {}, which was not given; the rotation starts only if etcd lists no such member",
            some_of(unseen)
        ));
    }
    Ok(report)
}

pub(super) struct PreparedRotation {
    pub rotation: Rotation,
    /// An earlier run began it.
    pub is_resumed: bool,
    /// Those that are left, up to the pause that the options ask for.
    pub steps: Vec<Plan>,
}

pub(super) fn prepare(snapshot: &Snapshot, options: &RotateOptions) -> Result<PreparedRotation> {
    let cluster = Cluster::derive(snapshot);
    let under_way = Rotation::under_way(snapshot);
    let is_resumed = under_way.is_some();
    // Before the check for errors, whose advice to repair would be wrong for an owner's files.
    if !is_resumed {
        owner::require_none(&cluster, None)?;
    }
    let analysis = Analysis::new(&cluster, &CheckOptions::at(Time::now()), None)?;
    require_fit(&analysis)?;
    let mut supplied = Vec::new();
    for authority in &options.successors {
        supplied.push(authority.resolve(Time::now())?);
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
    let steps = plan_steps(snapshot, &rotation, options)?;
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
) -> Result<Vec<Plan>> {
    let mut plans: Vec<Plan> = Vec::new();
    let mut previous = None;
    loop {
        let files = plans.last().map_or(snapshot, Plan::snapshot_after);
        let step = match rotation.next_step(&Cluster::derive(files)) {
            Some(step) if !options.pauses_before(step) => step,
            _ => return Ok(plans),
        };
        let plan = rotation.plan(files, Some(step), Time::now())?;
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
