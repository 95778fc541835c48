//! Plans a rotation's steps: one at a time for a cluster that runs, or all at once for one that is down.

use std::collections::HashMap;

use super::records;
use super::rotation::{Rotation, RotationStep};
use crate::check::{Analysis, CheckOptions, Verdict, judge};
use crate::cluster::{Cluster, ClusterLink, Importance};
use crate::error::{Error, Result};
use crate::model::Realm;
use crate::plan::data::{Operation, Plan};
use crate::plan::edit::Proposal;
use crate::plan::guard::{Guard, Review};
use crate::plan::proof;
use crate::plan::unseen::{require_configured_members, require_servers};
use crate::plan::working_copy::WorkingCopy;
use crate::snapshot::Snapshot;
use crate::time::Time;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pace {
    /// Programs restart between the steps, so each step must leave files that they can load.
    Gradual,
    AtOnce,
}

impl Rotation {
    /// The plan for one step, or with `None`, for clearing the records away.
    pub fn plan(&self, snapshot: &Snapshot, step: Option<RotationStep>, now: Time) -> Result<Plan> {
        let cluster = Cluster::derive(snapshot);
        let options = CheckOptions {
            policy: self.policy,
            ..CheckOptions::at(now)
        };
        let before = Analysis::new(&cluster, &options, None)?;
        let mut copy = WorkingCopy::new(snapshot);
        copy.apply(self.review(&before, step, Pace::Gradual)?);
        let mut plan = copy.with_analysis(&before, |after| {
            let plan = proof::compare(Operation::RotateCa, &before, after, &copy.remarks)?;
            require_compatible(&cluster, after.cluster(), now)?;
            Ok(plan)
        })?;
        plan.after = copy.snapshot;
        plan.title = format!("{} {}", plan.title, step_name(step));
        plan.rollback.is_final = matches!(step, None | Some(RotationStep::DropOld));
        Ok(plan)
    }

    /// A step is made whole or not at all: a file that it skipped would break at the next.
    fn review(
        &self,
        analysis: &Analysis,
        step: Option<RotationStep>,
        pace: Pace,
    ) -> Result<Review> {
        let review = Guard::new(analysis).review(self.propose(analysis, step, pace)?);
        let Some(refused) = review.refused.first() else {
            return Ok(review);
        };
        let place = match &refused.path {
            Some(path) => format!("{}:{path}", refused.node),
            None => refused.node.clone(),
        };
        Err(Error::refused(format!(
            "the CA cannot be replaced: {place}: {}; {}",
            refused.reason, refused.fix
        )))
    }

    fn propose(
        &self,
        analysis: &Analysis,
        step: Option<RotationStep>,
        pace: Pace,
    ) -> Result<Proposal> {
        let cluster = analysis.cluster();
        let why = &format!("CA rotation, step {}", step_name(step));
        let mut proposal = Proposal::default();
        let Some(step) = step else {
            records::remove(cluster.snapshot, why, &mut proposal);
            return Ok(proposal);
        };
        self.change_pools(cluster, step, why, &mut proposal);
        self.change_token_keys(cluster, step, why, &mut proposal);
        if pace == Pace::Gradual {
            self.change_signers(cluster, step, why, &mut proposal)?;
        }
        match step {
            RotationStep::TrustBoth if pace == Pace::Gradual => {
                self.write_records(cluster, why, &mut proposal)
            }
            RotationStep::Reissue => self.reissue(&analysis.context, why, &mut proposal)?,
            RotationStep::DropOld => self.remove_old_keys(cluster, why, &mut proposal),
            RotationStep::TrustBoth => {}
        }
        Ok(proposal)
    }
}

fn step_name(step: Option<RotationStep>) -> String {
    match step {
        Some(step) => step.to_string(),
        None => "finish".into(),
    }
}

/// During a rolling restart, either end of a link may still run on the old files.
fn require_compatible(before: &Cluster, after: &Cluster, now: Time) -> Result<()> {
    let works = |link: &ClusterLink| judge(after, link, now, now).verdict() != Verdict::Fails;
    let later: HashMap<_, _> = after.links.iter().map(|link| (link.id(), link)).collect();
    for old in before
        .links
        .iter()
        .filter(|link| link.importance != Importance::Optional)
    {
        let Some(&new) = later.get(&old.id()) else {
            continue;
        };
        let old_client = ClusterLink {
            client: old.client.clone(),
            ..new.clone()
        };
        let old_server = ClusterLink {
            client: new.client.clone(),
            ..old.clone()
        };
        if works(old) && !(works(&old_client) && works(&old_server)) {
            return Err(Error::refused(format!(
                "{} on {} would fail ({}) while only some nodes have restarted",
                old.client.name(),
                after.machines[old.client.node].name,
                old.kind
            )));
        }
    }
    Ok(())
}

/// All three steps at once, for a cluster that is down anyway.
pub(in crate::plan) fn rebuild(
    before: &Analysis,
    copy: &mut WorkingCopy,
    realms: &[Realm],
) -> Result<()> {
    require_servers(before.cluster(), "a new CA")?;
    require_configured_members(before.cluster(), "a new CA")?;
    let rotation = Rotation::begin(&before.context, realms, &[], false)?;
    for step in [
        RotationStep::TrustBoth,
        RotationStep::Reissue,
        RotationStep::DropOld,
    ] {
        let review = copy.with_analysis(before, |analysis| {
            rotation.review(analysis, Some(step), Pace::AtOnce)
        })?;
        copy.apply(review);
    }
    copy.remarks.notes.insert(
        "downtime: old and new cannot talk to each other, so the cluster is down until everything listed has \
         restarted, and every kubeconfig and pod outside these nodes needs the new CA; on a working cluster, \
         `kubepki rotate-ca` avoids that"
            .into(),
    );
    Ok(())
}

/// Fails unless the cluster can take a rotation.
pub(super) fn require_fit(analysis: &Analysis) -> Result<()> {
    let cluster = analysis.cluster();
    crate::plan::clusters::require_one(cluster, "a rotation")?;
    require_servers(cluster, "a rotation")?;
    match analysis.errors().next() {
        Some(first) => Err(Error::refused(format!(
            "the cluster has errors, such as {} on {}: repair it first",
            first.rule(),
            cluster.machines[first.node()].name
        ))),
        None => Ok(()),
    }
}
