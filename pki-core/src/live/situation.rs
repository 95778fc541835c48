//! Fills a schedule's state with what the running cluster shows.

use std::sync::Arc;

use super::health::{Observer, Sighting};
use super::process::Control;
use super::quorum::seat_of;
use super::reach::Reach;
use super::{LiveOptions, RestartOptions};
use crate::check::Analysis;
use crate::check::judge::judge;
use crate::cluster::{Cluster, EtcdMember, Launch, Link, Server, Target};
use crate::error::{Error, Result};
use crate::layout::Kind;
use crate::plan::Write;
use crate::plan::restarts::Roster;
use crate::plan::schedule::{Cost, EtcdCluster, Health, Need, State, schedule};
use crate::{CheckOptions, LinkKind, Sources, Time, Verdict};

pub(super) struct Situation<'a> {
    pub roster: Roster<'a>,
    pub observer: Observer<'a>,
    /// For each process: whether its port could be asked when the change began.
    pub can_be_asked: Vec<bool>,
}

impl<'a> Situation<'a> {
    /// `before` and `after` hold the same nodes. `changed` are the files whose readers may need a restart.
    pub fn observe(
        sources: &'a Sources,
        before: &'a Cluster<'a>,
        after: &'a Cluster<'a>,
        changed: &[Write],
        restart: &RestartOptions,
        options: &LiveOptions,
    ) -> Situation<'a> {
        let observer = Observer {
            reach: Reach::new(sources, after, options.timeout),
            earlier: Reach::new(sources, before, options.timeout),
        };
        let roster = Roster::new(after, changed);
        let mut state = roster.state.clone();
        let mut situation = Situation { roster, observer, can_be_asked: vec![true; state.processes.len()] };
        let is_of_interest = |index: &usize| {
            state.processes[*index].need != Need::Nothing
                || !matches!(state.processes[*index].kind, Kind::Kubelet | Kind::Proxy)
        };
        let observed: Vec<usize> = (0..state.processes.len()).filter(is_of_interest).collect();
        let sightings = situation.look_at(&observed, &mut state);
        let analysis = Analysis::of_any(before, &CheckOptions::at(Time::now()), None);
        for (index, sighting) in observed.into_iter().zip(sightings) {
            situation.can_be_asked[index] = sighting.can_be_asked;
            let is_resumed =
                situation.roster.machine(index).due_restarts.contains(&situation.roster.programs[index].name);
            let process = &mut state.processes[index];
            let is_mended = process.kind != Kind::Kubelet && (is_resumed || has_pki_reason(&analysis, process.node));
            process.is_awaited = sighting.can_be_asked && (sighting.health.may_serve() || is_mended);
            process.can_be_held &= restart.command.is_none();
        }
        for member in state.etcd.iter_mut().flat_map(|etcd| &mut etcd.members) {
            member.refuses_new_peers = situation.refuses_new_peers(member.process, before);
        }
        situation.roster.state = state;
        situation
    }

    /// Enters in `state` the health of these processes, and who votes in etcd. They must include every member.
    pub fn look_at(&self, processes: &[usize], state: &mut State) -> Vec<Sighting> {
        let sightings = self.observer.reach.sources.each(processes, |index| self.sight(*index));
        for (index, sighting) in processes.iter().zip(&sightings) {
            state.processes[*index].health = sighting.health;
        }
        let sighting_of = |process: usize| Some(&sightings[processes.iter().position(|own| *own == process)?]);
        state.etcd.retain(|etcd| !etcd.members.is_empty());
        for etcd in &mut state.etcd {
            let members =
                etcd.members.iter().map(|member| self.member(member.process).zip(sighting_of(member.process)));
            if let Some(members) = members.collect::<Option<Vec<_>>>() {
                self.count_voters(etcd, &members);
            }
        }
        let is_api_ailing =
            state.processes.iter().any(|process| process.kind == Kind::ApiServer && !process.health.may_serve());
        if state.etcd.is_empty() && is_api_ailing {
            let external = self.observer.external_etcd();
            state.etcd.extend(external.map(|voter| EtcdCluster { members: Vec::new(), unseen_voters: vec![voter] }));
        }
        sightings
    }

    pub fn sight(&self, process: usize) -> Sighting {
        self.observer.sight(self.roster.state.processes[process].node, self.roster.programs[process])
    }

    fn count_voters(&self, etcd: &mut EtcdCluster, members: &[(&EtcdMember, &Sighting)]) {
        let (first, _) = members[0];
        let unseen = match self.observer.seats(members) {
            Some(mut seats) => {
                for (own, (member, sighting)) in etcd.members.iter_mut().zip(members) {
                    let seat = seat_of(member, sighting, &seats).map(|seat| (seat.id, seat.is_learner));
                    own.votes = seat.is_some_and(|(_, is_learner)| !is_learner);
                    own.is_leader = sighting.status.as_ref().is_some_and(|(status, _)| status.leader == status.member);
                    seats.retain(|other| seat.is_none_or(|(id, _)| other.id != id));
                }
                seats.retain(|seat| !seat.is_learner);
                seats
            }
            None => self.observer.configured_seats(first),
        };
        etcd.unseen_voters = self.observer.reach.sources.each(&unseen, |seat| self.observer.unseen_voter(seat, first));
    }

    fn member(&self, process: usize) -> Option<&'a EtcdMember> {
        self.roster
            .machine(process)
            .etcd
            .iter()
            .find(|member| Arc::ptr_eq(&member.peers.program, self.roster.programs[process]))
    }

    /// etcd reloads its certificate and not its CAs.
    fn refuses_new_peers(&self, process: usize, before: &Cluster) -> bool {
        let (after, now) = (self.roster.cluster, Time::now());
        let Some(member) = self.member(process) else { return false };
        let Some(old) = before.machines[member.peers.node].etcd.iter().find(|old| old.name == member.name) else {
            return false;
        };
        let running = Target::Known(Arc::new(Server { trust: old.peers.trust.clone(), ..(*member.peers).clone() }));
        let fails = |link: &Link| judge(after, link, now, now).verdict() == Verdict::Fails;
        let mut inbound =
            after.links.iter().filter(|link| link.server().is_some_and(|server| Arc::ptr_eq(server, &member.peers)));
        inbound.any(|link| {
            link.weight.is_listed() && !fails(link) && fails(&Link { target: running.clone(), ..link.clone() })
        })
    }

    pub fn control(&self, process: usize) -> Result<Control<'a>> {
        let handle = self.observer.reach.handle(self.roster.state.processes[process].node);
        let handle = handle.ok_or_else(|| Error::io(&self.roster.machine(process).name, "cannot be reached"))?;
        Ok(Control { handle, program: self.roster.programs[process] })
    }

    pub fn name(&self, process: usize) -> String {
        format!("{} on {}", self.roster.programs[process].name, self.roster.machine(process).name)
    }

    /// Refuses, before anything is written, what could only end half done or take a working etcd down.
    pub fn require_possible(&self, restart: &RestartOptions) -> Result<()> {
        for wave in schedule(self.roster.state.clone()) {
            for process in wave.renewed.iter().copied() {
                let why = if wave.costs.contains(&Cost::Quorum) {
                    Some(
                        "too few other voting members serve, and etcd would lose its quorum, as it does without one of two members; bring back any that are down, or apply without --restart and restart it when a pause suits you",
                    )
                } else {
                    self.obstacle(process, restart)?
                };
                if let Some(why) = why {
                    let is_member = |index: &usize| {
                        wave.costs.contains(&Cost::Quorum) && self.roster.programs[*index].kind == Kind::Etcd
                    };
                    let name = self.name(wave.stopped.iter().copied().find(is_member).unwrap_or(process));
                    return Err(Error::refused(format!(
                        "nothing is changed, since {name} could not be restarted safely: {why}"
                    )));
                }
            }
        }
        Ok(())
    }

    fn obstacle(&self, process: usize, restart: &RestartOptions) -> Result<Option<&'static str>> {
        let program = self.roster.programs[process];
        if matches!(program.kind, Kind::Etcd | Kind::ApiServer)
            && !self.can_be_asked[process]
            && !self.control(process)?.pids()?.is_empty()
        {
            return Ok(Some(
                "it runs, and cannot be reached from here to see whether it serves; let ssh forward ports, or apply without --restart",
            ));
        }
        let is_twin = |manifest: &Arc<str>| {
            self.roster
                .machine(process)
                .problems
                .iter()
                .any(|problem| problem.detail == "duplicate-pod" && problem.path == *manifest)
        };
        Ok(match &program.launch {
            _ if restart.command.is_some() => None,
            Launch::Unmanaged => Some("nothing says how it is started; give --restart-command"),
            Launch::StaticPod(manifest) if is_twin(manifest) => Some("two manifests define its pod; move one away"),
            Launch::StaticPod(_) if self.control(process)?.pids()?.len() > 1 => {
                Some("several processes on that node could be it; give --restart-command")
            }
            Launch::StaticPod(_)
                if self.roster.state.processes[process].health == Health::Serving
                    && self.control(process)?.pids()?.is_empty() =>
            {
                Some(
                    "it serves, and its process cannot be found; run as root on the node itself, or give --restart-command",
                )
            }
            _ => None,
        })
    }
}

/// Whether a fault that the change may cure explains why the servers of this node do not serve.
fn has_pki_reason(analysis: &Analysis, node: usize) -> bool {
    let is_upstream =
        |link: &Link| matches!(link.kind, LinkKind::EtcdPeer | LinkKind::EtcdClient) || link.client.node == node;
    let links = &analysis.blame.cluster.links;
    analysis.errors().any(|draft| draft.node == node || draft.links.iter().any(|link| is_upstream(&links[*link])))
}
