//! Renewal that a timer starts on every node: one node at a time, and only on a healthy cluster.

mod health;
mod lock;

use std::time::Duration;

use serde::Serialize;

use self::lock::ClusterLock;
use super::dial::connector::Connector;
use super::health::roll_call::RollCall;
use super::options::LiveOptions;
use super::restart::apply::apply_and_restart;
use super::restart::wait::wait_until;
use crate::apply::recover;
use crate::check::{Analysis, CheckOptions, Rule};
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::model::Severity;
use crate::plan::restart_options::RestartOptions;
use crate::plan::{Plan, RenewOptions, renew};
use crate::snapshot::Snapshot;
use crate::source::Sources;
use crate::text::join;
use crate::time::Time;

/// How many times the wait for one component a node waits for its turn.
const TURNS: u32 = 10;

/// What [`renew_unattended`] did.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct UnattendedRenewal {
    /// How it ended.
    pub outcome: RenewalOutcome,
    /// Why it was skipped.
    pub reason: Option<String>,
    /// What was carried out, or would have been.
    pub plan: Plan,
}

/// How an [`UnattendedRenewal`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RenewalOutcome {
    /// No certificate was due.
    NothingDue,
    /// Those that were due are renewed, and what needed them has restarted.
    Renewed,
    /// Something is due, and nothing was changed. A person should look.
    Skipped,
}

/// Renews what is due and restarts what needs it, under a lock in etcd, if the whole cluster is healthy.
///
/// It leaves out what a kubelet rotates by itself. Without `within_days`, a leaf is due in its last 30 days, or in the
/// last third of the policy's lifetime if that is shorter.
///
/// ```no_run
/// use pki_core::{RenewOptions, Sources, Time, live};
///
/// let mut sources = Sources::new();
/// sources.add_this_machine();
/// let renewal = live::renew_unattended(&sources, &RenewOptions::at(Time::now()), &Default::default(), &Default::default())?;
/// println!("{:?}", renewal.outcome);
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// As [`renew`] and [`apply_and_restart`]; and if the cluster is not healthy afterwards.
pub fn renew_unattended(
    sources: &Sources,
    options: &RenewOptions,
    restart: &RestartOptions,
    live: &LiveOptions,
) -> Result<UnattendedRenewal> {
    for recovery in recover(sources)? {
        live.say(&recovery.to_string());
    }
    let options = options.clone().unattended();
    let snapshot = sources.read_nodes()?;
    let plan = renew(&snapshot, &options)?;
    if let Some(reason) = obstacle(&plan, &options)? {
        return Ok(skipped(plan, reason));
    }
    // A run that was interrupted may have left restarts, and no file to write.
    if plan.is_empty() && plan.waves().is_empty() {
        return Ok(ended(plan, RenewalOutcome::NothingDue));
    }

    let cluster = Cluster::derive(&snapshot);
    let serving = RollCall::take(&Connector::new(sources, &cluster, live.timeout)).serving;
    let main_cluster = serving.first().map(|member| member.cluster_id);
    let members = serving
        .into_iter()
        .filter(|member| Some(member.cluster_id) == main_cluster);
    let lock = ClusterLock {
        members: members.map(|member| member.dialler).collect(),
        holder: join(snapshot.node_names(), ", "),
    };
    let turn = || take_turn(sources, &options, restart, live);
    match lock.hold(restart.patience * TURNS, live, turn) {
        Ok(renewal) => renewal,
        Err(why) => Ok(skipped(
            plan,
            format!("the lock in etcd could not be taken: {why}"),
        )),
    }
}

/// The wait for the lock may have been long, so all is read again.
fn take_turn(
    sources: &Sources,
    options: &RenewOptions,
    restart: &RestartOptions,
    live: &LiveOptions,
) -> Result<UnattendedRenewal> {
    let snapshot = sources.read_nodes()?;
    let mut options = options.clone();
    options.at = options.at.max(Time::now());
    let plan = renew(&snapshot, &options)?;
    if let Some(ailment) = lasting_ailment(sources, &snapshot, restart.patience / 6, live)? {
        return Ok(skipped(
            plan,
            format!("the cluster is not healthy: {ailment}"),
        ));
    }
    live.say("renewing under the lock");
    let report = apply_and_restart(&plan, sources, restart, live)?;
    match health::first_error(&report) {
        None => Ok(ended(plan, RenewalOutcome::Renewed)),
        Some(error) => {
            Err(Error::io("the cluster is not healthy after the renewal", error).after_writing())
        }
    }
}

/// The node before may have only just restarted.
fn lasting_ailment(
    sources: &Sources,
    snapshot: &Snapshot,
    limit: Duration,
    live: &LiveOptions,
) -> Result<Option<String>> {
    let mut ailment = None;
    wait_until(limit, || {
        ailment = health::ailment(sources, snapshot, live)?;
        Ok(ailment.is_none())
    })?;
    Ok(ailment)
}

/// Why the plan would not settle what is due.
fn obstacle(plan: &Plan, options: &RenewOptions) -> Result<Option<String>> {
    if let Some(refused) = plan.refused().first() {
        return Ok(Some(format!("{}; {}", refused.reason, refused.fix)));
    }
    if let Some(request) = plan.requests().first() {
        return Ok(Some(format!(
            "{} is due, and needs the key of {}; renew it together with a node that has that",
            request.path, request.authority
        )));
    }
    if !plan.is_empty() {
        // Otherwise it would renew and restart every day, and gain nothing.
        let is_due_again = !renew(plan.snapshot_after(), options)?.is_empty();
        return Ok(is_due_again.then(|| {
            "new certificates would be due at once, since their CA ends soon or their lifetime is too short; \
             `kubepki renew --role ca` extends the CAs"
                .into()
        }));
    }
    let cluster = Cluster::derive(plan.snapshot_after());
    let check = CheckOptions {
        warn_days: options.within_days.unwrap_or(0),
        ..CheckOptions::at(options.at)
    };
    let analysis = Analysis::new(&cluster, &check, None)?;
    for diagnostic in &analysis.diagnostics {
        let mut pairs = cluster.credentials();
        let is_needed = pairs.any(|pair| {
            pair.cert.real_location().whole_file() == diagnostic.real_file()
                && !pair.cert.is_optional
                && !pair.is_rotated_by_kubelet()
        });
        if is_needed
            && diagnostic.severity > Severity::Info
            && matches!(diagnostic.rule(), Rule::Expiring | Rule::Expired)
        {
            let finding = analysis.finding(diagnostic);
            return Ok(Some(format!(
                "{}, and a timer cannot renew it: {}",
                finding.message, finding.fix
            )));
        }
    }
    Ok(None)
}

fn ended(plan: Plan, outcome: RenewalOutcome) -> UnattendedRenewal {
    UnattendedRenewal {
        outcome,
        reason: None,
        plan,
    }
}

fn skipped(plan: Plan, reason: String) -> UnattendedRenewal {
    UnattendedRenewal {
        reason: Some(reason),
        ..ended(plan, RenewalOutcome::Skipped)
    }
}
