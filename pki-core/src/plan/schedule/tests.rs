use super::*;
use crate::layout::Component;

fn process(node: usize, kind: Component, unit: usize) -> Process {
    Process {
        node,
        kind,
        health: Health::Serving,
        need: Need::Nothing,
        is_awaited: true,
        unit,
        is_supervisor: false,
        only_member: None,
        can_be_held: true,
    }
}

/// Node `n` runs the member `3 * n`, the API server `3 * n + 1` and the kubelet `3 * n + 2`.
fn stacked(nodes: usize) -> ClusterState {
    let mut state = ClusterState {
        processes: Vec::new(),
        etcd: vec![EtcdCluster::default()],
    };
    for node in 0..nodes {
        let member = 3 * node;
        state.processes.push(process(node, Component::Etcd, member));
        state.processes.push(Process {
            only_member: Some(member),
            ..process(node, Component::ApiServer, member + 1)
        });
        state
            .processes
            .push(process(node, Component::Kubelet, member + 2));
        state.etcd[0].members.push(MemberState {
            process: member,
            votes: true,
            is_leader: node == 0,
            refuses_new_peers: false,
        });
    }
    state
}

fn all_of(mut state: ClusterState, kind: Component, need: Need, health: Health) -> ClusterState {
    for process in state
        .processes
        .iter_mut()
        .filter(|process| process.kind == kind)
    {
        (process.need, process.health) = (need, health);
    }
    state
}

fn stopped(state: ClusterState) -> Vec<Vec<usize>> {
    schedule(state)
        .into_iter()
        .map(|wave| wave.stopped)
        .collect()
}

#[test]
fn a_stacked_api_server_is_held_while_its_member_restarts_and_the_leader_goes_last() {
    let state = all_of(stacked(3), Component::Etcd, Need::Restart, Health::Serving);
    let steps = [
        Step::Hold(4),
        Step::Restart(vec![3]),
        Step::Await(vec![3]),
        Step::Release(4),
        Step::Await(vec![4]),
    ];
    assert_eq!(schedule(state.clone())[0].steps, steps);
    assert_eq!(stopped(state), [[4, 3], [7, 6], [1, 0]]);
}

#[test]
fn members_restart_together_only_when_quorum_is_proven_lost() {
    let outage = all_of(
        stacked(3),
        Component::ApiServer,
        Need::Nothing,
        Health::Down,
    );
    assert_eq!(
        stopped(all_of(
            outage.clone(),
            Component::Etcd,
            Need::Restart,
            Health::NotServing
        ))[0],
        [0, 3, 6]
    );
    let refusing = schedule(all_of(
        outage,
        Component::Etcd,
        Need::Restart,
        Health::Unknown,
    ));
    assert!(refusing.iter().all(|wave| wave.stopped.len() == 1));
    assert_eq!(refusing[0].costs, [Cost::UnprovenQuorum]);
}

#[test]
fn a_learner_does_not_make_a_quorum() {
    let mut state = all_of(stacked(3), Component::Etcd, Need::Restart, Health::Serving);
    state.etcd[0].members[2].votes = false;
    let costs: Vec<_> = schedule(state).into_iter().map(|wave| wave.costs).collect();
    assert_eq!(costs, [vec![], vec![Cost::Quorum], vec![Cost::Quorum]]);
}

#[test]
fn a_node_that_waits_for_others_awaits_nothing() {
    let state = all_of(
        stacked(1),
        Component::Etcd,
        Need::RestartIfAiling,
        Health::NotServing,
    );
    let mut state = all_of(state, Component::ApiServer, Need::Restart, Health::Down);
    state.etcd[0].unseen_voters = vec![
        UnseenVoter {
            health: Health::NotServing,
            is_sound: false
        };
        2
    ];
    assert!(
        schedule(state.clone())
            .iter()
            .all(|wave| wave.awaited().is_empty())
    );
    state.etcd[0].unseen_voters[0].is_sound = true;
    assert_eq!(
        schedule(state)
            .iter()
            .flat_map(ScheduledWave::awaited)
            .collect::<Vec<_>>(),
        [0, 1]
    );
}

#[test]
fn silent_kubelets_go_first_and_the_others_follow_a_canary_in_batches() {
    let mut state = stacked(1);
    state
        .processes
        .extend((1..=12).map(|node| process(node, Component::Kubelet, 10 + node)));
    let mut state = all_of(state, Component::Kubelet, Need::Restart, Health::Serving);
    (state.processes[9].health, state.processes[9].is_awaited) = (Health::Down, false);
    let waves = schedule(state);
    assert_eq!(waves[0].steps, [Step::Restart(vec![9])]);
    assert_eq!(
        waves[1].steps,
        [Step::Restart(vec![3]), Step::Await(vec![3])]
    );
    assert_eq!(
        waves
            .iter()
            .map(|wave| wave.stopped.len())
            .collect::<Vec<_>>(),
        [1, 1, 5, 5, 1]
    );
}

#[test]
fn a_kubelet_that_supervises_a_member_restarts_as_carefully_as_the_member() {
    let mut state = all_of(
        stacked(3),
        Component::Kubelet,
        Need::Restart,
        Health::Serving,
    );
    for kubelet in [2, 5, 8] {
        state.processes[kubelet].is_supervisor = true;
    }
    assert_eq!(stopped(state.clone()), [[3, 4, 5], [6, 7, 8], [0, 1, 2]]);
    (state.processes[3].health, state.processes[3].is_awaited) = (Health::Down, false);
    assert_eq!(schedule(state)[1].costs, [Cost::Quorum]);
}

#[cfg(feature = "live")]
#[test]
fn a_pause_of_the_api_costs_nothing_while_no_server_serves() {
    let mut state = stacked(1);
    assert_eq!(state.costs_already_paid(), []);
    state.processes[1].health = Health::Down;
    assert_eq!(state.costs_already_paid(), [Cost::LastApiServer]);
}

/// A cluster as it really is, and as kubepki would see it.
struct World {
    seen: ClusterState,
    is_up: Vec<bool>,
    unseen_up: usize,
}

impl World {
    fn generate(random: &mut fastrand::Rng) -> World {
        let mut seen = stacked(random.usize(1..=7));
        for member in &mut seen.etcd[0].members[1..] {
            member.votes = random.u8(..5) > 0;
        }
        let (style, is_external) = (random.u8(..4), random.u8(..4) == 0);
        for process in &mut seen.processes {
            process.need = [Need::Nothing, Need::RestartIfAiling, Need::Restart][random.usize(..3)];
            process.unit = if style == 0 {
                process.node
            } else {
                process.unit
            };
            process.is_supervisor = style == 1 && process.kind == Component::Kubelet;
            process.can_be_held = style != 0;
            process.only_member = process.only_member.filter(|_| !is_external);
        }
        let is_up = seen.processes.iter().map(|_| random.u8(..4) > 0).collect();
        let unseen: Vec<bool> = (0..random.usize(..3)).map(|_| random.bool()).collect();
        seen.etcd[0].unseen_voters = vec![
            UnseenVoter {
                health: Health::Down,
                is_sound: true
            };
            unseen.len()
        ];
        let mut world = World {
            seen,
            is_up,
            unseen_up: unseen.iter().filter(|is_up| **is_up).count(),
        };
        let mut observe = |is_up: bool, serves: bool| match (random.u8(..6), is_up, serves) {
            (0, ..) => Health::Unknown,
            (_, false, _) => Health::Down,
            (_, true, false) => Health::NotServing,
            (_, true, true) => Health::Serving,
        };
        let has_quorum = world.has_quorum(&[]);
        for (index, is_up) in unseen.into_iter().enumerate() {
            world.seen.etcd[0].unseen_voters[index].health = observe(is_up, has_quorum);
        }
        for index in 0..world.is_up.len() {
            world.seen.processes[index].health =
                observe(world.is_up[index], world.serves(index, &[]));
        }
        world
    }

    fn has_quorum(&self, away: &[usize]) -> bool {
        let voters: Vec<_> = self.seen.etcd[0]
            .members
            .iter()
            .filter(|member| member.votes)
            .collect();
        let up = voters
            .iter()
            .filter(|member| self.is_up[member.process] && !away.contains(&member.process))
            .count();
        2 * (up + self.unseen_up) > voters.len() + self.seen.etcd[0].unseen_voters.len()
    }

    fn serves(&self, index: usize, away: &[usize]) -> bool {
        let process = &self.seen.processes[index];
        let runs = |other: usize| self.is_up[other] && !away.contains(&other);
        runs(index)
            && process.only_member.is_none_or(runs)
            && (process.kind == Component::Kubelet || self.has_quorum(away))
    }

    fn has_api(&self, away: &[usize]) -> bool {
        (0..self.is_up.len()).any(|index| {
            self.seen.processes[index].kind == Component::ApiServer && self.serves(index, away)
        })
    }
}

#[test]
fn no_wave_takes_a_quorum_or_the_last_api_server_unless_it_says_so() {
    let (mut free_waves, mut costly_waves) = (0, 0);
    for seed in 0..5_000 {
        let mut world = World::generate(&mut fastrand::Rng::with_seed(seed));
        let waves = schedule(world.seen.clone());
        for wave in &waves {
            let warns_of_etcd = wave.costs.iter().any(|cost| *cost != Cost::LastApiServer);
            assert!(
                warns_of_etcd || world.has_quorum(&wave.stopped) || !world.has_quorum(&[]),
                "seed {seed}: {wave:?}"
            );
            assert!(
                !wave.costs.is_empty() || world.has_api(&wave.stopped) || !world.has_api(&[]),
                "seed {seed}: {wave:?}"
            );
            if wave.costs.is_empty() {
                free_waves += 1;
            } else {
                costly_waves += 1;
            }
            // What is not awaited may stay away. What is awaited comes back, or no further wave is begun.
            for index in &wave.stopped {
                world.is_up[*index] = false;
            }
            for index in wave.awaited() {
                world.is_up[index] = true;
            }
            if wave
                .awaited()
                .iter()
                .any(|index| !world.serves(*index, &[]))
            {
                break;
            }
        }
        for (index, process) in world
            .seen
            .processes
            .iter()
            .enumerate()
            .filter(|(_, process)| process.need == Need::Restart)
        {
            let times = waves
                .iter()
                .filter(|wave| wave.renewed.contains(&index))
                .count();
            assert!(times >= 1, "seed {seed}: {process:?} is never restarted");
        }
    }
    assert!(
        free_waves > 2 * costly_waves && costly_waves > 1_000,
        "{free_waves} free, {costly_waves} costly"
    );
}
