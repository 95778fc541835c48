//! Who votes in etcd, by etcd's own list. `--initial-cluster` only says who did when a member first started.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::etcd::{self, Seat};
use super::exchange::Dialler;
use super::health::{Observer, Sighting, sight_member};
use super::reach::pair_of;
use crate::LinkKind;
use crate::cluster::{Client, EtcdMember, Link, Target};
use crate::config::url::Url;
use crate::plan::schedule::{Health, UnseenVoter};

impl Observer<'_> {
    /// The list of the first of `members` that tells it. Those that serve know best.
    pub fn seats(&self, members: &[(&EtcdMember, &Sighting)]) -> Option<Vec<Seat>> {
        let by_client_port = |(member, sighting): &(&EtcdMember, &Sighting)| {
            let (_, pair) = sighting.status.as_ref().filter(|_| sighting.health == Health::Serving)?;
            etcd::seats(&Dialler { pair: pair.clone(), ..self.reach.server(&member.clients)? }).ok()
        };
        let by_peer_port = |(member, sighting): &(&EtcdMember, &Sighting)| {
            let dialler = self.reach.server(&member.peers).filter(|_| sighting.health != Health::Down)?;
            let own = member.dialler.credential.as_ref().and_then(|credential| pair_of(credential));
            let mut pairs = [own].into_iter().chain(self.earlier.pairs_for(&member.peers).into_iter().map(Some));
            pairs.find_map(|pair| etcd::seats_by_peer_port(&Dialler { pair, ..dialler.clone() }))
        };
        members.iter().find_map(by_client_port).or_else(|| members.iter().find_map(by_peer_port))
    }

    /// The members that etcd lists, learners too, on nodes that were not given.
    pub fn members_not_given(&self) -> BTreeSet<String> {
        let members: Vec<&EtcdMember> = self.reach.cluster.machines.iter().flat_map(|machine| &machine.etcd).collect();
        let sightings =
            self.reach.sources.each(&members, |member| self.sight(member.peers.node, &member.peers.program));
        let given: Vec<(&EtcdMember, &Sighting)> = members.into_iter().zip(&sightings).collect();
        let mut missing = BTreeSet::new();
        // Each is asked, since the nodes may run several etcd clusters.
        for &(member, sighting) in &given {
            let Some(seats) = self.seats(&[(member, sighting)]) else {
                missing.extend(self.configured_seats(member).into_iter().map(|seat| seat.name));
                continue;
            };
            let taken: Vec<u64> = given
                .iter()
                .filter_map(|(member, sighting)| seat_of(member, sighting, &seats))
                .map(|seat| seat.id)
                .collect();
            for seat in seats.iter().filter(|seat| !taken.contains(&seat.id)) {
                // A member has no name until it first starts.
                missing.insert(if seat.name.is_empty() { seat.peer_urls.join(",") } else { seat.name.clone() });
            }
        }
        missing
    }

    /// The members that the settings of `member` name and that were not given, for when etcd tells no list.
    pub fn configured_seats(&self, member: &EtcdMember) -> Vec<Seat> {
        let mut seats = Vec::new();
        for link in self.reach.cluster.links.iter().filter(|link| Arc::ptr_eq(&link.client, &member.dialler)) {
            if let (Target::Absent(name), Some(dial)) = (&link.target, &link.dial) {
                let port = member.clients.listens.first().map_or(2379, |url| url.port);
                let client_urls = vec![Url { port, ..dial.url.clone() }.to_string()];
                seats.push(Seat {
                    id: 0,
                    name: name.to_string(),
                    peer_urls: vec![dial.url.to_string()],
                    client_urls,
                    is_learner: false,
                });
            }
        }
        seats
    }

    /// Asks a member that was not given, from the node of one that was.
    pub fn unseen_voter(&self, seat: &Seat, from: &EtcdMember) -> UnseenVoter {
        let dialler = |urls: &[String]| {
            let url = urls.iter().filter_map(|url| Url::parse(url)).find(|url| {
                !url.host.is_loopback() || from.peers.advertised.iter().all(|own| own.host.is_loopback())
            })?;
            self.as_client(&from.dialler, url)
        };
        let peers = dialler(&seat.peer_urls);
        let greeting = peers.as_ref().map(|peers| peers.get("/version"));
        let health = match dialler(&seat.client_urls) {
            Some(clients) => {
                sight_member(&Dialler { roots: None, ..clients }, peers.as_ref(), &self.pairs_for(&from.clients)).health
            }
            // A member tells its client URLs when it first joins a quorum.
            None if seat.client_urls.is_empty() => Health::NotServing,
            None => Health::Unknown,
        };
        UnseenVoter { health, is_sound: greeting.is_some_and(|exchange| exchange.works()) }
    }

    /// An API server's endpoints on nodes that were not given, as one voter that is sound if any of them admits it.
    pub fn external_etcd(&self) -> Option<UnseenVoter> {
        let machines = &self.reach.cluster.machines;
        let is_of_api_server = |link: &&Link| {
            link.kind == LinkKind::EtcdClient
                && machines[link.client.node]
                    .api
                    .as_ref()
                    .is_some_and(|api| api.server.program.name == link.client.name)
        };
        let links = self.reach.cluster.links.iter().filter(is_of_api_server);
        let diallers: Vec<Dialler> =
            links.filter_map(|link| self.as_client(&link.client, link.dial.as_ref()?.url.clone())).collect();
        if diallers.is_empty() {
            return None;
        }
        let is_sound = self.reach.sources.each(&diallers, |dialler| dialler.greet().works()).contains(&true);
        Some(UnseenVoter { health: if is_sound { Health::Serving } else { Health::Unknown }, is_sound })
    }

    fn as_client(&self, client: &Client, url: Url) -> Option<Dialler<'_>> {
        Some(Dialler {
            roots: client.trust.file().map(|file| file.certificates()),
            pair: client.credential.as_ref().and_then(|credential| pair_of(credential)),
            go: client.go,
            ..Dialler::new(self.reach.from(client.node)?, url, self.reach.timeout)
        })
    }
}

/// The seat of a member that was given: by the identifier that it told, its address, or its name.
pub(super) fn seat_of<'s>(member: &EtcdMember, sighting: &Sighting, seats: &'s [Seat]) -> Option<&'s Seat> {
    if let Some((status, _)) = &sighting.status {
        return seats.iter().find(|seat| seat.id == status.member);
    }
    let is_at_its_address = |seat: &&Seat| {
        seat.peer_urls.iter().filter_map(|url| Url::parse(url)).any(|url| member.peers.advertised.contains(&url))
    };
    seats.iter().find(is_at_its_address).or_else(|| seats.iter().find(|seat| *seat.name == *member.name))
}
