//! One wave of restarts, as the steps that carry it out.

use super::state::{ClusterState, Cost, Health};

/// Processes are named by their index in the [`ClusterState`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Stops an API server, and keeps it from starting.
    Hold(usize),
    Release(usize),
    /// All at once.
    Restart(Vec<usize>),
    Await(Vec<usize>),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ScheduledWave {
    pub steps: Vec<Step>,
    /// The processes that are new afterwards.
    pub renewed: Vec<usize>,
    /// Those, and whatever may go down with them.
    pub stopped: Vec<usize>,
    /// Gravest first.
    pub costs: Vec<Cost>,
}

impl ScheduledWave {
    pub fn awaited(&self) -> Vec<usize> {
        let mut awaited = Vec::new();
        for step in &self.steps {
            if let Step::Await(processes) = step {
                awaited.extend(processes);
            }
        }
        awaited
    }

    pub(super) fn hold(&mut self, server: usize) {
        self.steps.push(Step::Hold(server));
        self.renewed.push(server);
        self.stopped.push(server);
    }

    /// Waits for those of `processes` that should serve afterwards, and do not already.
    pub(super) fn await_health(&mut self, state: &ClusterState, processes: &[usize]) {
        let waits_for_others = state.waits_for_others();
        let mut awaited = Vec::new();
        for &index in processes {
            let process = &state.processes[index];
            let is_expected = if self.stopped.contains(&index) {
                process.is_awaited || process.health == Health::Serving
            } else {
                process.is_awaited && !process.health.may_serve()
            };
            let is_blocked = waits_for_others && !process.is_node_agent();
            if is_expected && !is_blocked && !awaited.contains(&index) {
                awaited.push(index);
            }
        }
        if !awaited.is_empty() {
            self.steps.push(Step::Await(awaited));
        }
    }

    /// The wave with its costs. `None` if it does nothing.
    pub(super) fn with_costs(mut self, state: &ClusterState) -> Option<ScheduledWave> {
        if self.steps.is_empty() {
            return None;
        }
        self.costs = state.costs(&self.stopped);
        Some(self)
    }
}
