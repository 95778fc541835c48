//! The loop of a rotation: plan a step, apply it, restart, check, and only then go on.

use super::preconditions::Preconditions;
use super::report::RotationReport;
use super::{checkpoint, etcd_snapshot};
use crate::apply::recover;
use crate::check::rules::files::FileMalformed;
use crate::check::{CheckOptions, Finding, Report, Rule, Verdict};
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::layout::Component;
use crate::live::check::cluster::check;
use crate::live::dial::connector::Connector;
use crate::live::options::LiveOptions;
use crate::live::restart::apply::Rollout;
use crate::model::Severity;
use crate::plan::rotate::{RotateOptions, prepare};
use crate::plan::rotate::{Rotation, RotationStep};
use crate::plan::{Operation, Plan, Write};
use crate::snapshot::Snapshot;
use crate::source::Sources;
use crate::text::count;
use crate::time::Time;

/// Replaces the CAs of a running cluster, or resumes doing so.
///
/// ```no_run
/// # let sources = pki_core::Sources::new();
/// use pki_core::live::{RotateOptions, rotate};
///
/// let mut options = RotateOptions::default();
/// options.realms = vec![pki_core::Realm::Etcd];
/// println!("finished: {}", rotate(&sources, &options, &Default::default())?.finished);
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// As [`plan_rotation`](crate::live::plan_rotation); and if the API cannot be read, a write or a restart fails, or the
/// cluster is not healthy after a step. Calling it again resumes.
pub fn rotate(
    sources: &Sources,
    options: &RotateOptions,
    live: &LiveOptions,
) -> Result<RotationReport> {
    for recovery in recover(sources)? {
        live.say(&recovery.to_string());
    }
    if let Some(copy) = sources.stores.iter().find(|store| !store.facts.is_live) {
        return Err(Error::refused(format!(
            "{} is a copy; a rotation needs running nodes. For files alone, use `repair --new-ca`",
            copy.name
        )));
    }
    let snapshot = sources.read_nodes()?;
    // This proves every step before the first is taken.
    let prepared = prepare(&snapshot, options, Time::now())?;
    let driver = RotationDriver {
        sources,
        options,
        live,
        rotation: &prepared.rotation,
    };
    if prepared.is_resumed {
        driver.finish_restarts(&snapshot)?;
    } else {
        driver.begin(&snapshot)?;
    }
    let mut report = RotationReport::default();
    match driver.take_steps(&mut report) {
        Ok(()) => Ok(report),
        Err(error) if report.steps.is_empty() => Err(error),
        Err(error) => Err(error.after_writing()),
    }
}

struct RotationDriver<'a> {
    sources: &'a Sources,
    options: &'a RotateOptions,
    live: &'a LiveOptions,
    rotation: &'a Rotation,
}

impl RotationDriver<'_> {
    /// Fails unless a new rotation may begin, and saves etcd's data.
    fn begin(&self, snapshot: &Snapshot) -> Result<()> {
        let now = CheckOptions::at(Time::now());
        require_healthy(&check(self.sources, snapshot, &now, self.live)?)?;
        let cluster = Cluster::derive(snapshot);
        let connector = Connector::new(self.sources, &cluster, self.live.timeout);
        self.preconditions(&connector).require_for_start()?;
        etcd_snapshot::save(&connector, self.options.restart.patience * 10, self.live)
    }

    /// Restarts whatever reads the new CAs, unless the last step that was written is known to have done that.
    fn finish_restarts(&self, snapshot: &Snapshot) -> Result<()> {
        let cluster = Cluster::derive(snapshot);
        let Some(last) = checkpoint::step_before(self.rotation.next_step(&cluster)) else {
            return Ok(());
        };
        if checkpoint::is_recorded(snapshot, last) {
            return Ok(());
        }
        self.live.say(&format!(
            "resuming: the restarts of step {last} may not have finished"
        ));
        let changed = checkpoint::rotated_files(&cluster, self.rotation);
        let no_writes = Plan::of_writes(snapshot, Operation::RotateCa, "", Vec::new());
        require_healthy(&self.roll_out(&no_writes, &changed)?)?;
        checkpoint::record(self.sources, last)
    }

    /// Goes on until the rotation is finished, paused or stopped.
    fn take_steps(&self, report: &mut RotationReport) -> Result<()> {
        loop {
            let snapshot = self.sources.read_nodes()?;
            let cluster = Cluster::derive(&snapshot);
            let connector = Connector::new(self.sources, &cluster, self.live.timeout);
            let preconditions = self.preconditions(&connector);
            let Some(step) = self.rotation.next_step(&cluster) else {
                preconditions.prepare_end(report)?;
                return self.finish(&snapshot, report);
            };
            if !preconditions.prepare_step(step, report)? {
                return Ok(());
            }
            self.take_step(step, &snapshot, report)?;
        }
    }

    /// The step enters `report` once its restarts are done.
    fn take_step(
        &self,
        step: RotationStep,
        snapshot: &Snapshot,
        report: &mut RotationReport,
    ) -> Result<()> {
        let plan = self.rotation.plan(snapshot, Some(step), Time::now())?;
        self.live.say(&format!(
            "step {step}: {}",
            count(plan.changes.len(), "file")
        ));
        checkpoint::clear(self.sources)?;
        let health = self.roll_out(&plan, &plan.writes)?;
        for note in &plan.notes {
            report.add_note(note.clone());
        }
        report.steps.push(plan);
        require_healthy(&health)?;
        checkpoint::record(self.sources, step)
    }

    /// Removes the rotation's own files from the nodes.
    fn finish(&self, snapshot: &Snapshot, report: &mut RotationReport) -> Result<()> {
        self.rotation
            .plan(snapshot, None, Time::now())?
            .apply(self.sources)?;
        report.add_note(
            "kubeconfigs in people's hands, and clients outside these nodes, need the new CA and new \
             certificates: copy admin.conf again, and repeat each `kubepki issue --user` or `--client`"
                .into(),
        );
        report.finished = true;
        Ok(())
    }

    fn roll_out(&self, plan: &Plan, changed: &[Write]) -> Result<Report> {
        let rollout = Rollout {
            plan,
            changed,
            sources: self.sources,
            restart: &self.options.restart,
            options: self.live,
        };
        rollout.run()
    }

    fn preconditions<'a>(&'a self, connector: &'a Connector<'a>) -> Preconditions<'a> {
        Preconditions {
            connector,
            rotation: self.rotation,
            options: self.options,
            live: self.live,
        }
    }
}

fn require_healthy(report: &Report) -> Result<()> {
    match report
        .findings
        .iter()
        .find(|finding| stops_rotation(finding))
    {
        Some(first) => Err(Error::refused(format!(
            "the running cluster is not healthy ({} failing connections): {} on {}: {}",
            report.count_links(Verdict::Fails),
            first.rule,
            first.node,
            first.message
        ))),
        None => Ok(()),
    }
}

/// A kubelet that cannot be reached from here is no reason to keep an old CA.
fn stops_rotation(finding: &Finding) -> bool {
    let is_silent_kubelet = finding.rule == Rule::Unreachable
        && finding.component.as_deref() == Some(Component::Kubelet.name());
    let is_of_user = finding.is(FileMalformed::UsersKubeconfig);
    finding.severity == Severity::Error && !is_silent_kubelet && !is_of_user
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::rules::Code;

    #[test]
    fn every_error_stops_a_rotation_but_a_silent_kubelet() {
        let stops = |rule, component: Component, severity| {
            stops_rotation(&Finding {
                component: Some(component.name().into()),
                severity,
                ..Finding::new(Code::Observed(rule), "node", String::new())
            })
        };
        assert!(stops(Rule::Unreachable, Component::Etcd, Severity::Error));
        assert!(stops(Rule::StaleCert, Component::Kubelet, Severity::Error));
        assert!(!stops(
            Rule::Unreachable,
            Component::Kubelet,
            Severity::Error
        ));
        assert!(!stops(
            Rule::Unreachable,
            Component::Etcd,
            Severity::Warning
        ));
    }
}
