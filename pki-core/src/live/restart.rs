//! Applies a plan to running nodes: what must restart, and what the cluster looks like afterwards.

use std::collections::BTreeMap;
use std::time::Duration;

use super::health::Health;
use super::reach::Reach;
use super::restarter::{Component, Restarter};
use super::{LiveOptions, observe};
use crate::apply::Locks;
use crate::check::Analysis;
use crate::cluster::{Cluster, Program};
use crate::error::{Error, Result};
use crate::layout::Kind;
use crate::plan::{Write, restarts};
use crate::{CheckOptions, LinkKind, Plan, Report, Rule, Severity, Sources, Time};

/// How to restart.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RestartOptions {
    /// A shell command to run on the node in place of kubepki's own way. `{component}` and `{node}` are filled in.
    pub command: Option<String>,
    /// How long to wait for one component to stop, and to become healthy. The default is three minutes.
    pub patience: Duration,
}

impl Default for RestartOptions {
    fn default() -> Self {
        RestartOptions { command: None, patience: Duration::from_secs(180) }
    }
}

/// [Confirms](super::confirm) a plan, applies it to running nodes, restarts what needs it, and ends with a live check. A component that was
/// silent before the change, for no PKI reason, is only a warning in that report.
///
/// ```no_run
/// # let sources = pki_core::Sources::new();
/// use pki_core::{RepairOptions, Time, live, repair};
///
/// let plan = repair(&sources.read()?, &RepairOptions::at(Time::now()))?;
/// let report = live::apply_and_restart(&plan, &sources, &Default::default(), &Default::default())?;
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If a node is a copy, the plan cannot be applied, a restart would cost etcd its quorum, or a component does not come back.
pub fn apply_and_restart(
    plan: &Plan,
    sources: &Sources,
    restart: &RestartOptions,
    options: &LiveOptions,
) -> Result<Report> {
    super::confirm(plan, sources, options)?;
    carry_out(plan, &plan.writes, sources, restart, options)
}

/// `changed` are the files whose readers must restart.
pub(super) fn carry_out(
    plan: &Plan,
    changed: &[Write],
    sources: &Sources,
    restart: &RestartOptions,
    options: &LiveOptions,
) -> Result<Report> {
    if let Some(copy) = sources.handles.iter().find(|handle| !handle.facts.is_live) {
        return Err(Error::refused(format!(
            "{} is a copy, so nothing can be restarted: give ssh://HOST or an inventory, or run kubepki on the node",
            copy.name
        )));
    }
    let (snapshot, check) = (sources.read()?, CheckOptions::at(Time::now()));
    let (before, after) = (Cluster::derive(&snapshot), Cluster::derive(plan.snapshot_after()));
    let (earlier, reach) =
        (Reach::new(sources, &before, options.timeout), Reach::new(sources, &after, options.timeout));
    let (analysis, readers) = (Analysis::new(&before, &check, None)?, restarts::readers(&after, changed));
    let programs: Vec<_> = after
        .machines
        .iter()
        .flat_map(|machine| machine.programs.iter().map(|program| (machine.index, &**program)))
        .filter(|(_, program)| program.kind != Kind::EtcdClient)
        .collect();
    let has_pki_reason = |node: usize, program: &Program| {
        let is_upstream = |link: &crate::cluster::Link| {
            program.kind != Kind::Kubelet && matches!(link.kind, LinkKind::EtcdPeer | LinkKind::EtcdClient)
                || link.client.node == node
        };
        analysis
            .errors()
            .any(|draft| draft.node == node || draft.links.iter().any(|link| is_upstream(&before.links[*link])))
    };
    let component = |(node, program): &(usize, &'_ Program)| {
        let was_silent =
            before.machines.get(*node).is_none() || earlier.health(*node, program, Some(&reach)) == Health::Down;
        (was_silent, !was_silent || program.kind != Kind::Kubelet && has_pki_reason(*node, program))
    };
    let states = sources.each(&programs, component).into_iter().zip(&programs);
    let components: Vec<_> = states
        .map(|((was_silent, is_awaited), (node, program))| {
            let reader = readers.get(&(program.kind, *node, &*program.name));
            Component {
                node: *node,
                program,
                is_touched: reader.is_some(),
                must_restart: reader.is_some_and(|(_, must)| *must),
                was_silent,
                is_awaited,
            }
        })
        .collect();
    let restarter = Restarter { reach: &reach, earlier: &earlier, restart, options };
    restarter.require_possible(&components)?;
    plan.apply(sources)?;
    let touched: BTreeMap<_, _> = components
        .iter()
        .filter(|own| own.is_touched)
        .filter_map(|own| Some((own.node, reach.handle(own.node)?)))
        .collect();
    let locks = Locks::take(sources, touched.into_values().collect())?;
    restarter.run(&components).map_err(|error| error.within("the files are changed, but"))?;
    drop(locks);

    options.say("checking the running cluster");
    let mut report = observe::check(sources, &sources.read()?, &CheckOptions::at(Time::now()), options)?;
    for own in components.iter().filter(|own| !own.is_awaited) {
        let is_about_it = |finding: &&mut crate::Finding| {
            finding.rule == Rule::Unreachable
                && finding.node == *after.machines[own.node].name
                && finding.component.as_deref() == Some(&own.program.name)
        };
        for finding in report.findings.iter_mut().filter(is_about_it) {
            finding.severity = Severity::Warning;
            finding
                .evidence
                .push(crate::Fact::new("before", "it did not answer before the change either, and was not awaited"));
        }
    }
    report.findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    Ok(report)
}
