//! Applies a plan to running nodes: what must restart, and what the cluster looks like afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::restarter::Restarter;
use super::situation::Situation;
use super::{LiveOptions, observe};
use crate::apply::{DueRestart, Locks};
use crate::cluster::{Cluster, Membership};
use crate::error::{Error, Result};
use crate::layout::Kind;
use crate::plan::Write;
use crate::plan::schedule::{self, Cost, Need, State};
use crate::snapshot::Node;
use crate::{CheckOptions, Fact, Plan, Report, Rule, Severity, Snapshot, Sources, Time};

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

/// The plan, with [waves](Plan::waves) that rest on the health of the running cluster. It only reads.
///
/// # Errors
/// If a node is a copy, or cannot be read.
pub fn schedule(plan: &Plan, sources: &Sources, restart: &RestartOptions, options: &LiveOptions) -> Result<Plan> {
    let waves = with_situations(plan, &plan.writes, sources, restart, options, |situations| {
        Ok(situations.iter().flat_map(|situation| situation.roster.waves()).collect())
    })?;
    let mut scheduled = Plan { observed: true, ..plan.clone() };
    scheduled.set_waves(waves);
    Ok(scheduled)
}

/// [Confirms](super::confirm) a plan, applies it to running nodes, restarts what needs it, and ends with a live check.
/// It also finishes the restarts that an earlier call left due. A component that was silent before the change, for no
/// PKI reason, or that waits for nodes that were not given, is only a warning in the report.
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
    let excuses = with_situations(plan, changed, sources, restart, options, |situations| {
        for situation in situations {
            situation.require_possible(restart)?;
            require_as_announced(plan, situation)?;
        }
        plan.apply_before(sources, &due_restarts(situations))?;
        let mut excuses = Excuses::new();
        for situation in situations {
            let state =
                restart_cluster(sources, situation, restart, options).map_err(|error| unfinished(plan, error))?;
            excuses.extend(excuses_in(situation, &state));
            if state.waits_for_others() {
                options
                    .say("this is all that can be done here: etcd will serve once its other members are repaired too");
            }
        }
        Ok(excuses)
    })?;
    options.say("checking the running cluster");
    let check = || observe::check(sources, &sources.read()?, &CheckOptions::at(Time::now()), options);
    let mut report = check().map_err(|error| if plan.is_empty() { error } else { error.after_writing() })?;
    for finding in report.findings.iter_mut().filter(|finding| finding.rule == Rule::Unreachable) {
        if let Some(excuse) = excuses.get(&(finding.node.clone(), finding.component.clone().unwrap_or_default())) {
            finding.severity = finding.severity.min(Severity::Warning);
            finding.evidence.push(Fact::new("not awaited", *excuse));
        }
    }
    report.sort_findings();
    Ok(report)
}

/// Observes each cluster among the plan's nodes.
fn with_situations<T>(
    plan: &Plan,
    changed: &[Write],
    sources: &Sources,
    restart: &RestartOptions,
    options: &LiveOptions,
    work: impl FnOnce(&[Situation]) -> Result<T>,
) -> Result<T> {
    if let Some(copy) = sources.handles.iter().find(|handle| !handle.facts.is_live) {
        return Err(Error::refused(format!(
            "{} is a copy, so nothing can be restarted: give ssh://HOST or an inventory, or run kubepki on the node",
            copy.name
        )));
    }
    let (present, planned) = (sources.read()?, plan.snapshot_after());
    let by_name: BTreeMap<&str, &Node> = present.nodes.iter().map(|node| (&*node.name, node)).collect();
    let mut snapshots = Vec::new();
    for nodes in Membership::of(&Cluster::derive(planned)).clusters {
        let after = planned.only(&nodes);
        let as_it_is = |node: &Node| {
            by_name
                .get(&*node.name)
                .map_or_else(|| Node { name: node.name.clone(), ..Node::default() }, |own| (*own).clone())
        };
        snapshots.push((
            Snapshot { nodes: after.nodes.iter().map(as_it_is).collect(), topology: present.topology.clone() },
            after,
        ));
    }
    let clusters: Vec<_> =
        snapshots.iter().map(|(before, after)| (Cluster::derive(before), Cluster::derive(after))).collect();
    let situations: Vec<_> = clusters
        .iter()
        .map(|(before, after)| Situation::observe(sources, before, after, changed, restart, options))
        .collect();
    work(&situations)
}

fn require_as_announced(plan: &Plan, situation: &Situation) -> Result<()> {
    let mut announced: BTreeSet<Cost> = plan.waves.iter().flat_map(|wave| &wave.costs).copied().collect();
    announced.extend(situation.roster.state.costs_already_paid());
    let costs = situation.roster.waves().into_iter().flat_map(|wave| wave.costs);
    match costs.filter(|_| plan.observed).find(|cost| !announced.contains(cost)) {
        Some(cost) => Err(Error::refused(format!(
            "nothing is changed, since the cluster's health has changed since the plan was made: {}; run this again",
            cost.warning()
        ))),
        None => Ok(()),
    }
}

fn due_restarts<'s>(situations: &'s [Situation]) -> Vec<(&'s str, DueRestart)> {
    let (mut due, mut number) = (Vec::new(), 0);
    for Situation { roster, .. } in situations {
        for wave in schedule::schedule(roster.state.clone()).iter().filter(|wave| !wave.renewed.is_empty()) {
            number += 1;
            for process in wave.renewed.iter().filter(|process| roster.state.processes[**process].is_due()) {
                let component = roster.programs[*process].name.to_string();
                due.push((&*roster.machine(*process).name, DueRestart { wave: number, component }));
            }
        }
    }
    due
}

fn restart_cluster(
    sources: &Sources,
    situation: &Situation,
    restart: &RestartOptions,
    options: &LiveOptions,
) -> Result<State> {
    let touched = situation.roster.state.processes.iter().filter(|process| process.need != Need::Nothing);
    let nodes: BTreeSet<usize> = touched.map(|process| process.node).collect();
    let _locks =
        Locks::take(sources, nodes.into_iter().filter_map(|node| situation.observer.reach.handle(node)).collect())?;
    Restarter::new(situation, restart, options)?.run()
}

fn unfinished(plan: &Plan, error: Error) -> Error {
    let error = Error::new(error.kind(), format!("{error}. The same command, run again, finishes the restarts"));
    if plan.is_empty() { error } else { error.within("the files are changed, but").after_writing() }
}

/// Why a component may be silent, by node and name.
type Excuses = BTreeMap<(String, String), &'static str>;

fn excuses_in(situation: &Situation, last: &State) -> Excuses {
    let mut excuses = Excuses::new();
    for (index, first) in situation.roster.state.processes.iter().enumerate() {
        let is_untouched_agent = first.kind == Kind::Kubelet && first.need == Need::Nothing;
        let excuse = if last.waits_for_others() && first.kind != Kind::Kubelet {
            "it waits for etcd members on nodes that were not given"
        } else if is_untouched_agent {
            "the change did not touch it"
        } else if !first.is_awaited {
            "it did not answer before the change either"
        } else {
            continue;
        };
        excuses.insert(
            (situation.roster.machine(index).name.to_string(), situation.roster.programs[index].name.to_string()),
            excuse,
        );
    }
    excuses
}
