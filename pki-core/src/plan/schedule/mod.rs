//! Orders restarts into waves, from health alone. Nothing here knows of files or connections.

mod state;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub(crate) use state::{Cost, EtcdCluster, Health, Member, Need, Process, State, UnseenVoter};

use crate::layout::Kind;

/// A batch of kubelets is a tenth of the nodes, within these bounds.
const SMALLEST_BATCH: usize = 5;
const LARGEST_BATCH: usize = 100;

/// Processes are named by their index in the [`State`].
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
pub(crate) struct Wave {
    pub steps: Vec<Step>,
    /// The processes that are new afterwards.
    pub renewed: Vec<usize>,
    /// Those, and whatever may go down with them.
    pub stopped: Vec<usize>,
    /// Gravest first.
    pub costs: Vec<Cost>,
}

impl Wave {
    pub fn awaited(&self) -> impl Iterator<Item = usize> {
        self.steps.iter().flat_map(|step| if let Step::Await(all) = step { &all[..] } else { &[] }).copied()
    }
}

/// Every wave, supposing that each goes well.
pub(crate) fn schedule(mut state: State) -> Vec<Wave> {
    let (mut scheduler, mut waves) = (Scheduler::new(&state), Vec::new());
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
    pub fn new(state: &State) -> Scheduler {
        let mut nodes: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (index, process) in state.processes.iter().enumerate() {
            nodes.entry(process.node).or_default().push(index);
        }
        let mut scheduler = Scheduler { nodes, is_agent: Vec::new(), has_canary_passed: false };
        let is_agent = |index: usize| {
            scheduler
                .taken_with(state, index)
                .all(|other| matches!(state.processes[other].kind, Kind::Kubelet | Kind::Proxy))
        };
        scheduler.is_agent = (0..state.processes.len()).map(is_agent).collect();
        scheduler
    }

    pub fn is_agent(&self, process: usize) -> bool {
        self.is_agent[process]
    }

    pub fn next(&self, state: &State) -> Option<Wave> {
        self.silent_kubelets(state)
            .or_else(|| self.outage(state))
            .or_else(|| self.control_plane(state))
            .or_else(|| self.agents(state))
    }

    /// Enters in `state` that the wave went well.
    pub fn record(&mut self, wave: &Wave, state: &mut State) {
        let mends_etcd = wave
            .awaited()
            .any(|index| state.processes[index].kind == Kind::Etcd && state.processes[index].health != Health::Serving);
        // An API server follows its etcd, down and up again, without a restart of its own.
        for server in state.processes.iter_mut().filter(|process| process.kind == Kind::ApiServer) {
            let is_left_away =
                |member: usize| wave.stopped.contains(&member) && wave.awaited().all(|own| own != member);
            match server.health {
                Health::NotServing if mends_etcd => server.health = Health::Unknown,
                Health::Serving if server.only_member.is_some_and(is_left_away) => server.health = Health::Unknown,
                _ => {}
            }
        }
        for index in &wave.stopped {
            let process = &mut state.processes[*index];
            self.has_canary_passed |=
                self.is_agent[*index] && process.kind == Kind::Kubelet && process.health.may_serve();
            if process.health != Health::Down {
                process.health = Health::NotServing;
            }
        }
        for index in &wave.renewed {
            state.processes[*index].need = Need::Nothing;
        }
        for index in wave.awaited() {
            state.processes[index].health = Health::Serving;
            state.processes[index].is_awaited = false;
        }
    }

    /// No static pod starts without its kubelet, and these have nothing to lose.
    fn silent_kubelets(&self, state: &State) -> Option<Wave> {
        let is_silent = |index: &usize| {
            let process = &state.processes[*index];
            self.is_agent[*index] && process.kind == Kind::Kubelet && process.is_due() && !process.health.may_serve()
        };
        let silent: Vec<usize> = (0..state.processes.len()).filter(is_silent).take(LARGEST_BATCH).collect();
        let mut wave = Wave::default();
        self.add_restart(state, &silent, &mut wave);
        (!silent.is_empty()).then_some(wave)
    }

    /// Without a quorum no member can be awaited alone, and none has anything to lose.
    fn outage(&self, state: &State) -> Option<Wave> {
        for etcd in state.etcd.iter().filter(|etcd| state.is_quorum_lost(etcd)) {
            let members: Vec<usize> = etcd.members.iter().map(|member| member.process).collect();
            let due: Vec<usize> = members.iter().copied().filter(|member| self.is_unit_due(state, *member)).collect();
            let mut wave = Wave::default();
            self.add_restart(state, &due, &mut wave);
            add_await(state, &members, &mut wave);
            if !wave.steps.is_empty() {
                return Some(Wave { costs: state.costs(&wave.stopped), ..wave });
            }
        }
        None
    }

    /// The node whose wave costs least. Mending an ailing one first may make the next one free.
    fn control_plane(&self, state: &State) -> Option<Wave> {
        let members = || state.etcd.iter().flat_map(|etcd| &etcd.members);
        let rank = |wave: &Wave| {
            let stopped = || wave.stopped.iter().map(|index| &state.processes[*index]);
            let has_member = stopped().any(|process| process.kind == Kind::Etcd);
            let mends_member = stopped().any(|process| process.kind == Kind::Etcd && process.health != Health::Serving);
            let mends_any = stopped().any(|process| process.health != Health::Serving);
            // The leader goes last, so that there is one election.
            let has_leader = members().any(|member| member.is_leader && wave.stopped.contains(&member.process));
            (wave.costs.first().copied(), !mends_member, !has_member, wave.stopped.is_empty(), !mends_any, has_leader)
        };
        let is_split = state.etcd.iter().any(|etcd| state.is_split(etcd));
        let waves = self.nodes.values().filter_map(|processes| self.node_wave(state, processes, is_split));
        // While etcd is split, nothing else could be awaited.
        let is_timely =
            |wave: &Wave| !is_split || wave.stopped.iter().any(|index| state.processes[*index].kind == Kind::Etcd);
        waves.filter(is_timely).min_by_key(rank)
    }

    /// etcd, then the API server, then the rest. Two members on one node take a wave each.
    fn node_wave(&self, state: &State, processes: &[usize], is_split: bool) -> Option<Wave> {
        let servers: Vec<usize> = processes.iter().copied().filter(|index| !self.is_agent[*index]).collect();
        let of_kinds = |kinds: &[Kind]| -> Vec<usize> {
            servers.iter().copied().filter(|index| kinds.contains(&state.processes[*index].kind)).collect()
        };
        let mut wave = Wave::default();
        let members = of_kinds(&[Kind::Etcd]);
        let due_members = members.iter().copied().filter(|member| self.is_unit_due(state, *member));
        let member = due_members.min_by_key(|member| state.costs(&[*member]).first().copied());
        let held =
            of_kinds(&[Kind::ApiServer]).into_iter().find(|server| !is_split && must_hold(state, *server, member));
        if let Some(server) = held {
            wave.steps.push(Step::Hold(server));
            wave.renewed.push(server);
            wave.stopped.push(server);
        }
        self.add_restart(state, member.as_slice(), &mut wave);
        if !is_split {
            let is_next = |other: &usize| Some(*other) == member || !self.is_unit_due(state, *other);
            add_await(state, &members.into_iter().filter(is_next).collect::<Vec<_>>(), &mut wave);
            wave.steps.extend(held.map(Step::Release));
            for kinds in
                [&[Kind::Kubelet][..], &[Kind::ApiServer], &[Kind::ControllerManager, Kind::Scheduler, Kind::Proxy]]
            {
                let stage = of_kinds(kinds);
                let due: Vec<usize> = stage.iter().copied().filter(|index| state.processes[*index].is_due()).collect();
                let known = wave.stopped.len();
                self.add_restart(state, &due, &mut wave);
                let taken = wave.stopped[known..].to_vec();
                add_await(state, &[taken, stage].concat(), &mut wave);
            }
        }
        (!wave.steps.is_empty()).then(|| Wave { costs: state.costs(&wave.stopped), ..wave })
    }

    /// One kubelet first: if it does not come back, the others still run.
    fn agents(&self, state: &State) -> Option<Wave> {
        let is_due = |index: &usize| self.is_agent[*index] && state.processes[*index].is_due();
        let mut due: Vec<usize> = (0..state.processes.len()).filter(is_due).collect();
        let is_kubelet = |index: &usize| state.processes[*index].kind == Kind::Kubelet;
        let runs_servers =
            |index: &usize| self.nodes[&state.processes[*index].node].iter().any(|other| !self.is_agent[*other]);
        let canary = due
            .iter()
            .copied()
            .filter(is_kubelet)
            .min_by_key(|index| (!state.processes[*index].is_awaited, runs_servers(index)));
        match canary {
            Some(canary) if !self.has_canary_passed => due = vec![canary],
            _ => due.truncate((self.nodes.len() / 10).clamp(SMALLEST_BATCH, LARGEST_BATCH)),
        }
        let mut wave = Wave::default();
        self.add_restart(state, &due, &mut wave);
        add_await(state, &due, &mut wave);
        (!due.is_empty()).then_some(wave)
    }

    fn add_restart(&self, state: &State, processes: &[usize], wave: &mut Wave) {
        let mut restarted = Vec::new();
        for index in processes.iter().copied() {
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

    /// The process itself is among them.
    fn taken_with<'s>(&'s self, state: &'s State, index: usize) -> impl Iterator<Item = usize> + 's {
        let process = &state.processes[index];
        let neighbours = self.nodes[&process.node].iter().copied();
        neighbours.filter(move |other| process.is_supervisor || state.processes[*other].unit == process.unit)
    }

    fn is_unit_due(&self, state: &State, index: usize) -> bool {
        let is_of_unit = |other: &usize| state.processes[*other].unit == state.processes[index].unit;
        self.taken_with(state, index).filter(is_of_unit).any(|other| state.processes[other].is_due())
    }
}

/// An API server whose etcd is away goes on accepting requests, and fails them. The last one is better left up.
fn must_hold(state: &State, server: usize, member: Option<usize>) -> bool {
    let process = &state.processes[server];
    member.is_some()
        && process.only_member == member
        && process.can_be_held
        && process.health == Health::Serving
        && !state.costs(&[server]).contains(&Cost::LastApiServer)
}

fn add_await(state: &State, processes: &[usize], wave: &mut Wave) {
    let waits_for_others = state.waits_for_others();
    let mut awaited = Vec::new();
    for index in processes.iter().copied() {
        let process = &state.processes[index];
        let is_away = wave.stopped.contains(&index);
        let is_expected = if is_away {
            process.is_awaited || process.health == Health::Serving
        } else {
            process.is_awaited && !process.health.may_serve()
        };
        let is_blocked = waits_for_others && !matches!(process.kind, Kind::Kubelet | Kind::Proxy);
        if is_expected && !is_blocked && !awaited.contains(&index) {
            awaited.push(index);
        }
    }
    if !awaited.is_empty() {
        wave.steps.push(Step::Await(awaited));
    }
}
