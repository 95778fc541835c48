//! Chooses the next wave.

use std::collections::BTreeMap;

use super::state::{ClusterState, Cost, Health, Need};
use super::wave::{ScheduledWave, Step};
use crate::layout::Component;

/// A batch of kubelets is a tenth of the nodes, within these bounds.
const SMALLEST_BATCH: usize = 5;
const LARGEST_BATCH: usize = 100;

/// What restarts on a node once its etcd member serves, one stage after another.
const STAGES: [&[Component]; 3] = [
    &[Component::Kubelet],
    &[Component::ApiServer],
    &[
        Component::ControllerManager,
        Component::Scheduler,
        Component::Proxy,
    ],
];

/// Every wave, supposing that each goes well.
pub(crate) fn schedule(mut state: ClusterState) -> Vec<ScheduledWave> {
    let mut scheduler = Scheduler::new(&state);
    let mut waves = Vec::new();
    while let Some(wave) = scheduler.next(&state) {
        scheduler.record(&wave, &mut state);
        waves.push(wave);
    }
    waves
}

pub(crate) struct Scheduler {
    /// The processes of each node.
    nodes: BTreeMap<usize, Vec<usize>>,
    /// Kubelets and proxies whose restart takes no server along.
    is_agent: Vec<bool>,
    has_canary_passed: bool,
}

impl Scheduler {
    pub fn new(state: &ClusterState) -> Scheduler {
        let mut scheduler = Scheduler {
            nodes: BTreeMap::new(),
            is_agent: Vec::new(),
            has_canary_passed: false,
        };
        for (index, process) in state.processes.iter().enumerate() {
            scheduler.nodes.entry(process.node).or_default().push(index);
        }
        for index in 0..state.processes.len() {
            let taken = scheduler.taken_with(state, index);
            let is_agent = taken
                .iter()
                .all(|other| state.processes[*other].is_node_agent());
            scheduler.is_agent.push(is_agent);
        }
        scheduler
    }

    pub fn is_agent(&self, process: usize) -> bool {
        self.is_agent[process]
    }

    pub fn next(&self, state: &ClusterState) -> Option<ScheduledWave> {
        self.silent_kubelets(state)
            .or_else(|| self.outage(state))
            .or_else(|| self.control_plane(state))
            .or_else(|| self.agents(state))
    }

    /// Enters in `state` that the wave went well.
    pub fn record(&mut self, wave: &ScheduledWave, state: &mut ClusterState) {
        let awaited = wave.awaited();
        forget_api_health(wave, &awaited, state);
        for &index in &wave.stopped {
            let process = &mut state.processes[index];
            if self.is_agent[index]
                && process.kind == Component::Kubelet
                && process.health.may_serve()
            {
                self.has_canary_passed = true;
            }
            if process.health != Health::Down {
                process.health = Health::NotServing;
            }
        }
        for &index in &wave.renewed {
            state.processes[index].need = Need::Nothing;
        }
        for index in awaited {
            state.processes[index].health = Health::Serving;
            state.processes[index].is_awaited = false;
        }
    }

    /// No static pod starts without its kubelet, and these have nothing to lose.
    fn silent_kubelets(&self, state: &ClusterState) -> Option<ScheduledWave> {
        let mut silent = self.due_agents(state);
        silent.retain(|index| {
            let process = &state.processes[*index];
            process.kind == Component::Kubelet && !process.health.may_serve()
        });
        if silent.is_empty() {
            return None;
        }
        silent.truncate(LARGEST_BATCH);
        let mut wave = ScheduledWave::default();
        self.add_restart(state, &silent, &mut wave);
        Some(wave)
    }

    /// Without a quorum no member can be awaited alone, and none has anything to lose.
    fn outage(&self, state: &ClusterState) -> Option<ScheduledWave> {
        for etcd in state.etcd.iter().filter(|etcd| state.is_quorum_lost(etcd)) {
            let members: Vec<usize> = etcd.members.iter().map(|member| member.process).collect();
            let mut due = members.clone();
            due.retain(|member| self.is_unit_due(state, *member));
            let mut wave = ScheduledWave::default();
            self.add_restart(state, &due, &mut wave);
            wave.await_health(state, &members);
            if let Some(wave) = wave.with_costs(state) {
                return Some(wave);
            }
        }
        None
    }

    /// The wave of the node that should go first.
    fn control_plane(&self, state: &ClusterState) -> Option<ScheduledWave> {
        let is_split = state.etcd.iter().any(|etcd| state.is_split(etcd));
        let mut waves = Vec::new();
        for processes in self.nodes.values() {
            let mut servers = processes.clone();
            servers.retain(|index| !self.is_agent[*index]);
            waves.extend(if is_split {
                self.member_wave(state, &servers)
            } else {
                self.node_wave(state, &servers)
            });
        }
        waves
            .into_iter()
            .min_by_key(|wave| WaveRank::of(wave, state))
    }

    /// While etcd is split, nothing could be awaited, so only a member restarts.
    fn member_wave(&self, state: &ClusterState, servers: &[usize]) -> Option<ScheduledWave> {
        let member = self.next_member(state, servers)?;
        let mut wave = ScheduledWave::default();
        self.add_restart(state, &[member], &mut wave);
        wave.with_costs(state)
    }

    /// etcd, then the API server, then the rest. Two members on one node take a wave each.
    fn node_wave(&self, state: &ClusterState, servers: &[usize]) -> Option<ScheduledWave> {
        let mut wave = ScheduledWave::default();
        let member = self.next_member(state, servers);
        let mut held = None;
        if let Some(member) = member {
            let api_servers = state.of_kinds(servers, &[Component::ApiServer]);
            held = api_servers
                .into_iter()
                .find(|server| must_hold(state, *server, member));
            if let Some(server) = held {
                wave.hold(server);
            }
            self.add_restart(state, &[member], &mut wave);
        }
        let mut members = state.of_kinds(servers, &[Component::Etcd]);
        members.retain(|other| Some(*other) == member || !self.is_unit_due(state, *other));
        wave.await_health(state, &members);
        if let Some(server) = held {
            wave.steps.push(Step::Release(server));
        }
        for kinds in STAGES {
            self.add_stage(state, state.of_kinds(servers, kinds), &mut wave);
        }
        wave.with_costs(state)
    }

    /// Of a node's members that are due, the one that costs least.
    fn next_member(&self, state: &ClusterState, servers: &[usize]) -> Option<usize> {
        let mut due = state.of_kinds(servers, &[Component::Etcd]);
        due.retain(|member| self.is_unit_due(state, *member));
        due.into_iter()
            .min_by_key(|member| state.costs(&[*member]).first().copied())
    }

    /// Restarts those of `stage` that are due. Then it waits for the stage, and for all that went down with it.
    fn add_stage(&self, state: &ClusterState, stage: Vec<usize>, wave: &mut ScheduledWave) {
        let mut due = stage.clone();
        due.retain(|index| state.processes[*index].is_due());
        let stopped_before = wave.stopped.len();
        self.add_restart(state, &due, wave);
        let mut awaited = wave.stopped[stopped_before..].to_vec();
        awaited.extend(stage);
        wave.await_health(state, &awaited);
    }

    /// One kubelet first: if it does not come back, the others still run.
    fn agents(&self, state: &ClusterState) -> Option<ScheduledWave> {
        let mut due = self.due_agents(state);
        if due.is_empty() {
            return None;
        }
        match self.canary(state, &due) {
            Some(canary) if !self.has_canary_passed => due = vec![canary],
            _ => due.truncate((self.nodes.len() / 10).clamp(SMALLEST_BATCH, LARGEST_BATCH)),
        }
        let mut wave = ScheduledWave::default();
        self.add_restart(state, &due, &mut wave);
        wave.await_health(state, &due);
        Some(wave)
    }

    /// The best is a kubelet that is expected to come back, on a node without servers.
    fn canary(&self, state: &ClusterState, due: &[usize]) -> Option<usize> {
        let kubelets = state.of_kinds(due, &[Component::Kubelet]);
        kubelets.into_iter().min_by_key(|index| {
            let kubelet = &state.processes[*index];
            let runs_servers = self.nodes[&kubelet.node]
                .iter()
                .any(|other| !self.is_agent[*other]);
            (!kubelet.is_awaited, runs_servers)
        })
    }

    fn due_agents(&self, state: &ClusterState) -> Vec<usize> {
        let is_due = |index: &usize| self.is_agent[*index] && state.processes[*index].is_due();
        (0..state.processes.len()).filter(is_due).collect()
    }

    fn add_restart(&self, state: &ClusterState, processes: &[usize], wave: &mut ScheduledWave) {
        let mut restarted = Vec::new();
        for &index in processes {
            if wave.renewed.contains(&index) {
                continue;
            }
            restarted.push(index);
            for other in self.taken_with(state, index) {
                if state.processes[other].unit == state.processes[index].unit {
                    wave.renewed.push(other);
                }
                if !wave.stopped.contains(&other) {
                    wave.stopped.push(other);
                }
            }
        }
        if !restarted.is_empty() {
            wave.steps.push(Step::Restart(restarted));
        }
    }

    /// What goes down when this process restarts, itself included.
    fn taken_with(&self, state: &ClusterState, index: usize) -> Vec<usize> {
        let process = &state.processes[index];
        let mut taken = self.nodes[&process.node].clone();
        taken.retain(|other| process.is_supervisor || state.processes[*other].unit == process.unit);
        taken
    }

    fn is_unit_due(&self, state: &ClusterState, index: usize) -> bool {
        let process = &state.processes[index];
        let mut neighbours = self.nodes[&process.node]
            .iter()
            .map(|other| &state.processes[*other]);
        neighbours.any(|other| other.unit == process.unit && other.is_due())
    }
}

/// The wave of the lowest rank goes first. Fields are compared from the top, and false is lower than true.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct WaveRank {
    cost: Option<Cost>,
    /// Mending an ailing member first may make the next wave free.
    mends_no_member: bool,
    stops_no_member: bool,
    stops_nothing: bool,
    mends_nothing: bool,
    /// The leader goes last, so that there is one election.
    stops_leader: bool,
}

impl WaveRank {
    fn of(wave: &ScheduledWave, state: &ClusterState) -> WaveRank {
        let is_serving = |index: &usize| state.processes[*index].health == Health::Serving;
        let stopped_members = state.of_kinds(&wave.stopped, &[Component::Etcd]);
        let mut members = state.etcd.iter().flat_map(|etcd| &etcd.members);
        WaveRank {
            cost: wave.costs.first().copied(),
            mends_no_member: stopped_members.iter().all(is_serving),
            stops_no_member: stopped_members.is_empty(),
            stops_nothing: wave.stopped.is_empty(),
            mends_nothing: wave.stopped.iter().all(is_serving),
            stops_leader: members
                .any(|member| member.is_leader && wave.stopped.contains(&member.process)),
        }
    }
}

/// An API server follows its etcd, down and up again, without a restart.
fn forget_api_health(wave: &ScheduledWave, awaited: &[usize], state: &mut ClusterState) {
    let awaited_members = state.of_kinds(awaited, &[Component::Etcd]);
    let mends_etcd = awaited_members
        .iter()
        .any(|member| state.processes[*member].health != Health::Serving);
    let is_left_away = |member: usize| wave.stopped.contains(&member) && !awaited.contains(&member);
    for server in &mut state.processes {
        let may_change = match server.health {
            Health::NotServing => mends_etcd,
            Health::Serving => server.only_member.is_some_and(is_left_away),
            Health::Down | Health::Unknown => false,
        };
        if server.kind == Component::ApiServer && may_change {
            server.health = Health::Unknown;
        }
    }
}

/// An API server whose etcd is away goes on accepting requests, and fails them. The last one is better left up.
fn must_hold(state: &ClusterState, server: usize, member: usize) -> bool {
    let process = &state.processes[server];
    process.only_member == Some(member)
        && process.can_be_held
        && process.health == Health::Serving
        && !state.costs(&[server]).contains(&Cost::LastApiServer)
}
