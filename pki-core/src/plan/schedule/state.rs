//! What is known of a cluster's processes, and what stopping some of them would cost.

use crate::layout::Kind;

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
    pub kind: Kind,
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
        self.need == Need::Restart || self.need == Need::RestartIfAiling && !self.health.may_serve()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct EtcdCluster {
    pub members: Vec<Member>,
    pub unseen_voters: Vec<UnseenVoter>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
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
pub(crate) struct State {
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

impl State {
    fn voters<'s>(&'s self, etcd: &'s EtcdCluster) -> impl Iterator<Item = (Option<usize>, Health)> + 's {
        let given = etcd.members.iter().filter(|member| member.votes);
        let given = given.map(|member| (Some(member.process), self.processes[member.process].health));
        given.chain(etcd.unseen_voters.iter().map(|voter| (None, voter.health)))
    }

    fn quorum(&self, etcd: &EtcdCluster) -> usize {
        self.voters(etcd).count() / 2 + 1
    }

    /// One member that serves has a leader, and so proves a quorum, whatever the others show.
    pub fn is_quorum_lost(&self, etcd: &EtcdCluster) -> bool {
        !self.is_any_serving(etcd)
            && self.voters(etcd).filter(|(_, health)| health.may_serve()).count() < self.quorum(etcd)
    }

    fn is_any_serving(&self, etcd: &EtcdCluster) -> bool {
        self.is_given_member_serving(etcd) || etcd.unseen_voters.iter().any(|voter| voter.health == Health::Serving)
    }

    fn is_given_member_serving(&self, etcd: &EtcdCluster) -> bool {
        etcd.members.iter().any(|member| self.processes[member.process].health == Health::Serving)
    }

    /// Whether etcd cannot serve these nodes until others are repaired too.
    pub fn waits_for_others(&self) -> bool {
        self.etcd.iter().any(|etcd| {
            let given = etcd.members.iter().filter(|member| member.votes).count();
            let sound = etcd.unseen_voters.iter().filter(|voter| voter.is_sound).count();
            !etcd.unseen_voters.is_empty() && !self.is_given_member_serving(etcd) && given + sound < self.quorum(etcd)
        })
    }

    /// What does not serve now may come up by itself, and pause again. That is no worse than at the start.
    #[cfg(feature = "live")]
    pub fn costs_already_paid(&self) -> Vec<Cost> {
        let mut paid = Vec::new();
        for (kind, cost) in [(Kind::ApiServer, Cost::LastApiServer), (Kind::Etcd, Cost::OnlyVoter)] {
            if !self.processes.iter().any(|process| process.kind == kind && process.health == Health::Serving) {
                paid.push(cost);
            }
        }
        paid
    }

    pub fn is_split(&self, etcd: &EtcdCluster) -> bool {
        etcd.members.iter().any(|member| {
            let process = &self.processes[member.process];
            member.votes && member.refuses_new_peers && process.is_due() && process.health.may_serve()
        })
    }

    /// What it would cost to have all of `stopped` away at once, gravest first.
    pub fn costs(&self, stopped: &[usize]) -> Vec<Cost> {
        let mut costs: Vec<Cost> = self.etcd.iter().filter_map(|etcd| self.cost_to_etcd(etcd, stopped)).collect();
        let is_cut_off = |index: usize, server: &Process| {
            stopped.contains(&index) || server.only_member.is_some_and(|member| stopped.contains(&member))
        };
        let (mut takes_one, mut leaves_one) = (false, false);
        for (index, server) in self.processes.iter().enumerate().filter(|(_, own)| own.kind == Kind::ApiServer) {
            if is_cut_off(index, server) {
                takes_one |= server.health.may_serve();
            } else {
                leaves_one |= server.health == Health::Serving;
            }
        }
        if takes_one && !leaves_one {
            costs.push(Cost::LastApiServer);
        }
        costs.sort_by(|a, b| b.cmp(a));
        costs.dedup();
        costs
    }

    fn cost_to_etcd(&self, etcd: &EtcdCluster, stopped: &[usize]) -> Option<Cost> {
        let is_stopped = |(process, _): &(Option<usize>, Health)| process.is_some_and(|own| stopped.contains(&own));
        let (leaving, staying): (Vec<_>, Vec<_>) = self.voters(etcd).partition(is_stopped);
        // A member that serves no client may still vote.
        if leaving.iter().all(|(_, health)| *health == Health::Down) || self.is_quorum_lost(etcd) {
            return None;
        }
        let proven = staying.iter().filter(|(_, health)| *health == Health::Serving).count();
        let possible = staying.iter().filter(|(_, health)| health.may_serve()).count();
        let is_proven_to_serve = leaving.iter().any(|(_, health)| *health == Health::Serving);
        let voters = leaving.len() + staying.len();
        if voters == 1 {
            Some(Cost::OnlyVoter)
        } else if voters > 2 && self.is_split(etcd) {
            Some(Cost::Split)
        } else if proven >= self.quorum(etcd) {
            None
        } else if possible >= self.quorum(etcd) && !is_proven_to_serve {
            Some(Cost::UnprovenQuorum)
        } else {
            Some(Cost::Quorum)
        }
    }
}
