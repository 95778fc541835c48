//! What is known of a cluster's processes, and what stopping some of them would cost.

use crate::layout::Component;

/// What was observed of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    Serving,
    /// It runs, and shows that it serves nobody.
    NotServing,
    Down,
    /// It could not be asked, or it refused kubepki. It may well serve others.
    Unknown,
}

impl Health {
    pub fn may_serve(self) -> bool {
        matches!(self, Health::Serving | Health::Unknown)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Nothing,
    /// It reloads the files that changed, if it works at all.
    RestartIfAiling,
    Restart,
}

#[derive(Clone, Debug)]
pub(crate) struct Process {
    pub node: usize,
    pub kind: Component,
    pub health: Health,
    pub need: Need,
    /// It should serve once the change is made, and has not been waited for yet.
    pub is_awaited: bool,
    /// Processes of one unit restart as one.
    pub unit: usize,
    /// Its restart may take every process of the node along.
    pub is_supervisor: bool,
    /// For an API server: the member that is its only way into etcd.
    pub only_member: Option<usize>,
    /// It can be kept from running for a while.
    pub can_be_held: bool,
}

impl Process {
    pub fn is_due(&self) -> bool {
        match self.need {
            Need::Nothing => false,
            Need::RestartIfAiling => !self.health.may_serve(),
            Need::Restart => true,
        }
    }

    pub fn is_node_agent(&self) -> bool {
        matches!(self.kind, Component::Kubelet | Component::Proxy)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct EtcdCluster {
    pub members: Vec<MemberState>,
    pub unseen_voters: Vec<UnseenVoter>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MemberState {
    pub process: usize,
    /// A learner does not, nor does a member that was removed.
    pub votes: bool,
    pub is_leader: bool,
    /// Until it restarts, it refuses the certificates that the others get.
    pub refuses_new_peers: bool,
}

/// A member on a node that was not given.
#[derive(Clone, Copy, Debug)]
pub(crate) struct UnseenVoter {
    pub health: Health,
    /// It and the members given accept each other's certificates, once the change is made.
    pub is_sound: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ClusterState {
    pub processes: Vec<Process>,
    pub etcd: Vec<EtcdCluster>,
}

/// What a wave takes away, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cost {
    LastApiServer,
    /// etcd has one voter.
    OnlyVoter,
    /// Too few of the other voters could be asked.
    UnprovenQuorum,
    /// Members that have restarted cannot talk to those that have not.
    Split,
    Quorum,
}

/// A voting member.
struct Voter {
    /// `None` on a node that was not given.
    process: Option<usize>,
    health: Health,
}

impl EtcdCluster {
    fn given_voters(&self) -> usize {
        self.members.iter().filter(|member| member.votes).count()
    }

    fn quorum(&self) -> usize {
        (self.given_voters() + self.unseen_voters.len()) / 2 + 1
    }
}

impl ClusterState {
    /// Those of `processes` that are of one of these kinds.
    pub(super) fn of_kinds(&self, processes: &[usize], kinds: &[Component]) -> Vec<usize> {
        let mut found = processes.to_vec();
        found.retain(|index| kinds.contains(&self.processes[*index].kind));
        found
    }

    fn voters(&self, etcd: &EtcdCluster) -> Vec<Voter> {
        let mut voters = Vec::new();
        for member in etcd.members.iter().filter(|member| member.votes) {
            voters.push(Voter {
                process: Some(member.process),
                health: self.processes[member.process].health,
            });
        }
        for unseen in &etcd.unseen_voters {
            voters.push(Voter {
                process: None,
                health: unseen.health,
            });
        }
        voters
    }

    /// One member that serves has a leader, and so proves a quorum, whatever the others show.
    pub fn is_quorum_lost(&self, etcd: &EtcdCluster) -> bool {
        let mut unseen = etcd.unseen_voters.iter();
        if self.is_given_member_serving(etcd) || unseen.any(|voter| voter.health == Health::Serving)
        {
            return false;
        }
        let voters = self.voters(etcd);
        voters
            .iter()
            .filter(|voter| voter.health.may_serve())
            .count()
            < etcd.quorum()
    }

    fn is_given_member_serving(&self, etcd: &EtcdCluster) -> bool {
        let mut members = etcd.members.iter();
        members.any(|member| self.processes[member.process].health == Health::Serving)
    }

    /// Whether etcd cannot serve these nodes until others are repaired too.
    pub fn waits_for_others(&self) -> bool {
        self.etcd.iter().any(|etcd| {
            let sound = etcd.unseen_voters.iter().filter(|voter| voter.is_sound);
            !etcd.unseen_voters.is_empty()
                && !self.is_given_member_serving(etcd)
                && etcd.given_voters() + sound.count() < etcd.quorum()
        })
    }

    /// What does not serve now may come up by itself, and pause again. That is no worse than at the start.
    #[cfg(feature = "live")]
    pub fn costs_already_paid(&self) -> Vec<Cost> {
        let serves = |kind| {
            let mut processes = self.processes.iter();
            processes.any(|process| process.kind == kind && process.health == Health::Serving)
        };
        let mut paid = Vec::new();
        if !serves(Component::ApiServer) {
            paid.push(Cost::LastApiServer);
        }
        if !serves(Component::Etcd) {
            paid.push(Cost::OnlyVoter);
        }
        paid
    }

    pub fn is_split(&self, etcd: &EtcdCluster) -> bool {
        etcd.members.iter().any(|member| {
            let process = &self.processes[member.process];
            member.votes
                && member.refuses_new_peers
                && process.is_due()
                && process.health.may_serve()
        })
    }

    /// What it would cost to have all of `stopped` away at once, gravest first.
    pub fn costs(&self, stopped: &[usize]) -> Vec<Cost> {
        let mut costs = Vec::new();
        for etcd in &self.etcd {
            costs.extend(self.cost_to_etcd(etcd, stopped));
        }
        if self.takes_last_api_server(stopped) {
            costs.push(Cost::LastApiServer);
        }
        costs.sort_by(|a, b| b.cmp(a));
        costs.dedup();
        costs
    }

    fn takes_last_api_server(&self, stopped: &[usize]) -> bool {
        let mut takes_one = false;
        for (index, server) in self.processes.iter().enumerate() {
            if server.kind != Component::ApiServer {
                continue;
            }
            let loses_etcd = server
                .only_member
                .is_some_and(|member| stopped.contains(&member));
            if stopped.contains(&index) || loses_etcd {
                takes_one |= server.health.may_serve();
            } else if server.health == Health::Serving {
                return false;
            }
        }
        takes_one
    }

    fn cost_to_etcd(&self, etcd: &EtcdCluster, stopped: &[usize]) -> Option<Cost> {
        let mut leaving = Vec::new();
        let mut staying = Vec::new();
        for voter in self.voters(etcd) {
            match voter.process {
                Some(process) if stopped.contains(&process) => leaving.push(voter.health),
                _ => staying.push(voter.health),
            }
        }
        // A member that serves no client may still vote.
        if leaving.iter().all(|health| *health == Health::Down) || self.is_quorum_lost(etcd) {
            return None;
        }
        let proven = staying.iter().filter(|health| **health == Health::Serving);
        let possible = staying.iter().filter(|health| health.may_serve());
        let voters = leaving.len() + staying.len();
        if voters == 1 {
            Some(Cost::OnlyVoter)
        } else if voters > 2 && self.is_split(etcd) {
            Some(Cost::Split)
        } else if proven.count() >= etcd.quorum() {
            None
        } else if possible.count() >= etcd.quorum() && !leaving.contains(&Health::Serving) {
            Some(Cost::UnprovenQuorum)
        } else {
            Some(Cost::Quorum)
        }
    }
}
