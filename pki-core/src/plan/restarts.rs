//! Says what must restart after a change, and describes the waves in which it does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::Write;
use super::schedule::{self, Cost, EtcdCluster, Health, Member, Need, Process, State, Step, UnseenVoter};
use crate::LinkKind;
use crate::cluster::{Cluster, Launch, Link, Machine, Program, Target};
use crate::layout::Kind;
use crate::text::shell_word;

/// A component that must restart.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Restart {
    /// The node.
    pub node: String,
    /// The component.
    pub component: String,
    /// A shell command that does it on that node, if kubepki knows one.
    pub command: Option<String>,
}

/// Restarts that are finished, and healthy, before the next begin.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Wave {
    /// What restarts, in order.
    pub restarts: Vec<Restart>,
    /// The API server that is kept down while its etcd member is away.
    pub held: Option<Restart>,
    /// What the cluster may lose for the duration.
    pub warnings: Vec<String>,
    #[serde(skip)]
    #[cfg_attr(not(feature = "live"), expect(dead_code, reason = "only live restarts weigh them"))]
    pub(crate) costs: Vec<Cost>,
}

impl Cost {
    pub(crate) fn warning(self) -> &'static str {
        match self {
            Cost::LastApiServer => "no other API server is known to serve, so the API may pause",
            Cost::OnlyVoter => "etcd has one voting member, so it pauses",
            Cost::UnprovenQuorum => "too few other members could be asked, so etcd may pause",
            Cost::Split => "restarted members cannot talk to the others, so etcd pauses until most have restarted",
            Cost::Quorum => "too few other voting members serve, so etcd would lose its quorum",
        }
    }
}

/// A program, by its kind, node and name.
pub(crate) type ProgramId<'c> = (Kind, usize, &'c str);

/// The programs that read a changed file, or whose restart an earlier run left due.
pub(crate) fn needs<'c>(cluster: &'c Cluster, writes: &[Write]) -> BTreeMap<ProgramId<'c>, Need> {
    let changed: BTreeSet<(&str, &str)> = writes.iter().map(|write| (&*write.node, &*write.path)).collect();
    let nodes: BTreeSet<&str> = changed.iter().map(|(node, _)| *node).collect();
    let mut found = BTreeMap::new();
    for machine in cluster.machines.iter().filter(|machine| nodes.contains(&*machine.name)) {
        let node = &cluster.snapshot.nodes[machine.index];
        let inodes: BTreeSet<_> = node
            .present()
            .filter(|(_, file)| changed.contains(&(&*machine.name, &*file.real)))
            .filter_map(|(_, file)| file.stat.hard_link)
            .collect();
        let is_changed = |path: &str| {
            node.file(path).is_some_and(|file| {
                changed.contains(&(&*machine.name, &*file.real))
                    || file.stat.hard_link.is_some_and(|inode| inodes.contains(&inode))
            })
        };
        for file in &machine.files {
            let Some(program) = file.reader.as_ref().filter(|program| program.kind != Kind::EtcdClient) else {
                continue;
            };
            let is_setting_changed = file.origin.path().is_some_and(|path| is_changed(path));
            if is_setting_changed || is_changed(&file.path) {
                let need = if file.reloads && !is_setting_changed { Need::RestartIfAiling } else { Need::Restart };
                let known = found.entry((program.kind, machine.index, &*program.name)).or_insert(need);
                *known = need.max(*known);
            }
        }
    }
    for machine in &cluster.machines {
        for program in machine.programs.iter().filter(|program| machine.due_restarts.contains(&program.name)) {
            found.insert((program.kind, machine.index, &*program.name), Need::Restart);
        }
    }
    found
}

/// A cluster's programs, each with the process that stands for it in a schedule.
pub(crate) struct Roster<'c> {
    pub cluster: &'c Cluster<'c>,
    /// In the order of the state's processes.
    pub programs: Vec<&'c Arc<Program>>,
    pub state: State,
}

impl<'c> Roster<'c> {
    /// Supposes that everything serves, and that the settings name etcd's members.
    pub fn new(cluster: &'c Cluster<'c>, writes: &[Write]) -> Roster<'c> {
        let needs = needs(cluster, writes);
        let mut roster = Roster { cluster, programs: Vec::new(), state: State::default() };
        for machine in &cluster.machines {
            let first = roster.programs.len();
            for program in machine.programs.iter().filter(|program| program.kind != Kind::EtcdClient) {
                let is_same_command = |other: &&Arc<Program>| {
                    matches!(program.launch, Launch::Command(_)) && other.launch == program.launch
                };
                let unit = roster.programs[first..]
                    .iter()
                    .position(is_same_command)
                    .map_or(roster.programs.len(), |at| first + at);
                roster.state.processes.push(Process {
                    node: machine.index,
                    kind: program.kind,
                    health: Health::Serving,
                    need: needs.get(&(program.kind, machine.index, &*program.name)).copied().unwrap_or(Need::Nothing),
                    is_awaited: true,
                    unit,
                    is_supervisor: program.kind == Kind::Kubelet
                        && machine.layouts.iter().any(|layout| layout.supervises),
                    only_member: None,
                    can_be_held: matches!(program.launch, Launch::StaticPod(_)),
                });
                roster.programs.push(program);
            }
        }
        roster.add_etcd();
        roster
    }

    pub fn index_of(&self, program: &Arc<Program>) -> Option<usize> {
        self.programs.iter().position(|own| Arc::ptr_eq(own, program))
    }

    pub fn machine(&self, process: usize) -> &'c Machine {
        &self.cluster.machines[self.state.processes[process].node]
    }

    fn add_etcd(&mut self) {
        let cluster = self.cluster;
        let links: Vec<&Link> = cluster
            .links
            .iter()
            .filter(|link| matches!(link.kind, LinkKind::EtcdPeer | LinkKind::EtcdClient))
            .collect();
        let mut groups: BTreeMap<Option<usize>, (Vec<Member>, BTreeSet<&str>)> = BTreeMap::new();
        for member in cluster.machines.iter().flat_map(|machine| &machine.etcd) {
            let Some(process) = self.index_of(&member.peers.program) else { continue };
            let dials = || links.iter().filter(|link| Arc::ptr_eq(&link.client, &member.dialler));
            let (members, unseen) = groups.entry(dials().next().map(|link| link.group)).or_default();
            members.push(Member { process, votes: true, is_leader: false, refuses_new_peers: false });
            for link in dials() {
                if let Target::Absent(name) = &link.target {
                    unseen.insert(name);
                }
            }
        }
        for (members, unseen) in groups.into_values() {
            let voter = UnseenVoter { health: Health::Serving, is_sound: true };
            self.state.etcd.push(EtcdCluster { members, unseen_voters: vec![voter; unseen.len()] });
        }
        for machine in &cluster.machines {
            let Some(program) = machine.api.as_ref().map(|api| &api.server.program) else { continue };
            let mut dials =
                links.iter().filter(|link| link.client.node == machine.index && link.client.name == program.name);
            if let (Some(only), None) = (dials.next(), dials.next())
                && let Some(member) = only.server().filter(|server| server.node == machine.index)
                && let Some(server) = self.index_of(program)
            {
                self.state.processes[server].only_member = self.index_of(&member.program);
            }
        }
    }

    /// The waves in which something restarts.
    pub fn waves(&self) -> Vec<Wave> {
        let waves = schedule::schedule(self.state.clone());
        waves.iter().map(|wave| self.describe(wave)).filter(|wave| !wave.restarts.is_empty()).collect()
    }

    pub fn describe(&self, wave: &schedule::Wave) -> Wave {
        let warnings = wave.costs.iter().map(|cost| cost.warning().into()).collect();
        let mut described = Wave { restarts: Vec::new(), held: None, warnings, costs: wave.costs.clone() };
        for step in &wave.steps {
            match step {
                Step::Hold(server) => described.held = Some(self.restart(*server)),
                Step::Release(server) if self.state.processes[*server].is_due() => {
                    described.restarts.push(self.restart(*server))
                }
                Step::Restart(all) => described.restarts.extend(all.iter().map(|process| self.restart(*process))),
                Step::Release(_) | Step::Await(_) => {}
            }
        }
        described
    }

    fn restart(&self, process: usize) -> Restart {
        let (machine, program) = (self.machine(process), self.programs[process]);
        let command = match &program.launch {
            Launch::Unit(unit) => Some(format!("systemctl restart {}", shell_word(unit))),
            Launch::StaticPod(_) => stop_pod(machine, program),
            Launch::Command(command) => Some(command.clone()),
            Launch::Unmanaged => None,
        };
        Restart { node: machine.name.to_string(), component: program.name.to_string(), command }
    }
}

/// Labels match whole values, where `--name` takes a pattern that an application's pod may match too.
fn stop_pod(machine: &Machine, program: &Program) -> Option<String> {
    let pod = program.pod.as_ref()?;
    let namespace = format!("io.kubernetes.pod.namespace={}", pod.namespace);
    let name = format!("io.kubernetes.pod.name={}-{}", pod.name, machine.node_name);
    Some(format!(
        "crictl stop --timeout 30 $(crictl ps -q --label {} --label {})",
        shell_word(&namespace),
        shell_word(&name)
    ))
}
