//! Fills a schedule's state with what the running cluster shows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::process::ProcessControl;
use crate::check::judge;
use crate::check::{Analysis, CheckOptions, Verdict};
use crate::cluster::{ClusterLink, EtcdMember, Server, Target};
use crate::config::address::AddressMove;
use crate::error::{Error, Result};
use crate::layout::Component;
use crate::live::health::observation::Observation;
use crate::live::health::observer::Observer;
use crate::live::health::quorum::ObservedMember;
use crate::model::LinkKind;
use crate::plan::Write;
use crate::plan::process_table::ProcessTable;
use crate::plan::restart_options::RestartOptions;
use crate::plan::schedule::{ClusterState, EtcdCluster, Need, Process};
use crate::time::Time;

/// By process.
type Observations = BTreeMap<usize, Observation>;

pub(super) struct RunningCluster<'a> {
    /// Its state is the one from when the change began.
    pub table: ProcessTable<'a>,
    pub observer: Observer<'a>,
    /// Set if the change gives a node another address.
    pub moved: Option<AddressMove>,
    /// The processes whose port could not be asked when the change began.
    unreachable: BTreeSet<usize>,
}

impl<'a> RunningCluster<'a> {
    /// The observer's two clusters hold the same nodes. `changed` are the files whose readers may need a restart.
    pub fn observe(
        observer: Observer<'a>,
        changed: &[Write],
        moved: Option<AddressMove>,
        restart: &RestartOptions,
    ) -> RunningCluster<'a> {
        let mut cluster = RunningCluster {
            table: ProcessTable::new(observer.connector.cluster, changed),
            observer,
            moved,
            unreachable: BTreeSet::new(),
        };
        let mut state = cluster.table.state.clone();
        let relevant = processes_where(&state, is_relevant);
        let observations = cluster.refresh(&relevant, &mut state);

        let before = cluster.observer.before.cluster;
        let analysis = Analysis::of_any(before, &CheckOptions::at(Time::now()), None);
        for (index, observation) in observations {
            if !observation.is_reachable {
                cluster.unreachable.insert(index);
            }
            let process = &mut state.processes[index];
            process.is_awaited = observation.is_reachable
                && (observation.health.may_serve() || cluster.should_recover(index, &analysis));
            if restart.command.is_some() {
                process.can_be_held = false;
            }
        }
        for etcd in &mut state.etcd {
            for member in &mut etcd.members {
                member.refuses_new_peers = cluster.refuses_new_peers(member.process);
            }
        }
        cluster.table.state = state;
        cluster
    }

    /// Enters in `state` the health of `processes`, and who votes in etcd. They must include every member.
    pub fn refresh(&self, processes: &[usize], state: &mut ClusterState) -> Observations {
        let sources = self.observer.connector.sources;
        let observed = sources.each(processes, |&process| {
            (process, self.observe_process(process))
        });
        let observations = Observations::from_iter(observed);
        for (&process, observation) in &observations {
            state.processes[process].health = observation.health;
        }
        // An external etcd has no members here. It is entered anew below, if it still matters.
        state.etcd.retain(|etcd| !etcd.members.is_empty());
        for etcd in &mut state.etcd {
            if let Some(members) = self.observed_members(etcd, &observations) {
                self.observer.count_voters(etcd, &members);
            }
        }
        let is_api_ailing = state
            .processes
            .iter()
            .any(|process| process.kind == Component::ApiServer && !process.health.may_serve());
        if state.etcd.is_empty()
            && is_api_ailing
            && let Some(voter) = self.observer.external_etcd()
        {
            state.etcd.push(EtcdCluster {
                members: Vec::new(),
                unseen_voters: vec![voter],
            });
        }
        observations
    }

    pub fn observe_process(&self, process: usize) -> Observation {
        let node = self.table.state.processes[process].node;
        self.observer.observe(node, self.table.programs[process])
    }

    pub fn was_reachable(&self, process: usize) -> bool {
        !self.unreachable.contains(&process)
    }

    pub fn control(&self, process: usize) -> Result<ProcessControl<'a>> {
        let machine = self.table.machine(process);
        let Some(store) = self.observer.connector.store(machine.index) else {
            return Err(Error::io(&machine.name, "cannot be reached"));
        };
        Ok(ProcessControl {
            store,
            program: self.table.programs[process],
        })
    }

    /// Such as "etcd on cp1".
    pub fn name(&self, process: usize) -> String {
        format!(
            "{} on {}",
            self.table.programs[process].name,
            self.table.machine(process).name
        )
    }

    /// `None` unless every member of `etcd` was observed.
    fn observed_members<'o>(
        &'o self,
        etcd: &EtcdCluster,
        observations: &'o Observations,
    ) -> Option<Vec<ObservedMember<'o>>> {
        let mut members = Vec::new();
        for scheduled in &etcd.members {
            members.push(ObservedMember {
                member: self.etcd_member(scheduled.process)?,
                observation: observations.get(&scheduled.process)?,
            });
        }
        Some(members)
    }

    fn etcd_member(&self, process: usize) -> Option<&'a EtcdMember> {
        let program = self.table.programs[process];
        let members = &self.table.machine(process).etcd;
        members
            .iter()
            .find(|member| Arc::ptr_eq(&member.peers.program, program))
    }

    /// Whether a process that does not serve now is expected to, once the change is made.
    fn should_recover(&self, process: usize, before: &Analysis) -> bool {
        let program = self.table.programs[process];
        let machine = self.table.machine(process);
        if program.kind == Component::Kubelet {
            return false;
        }
        self.moved
            .is_some_and(|moved| machine.has_address(moved.to))
            || machine.due_restarts.contains(&program.name)
            || has_pki_fault(before, machine.index)
    }

    /// Whether a member's old CAs refuse a peer's new certificate. etcd reloads its certificate and not its CAs.
    fn refuses_new_peers(&self, process: usize) -> bool {
        let Some(member) = self.etcd_member(process) else {
            return false;
        };
        let old_members = &self.observer.before.cluster.machines[member.peers.node].etcd;
        let Some(old) = old_members.iter().find(|old| old.name == member.name) else {
            return false;
        };
        let not_restarted = Target::Known(Arc::new(Server {
            trust: old.peers.trust.clone(),
            ..(*member.peers).clone()
        }));
        let after = self.table.cluster;
        let now = Time::now();
        let fails = |link: &ClusterLink| judge(after, link, now, now).verdict() == Verdict::Fails;
        for link in &after.links {
            let is_inbound = link
                .server()
                .is_some_and(|server| Arc::ptr_eq(server, &member.peers));
            if !is_inbound || !link.importance.is_listed() || fails(link) {
                continue;
            }
            let until_restart = ClusterLink {
                target: not_restarted.clone(),
                ..link.clone()
            };
            if fails(&until_restart) {
                return true;
            }
        }
        false
    }
}

pub(super) fn processes_where(
    state: &ClusterState,
    is_wanted: impl Fn(&Process) -> bool,
) -> Vec<usize> {
    (0..state.processes.len())
        .filter(|&index| is_wanted(&state.processes[index]))
        .collect()
}

/// Kubelets and proxies are many, and matter only if the change touches them.
fn is_relevant(process: &Process) -> bool {
    process.need != Need::Nothing || !matches!(process.kind, Component::Kubelet | Component::Proxy)
}

/// Whether a fault that the change may cure explains why the servers of this node do not serve.
fn has_pki_fault(analysis: &Analysis, node: usize) -> bool {
    let is_needed_by_node = |&index: &usize| {
        let link = &analysis.context.cluster.links[index];
        matches!(link.kind, LinkKind::EtcdPeer | LinkKind::EtcdClient) || link.client.node == node
    };
    analysis
        .errors()
        .any(|error| error.node() == node || error.links.iter().any(is_needed_by_node))
}
