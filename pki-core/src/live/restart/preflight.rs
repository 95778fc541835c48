//! Refuses, before anything is written, what could only end half done or take a working etcd down.

use std::collections::BTreeSet;

use super::running::RunningCluster;
use crate::cluster::{Launch, Machine, ProblemKind};
use crate::error::{Error, Result};
use crate::layout::Component;
use crate::plan::Plan;
use crate::plan::restart_options::RestartOptions;
use crate::plan::schedule::{Cost, Health, schedule};

const WOULD_LOSE_QUORUM: &str = "too few other voting members serve, and etcd would lose its quorum, as it does without one of two members; bring back any that are down, or apply without --restart and restart it when a pause suits you";

pub(super) fn require_restartable(
    cluster: &RunningCluster,
    restart: &RestartOptions,
) -> Result<()> {
    let refuse = |process: usize, why: &str| {
        let name = cluster.name(process);
        Err(Error::refused(format!(
            "nothing is changed, since {name} could not be restarted safely: {why}"
        )))
    };
    let is_etcd = |process: &usize| cluster.table.programs[*process].kind == Component::Etcd;
    for wave in schedule(cluster.table.state.clone()) {
        if wave.costs.contains(&Cost::Quorum)
            && let Some(&first) = wave.renewed.first()
        {
            let member = wave.stopped.iter().copied().find(is_etcd);
            return refuse(member.unwrap_or(first), WOULD_LOSE_QUORUM);
        }
        for &process in &wave.renewed {
            if let Some(why) = obstacle(cluster, process, restart)? {
                return refuse(process, why);
            }
        }
    }
    Ok(())
}

/// Why `process` cannot be restarted, if it cannot.
fn obstacle(
    cluster: &RunningCluster,
    process: usize,
    restart: &RestartOptions,
) -> Result<Option<&'static str>> {
    let program = cluster.table.programs[process];
    let is_server = matches!(program.kind, Component::Etcd | Component::ApiServer);
    if is_server && !cluster.was_reachable(process) && !cluster.control(process)?.pids()?.is_empty()
    {
        return Ok(Some(
            "it runs, and cannot be reached from here to see whether it serves; let ssh forward ports, or apply without --restart",
        ));
    }
    if restart.command.is_some() {
        return Ok(None);
    }
    match &program.launch {
        Launch::Unit(_) | Launch::Command(_) => Ok(None),
        Launch::Unmanaged => Ok(Some(
            "nothing says how it is started; give --restart-command",
        )),
        Launch::StaticPod(manifest) => static_pod_obstacle(cluster, process, manifest),
    }
}

/// A static pod is restarted by ending its process, so that one must be known for sure.
fn static_pod_obstacle(
    cluster: &RunningCluster,
    process: usize,
    manifest: &str,
) -> Result<Option<&'static str>> {
    if is_duplicate(cluster.table.machine(process), manifest) {
        return Ok(Some("two manifests define its pod; move one away"));
    }
    let pids = cluster.control(process)?.pids()?;
    if pids.len() > 1 {
        return Ok(Some(
            "several processes on that node could be it; give --restart-command",
        ));
    }
    if pids.is_empty() && cluster.table.state.processes[process].health == Health::Serving {
        return Ok(Some(
            "it serves, and its process cannot be found; run as root on the node itself, or give --restart-command",
        ));
    }
    Ok(None)
}

fn is_duplicate(machine: &Machine, manifest: &str) -> bool {
    machine
        .problems
        .iter()
        .any(|problem| problem.kind == ProblemKind::DuplicatePod && *problem.path == *manifest)
}

/// A plan that showed its costs for a running cluster may not come to cost more.
pub(super) fn require_announced_costs(cluster: &RunningCluster, plan: &Plan) -> Result<()> {
    if !plan.observed {
        return Ok(());
    }
    let mut announced = BTreeSet::from_iter(cluster.table.state.costs_already_paid());
    for wave in &plan.waves {
        announced.extend(&wave.costs);
    }
    for wave in cluster.table.waves() {
        if let Some(cost) = wave.costs.iter().find(|cost| !announced.contains(cost)) {
            return Err(Error::refused(format!(
                "nothing is changed, since the cluster's health has changed since the plan was made: {}; run this again",
                cost.warning()
            )));
        }
    }
    Ok(())
}
