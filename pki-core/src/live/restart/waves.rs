//! Carries a schedule out. Each wave is worked out afresh, from the health that the one before left.

use std::collections::BTreeSet;

use super::restarter::{RestartTarget, Restarter};
use super::running::{RunningCluster, processes_where};
use super::wait::wait_until;
use crate::config::path;
use crate::error::{Error, Result};
use crate::home::DUE;
use crate::plan::schedule::{ClusterState, Cost, Need, ScheduledWave, Scheduler, Step, schedule};
use crate::store::Op;
use crate::text::join;

/// Returns the state that the last wave left.
pub(super) fn run(restarter: &Restarter) -> Result<ClusterState> {
    let cluster = restarter.cluster;
    let mut state = cluster.table.state.clone();
    let accepted = accepted_costs(&state);
    let mut scheduler = Scheduler::new(&state);
    while let Some(wave) = next_wave(restarter, &scheduler, &accepted, &mut state)? {
        run_wave(restarter, &wave, &state)?;
        clear_due_marks(cluster, &wave.renewed)?;
        scheduler.record(&wave, &mut state);
    }
    // What is still marked has recovered by itself, and reloads its files.
    let recovered = processes_where(&state, |process| process.need != Need::Nothing);
    clear_due_marks(cluster, &recovered)?;
    Ok(state)
}

/// What the restarts were known to cost when they began.
fn accepted_costs(state: &ClusterState) -> BTreeSet<Cost> {
    let mut accepted = BTreeSet::from_iter(state.costs_already_paid());
    for wave in schedule(state.clone()) {
        accepted.extend(wave.costs);
    }
    accepted
}

/// Refreshes `state`. A wave that would cost more than was accepted waits a while for the cluster to recover, and then fails.
fn next_wave(
    restarter: &Restarter,
    scheduler: &Scheduler,
    accepted: &BTreeSet<Cost>,
    state: &mut ClusterState,
) -> Result<Option<ScheduledWave>> {
    let cluster = restarter.cluster;
    let servers: Vec<usize> = (0..state.processes.len())
        .filter(|&process| !scheduler.is_agent(process))
        .collect();
    let new_cost = |wave: &ScheduledWave| {
        wave.costs
            .iter()
            .copied()
            .find(|cost| !accepted.contains(cost))
    };
    let mut next = None;
    wait_until(restarter.restart.patience / 3, || {
        cluster.refresh(&servers, state);
        next = scheduler.next(state);
        Ok(next.as_ref().and_then(new_cost).is_none())
    })?;
    if let Some(wave) = &next
        && let Some(cost) = new_cost(wave)
    {
        let names = wave.renewed.iter().map(|&process| cluster.name(process));
        return Err(Error::refused(format!(
            "{} must wait: {}",
            join(names, " and "),
            cost.warning()
        )));
    }
    Ok(next)
}

fn run_wave(restarter: &Restarter, wave: &ScheduledWave, state: &ClusterState) -> Result<()> {
    for cost in &wave.costs {
        restarter
            .options
            .say(&format!("warning: {}", cost.warning()));
    }
    for step in &wave.steps {
        if let Err(error) = run_step(restarter, step, wave, state) {
            // Whatever went wrong, no manifest stays parked.
            if let Some(Step::Hold(server)) = wave.steps.first() {
                restarter.cluster.control(*server)?.unpark()?;
            }
            return Err(error);
        }
    }
    Ok(())
}

fn run_step(
    restarter: &Restarter,
    step: &Step,
    wave: &ScheduledWave,
    state: &ClusterState,
) -> Result<()> {
    let cluster = restarter.cluster;
    let not_restarted = |process: usize, error: Error| {
        error.within(format!("{} could not be restarted", cluster.name(process)))
    };
    match step {
        Step::Hold(server) => restarter
            .hold(*server)
            .map_err(|error| not_restarted(*server, error)),
        Step::Release(server) => {
            restarter
                .options
                .say(&format!("starting {} again", cluster.name(*server)));
            let control = cluster.control(*server)?;
            control
                .unpark()
                .map_err(|error| not_restarted(*server, error))
        }
        Step::Restart(processes) => in_parallel(cluster, processes, |process| {
            let target = RestartTarget {
                process,
                health: state.processes[process].health,
                is_awaited: wave.awaited().contains(&process),
            };
            restarter
                .restart(target)
                .map_err(|error| not_restarted(process, error))
        }),
        Step::Await(processes) => in_parallel(cluster, processes, |process| {
            restarter.await_health(process, state)
        }),
    }
}

/// Removes the files on the nodes which say that these restarts are due.
fn clear_due_marks(cluster: &RunningCluster, processes: &[usize]) -> Result<()> {
    in_parallel(cluster, processes, |process| {
        let control = cluster.control(process)?;
        let mark = path::join(DUE, &control.program.name);
        control.store.perform(&[Op::Remove(mark)])
    })
}

/// Does all the work, and then returns the first error.
fn in_parallel(
    cluster: &RunningCluster,
    processes: &[usize],
    work: impl Fn(usize) -> Result<()> + Sync,
) -> Result<()> {
    let sources = cluster.observer.connector.sources;
    let outcomes = sources.each(processes, |&process| work(process));
    outcomes.into_iter().collect()
}
