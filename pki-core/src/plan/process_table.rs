//! Turns a cluster's programs into the processes of a schedule, and the schedule's waves into a plan's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::readers::needs;
use super::restarts::{Restart, Wave};
use super::schedule::{
    ClusterState, EtcdCluster, Health, MemberState, Need, Process, ScheduledWave, Step,
    UnseenVoter, schedule,
};
use super::write::Write;
use crate::cluster::{Cluster, ClusterLink, Launch, Machine, Program, Target};
use crate::layout::Component;
use crate::text::shell_word;

/// A cluster's programs, each with the process that stands for it in a schedule.
pub(crate) struct ProcessTable<'c> {
    pub cluster: &'c Cluster<'c>,
    /// In the order of the state's processes.
    pub programs: Vec<&'c Arc<Program>>,
    pub state: ClusterState,
}

/// The members of one etcd cluster, by their settings.
#[derive(Default)]
struct ConfiguredMembers<'c> {
    given: Vec<MemberState>,
    unseen: BTreeSet<&'c str>,
}

impl<'c> ProcessTable<'c> {
    /// Supposes that everything serves, and that the settings name etcd's members.
    pub fn new(cluster: &'c Cluster<'c>, writes: &[Write]) -> ProcessTable<'c> {
        let needs = needs(cluster, writes);
        let mut table = ProcessTable {
            cluster,
            programs: Vec::new(),
            state: ClusterState::default(),
        };
        for machine in &cluster.machines {
            let first_of_node = table.programs.len();
            for program in &machine.programs {
                if program.kind == Component::EtcdClient {
                    continue;
                }
                let need = needs.get(&(program.kind, machine.index, &*program.name));
                let is_supervised = machine.layouts.iter().any(|layout| layout.supervises);
                table.state.processes.push(Process {
                    node: machine.index,
                    kind: program.kind,
                    health: Health::Serving,
                    need: need.copied().unwrap_or(Need::Nothing),
                    is_awaited: true,
                    unit: table.unit_of(program, first_of_node),
                    is_supervisor: program.kind == Component::Kubelet && is_supervised,
                    only_member: None,
                    can_be_held: matches!(program.launch, Launch::StaticPod(_)),
                });
                table.programs.push(program);
            }
        }
        let mut etcd_links: Vec<&ClusterLink> = cluster.links.iter().collect();
        etcd_links.retain(|link| link.kind.is_etcd());
        table.add_etcd_clusters(&etcd_links);
        table.add_only_members(&etcd_links);
        table
    }

    /// Programs of a node that one command restarts are one unit, which the first of them names.
    fn unit_of(&self, program: &Program, first_of_node: usize) -> usize {
        if let Launch::Command(_) = program.launch {
            for index in first_of_node..self.programs.len() {
                if self.programs[index].launch == program.launch {
                    return index;
                }
            }
        }
        self.programs.len()
    }

    pub fn index_of(&self, program: &Arc<Program>) -> Option<usize> {
        let mut programs = self.programs.iter();
        programs.position(|known| Arc::ptr_eq(known, program))
    }

    pub fn machine(&self, process: usize) -> &'c Machine {
        &self.cluster.machines[self.state.processes[process].node]
    }

    fn add_etcd_clusters(&mut self, links: &[&'c ClusterLink]) {
        let mut clusters: BTreeMap<Option<usize>, ConfiguredMembers> = BTreeMap::new();
        for member in self
            .cluster
            .machines
            .iter()
            .flat_map(|machine| &machine.etcd)
        {
            let Some(process) = self.index_of(&member.peers.program) else {
                continue;
            };
            let mut to_peers = links.to_vec();
            to_peers.retain(|link| Arc::ptr_eq(&link.client, &member.dialler));
            let etcd_cluster = to_peers.first().map(|link| link.etcd_cluster);
            let members = clusters.entry(etcd_cluster).or_default();
            members.given.push(MemberState {
                process,
                votes: true,
                is_leader: false,
                refuses_new_peers: false,
            });
            for link in to_peers {
                if let Target::Absent(name) = &link.target {
                    members.unseen.insert(name);
                }
            }
        }
        for members in clusters.into_values() {
            let voter = UnseenVoter {
                health: Health::Serving,
                is_sound: true,
            };
            self.state.etcd.push(EtcdCluster {
                members: members.given,
                unseen_voters: vec![voter; members.unseen.len()],
            });
        }
    }

    /// Notes each API server that dials the member on its node, and no other.
    fn add_only_members(&mut self, links: &[&ClusterLink]) {
        for machine in &self.cluster.machines {
            let Some(api) = &machine.api else {
                continue;
            };
            let program = &api.server.program;
            let mut dialled = links.to_vec();
            dialled.retain(|link| {
                link.client.node == machine.index && *link.client.name() == *program.name
            });
            if let [only] = dialled[..]
                && let Some(member) = only.server()
                && member.node == machine.index
                && let Some(server) = self.index_of(program)
            {
                self.state.processes[server].only_member = self.index_of(&member.program);
            }
        }
    }

    /// The waves in which something restarts.
    pub fn waves(&self) -> Vec<Wave> {
        let mut waves = Vec::new();
        for scheduled in schedule(self.state.clone()) {
            let wave = self.describe(&scheduled);
            if !wave.restarts.is_empty() {
                waves.push(wave);
            }
        }
        waves
    }

    pub fn describe(&self, wave: &ScheduledWave) -> Wave {
        let mut restarts = Vec::new();
        let mut held = None;
        for step in &wave.steps {
            match step {
                Step::Hold(server) => held = Some(self.restart(*server)),
                Step::Release(server) if self.state.processes[*server].is_due() => {
                    restarts.push(self.restart(*server));
                }
                Step::Restart(processes) => {
                    restarts.extend(processes.iter().map(|process| self.restart(*process)));
                }
                Step::Release(_) | Step::Await(_) => {}
            }
        }
        let warnings = wave.costs.iter().map(|cost| cost.warning().into());
        Wave {
            restarts,
            held,
            warnings: warnings.collect(),
            costs: wave.costs.clone(),
        }
    }

    fn restart(&self, process: usize) -> Restart {
        let machine = self.machine(process);
        let program = self.programs[process];
        let command = match &program.launch {
            Launch::Unit(unit) => Some(format!("systemctl restart {}", shell_word(unit))),
            Launch::StaticPod(_) => stop_pod(machine, program),
            Launch::Command(command) => Some(command.clone()),
            Launch::Unmanaged => None,
        };
        Restart {
            node: machine.name.to_string(),
            component: program.name.to_string(),
            command,
            object: None,
        }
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
