//! Which etcd members are one cluster, and the links between them.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use super::router::{Router, is_localhost};
use crate::cluster::link::{ClusterLink, Dial, Importance, Target};
use crate::cluster::machine::EtcdMember;
use crate::cluster::server::is_exposed;
use crate::config::url::Url;
use crate::model::{LinkKind, Origin};

const PEER_PORT: u16 = 2380;
pub(super) const PLANNED_MEMBERS: Origin = Origin::Planned("the planned members");

/// A member that was given, and its place among the others.
pub(super) struct PlacedMember<'a> {
    pub member: &'a EtcdMember,
    /// The index of the first member of its cluster.
    pub etcd_cluster: usize,
    listed_peers: Vec<ListedPeer>,
}

/// An entry of `--initial-cluster`.
struct ListedPeer {
    name: String,
    dial: Dial,
    /// The index of the member that it means, if that one was given.
    member: Option<usize>,
    /// Its address is that member's present one.
    is_current: bool,
}

impl<'a> Router<'a> {
    pub(super) fn link_etcd_peers(&mut self) -> Vec<PlacedMember<'a>> {
        let given: Vec<&EtcdMember> = self
            .machines
            .iter()
            .flat_map(|machine| &machine.etcd)
            .collect();
        let mut members = Vec::new();
        for (index, member) in given.iter().enumerate() {
            members.push(PlacedMember {
                member,
                etcd_cluster: index,
                listed_peers: self.listed_peers(member, &given),
            });
        }
        join_clusters(&mut members);
        for index in 0..members.len() {
            self.link_to_peers(index, &members);
        }
        members
    }

    fn link_to_peers(&mut self, index: usize, members: &[PlacedMember]) {
        let placed = &members[index];
        let mut absent_peers = BTreeMap::new();
        let mut has_given_peer = false;
        for (other_index, other) in members.iter().enumerate() {
            if other.etcd_cluster != placed.etcd_cluster {
                continue;
            }
            for peer in other
                .listed_peers
                .iter()
                .filter(|peer| peer.member.is_none())
            {
                absent_peers.insert(peer.name.as_str(), &peer.dial);
            }
            if other_index == index {
                continue;
            }
            has_given_peer = true;
            let mut listed = placed.listed_peers.iter();
            let dial = match listed.find(|peer| peer.member == Some(other_index) && peer.is_current)
            {
                Some(peer) => Some(peer.dial.clone()),
                None => self.first_advertised(&other.member.peers),
            };
            self.add(self.peer_link(placed, Target::Known(other.member.peers.clone()), dial));
        }
        for (name, dial) in &absent_peers {
            self.add(self.peer_link(
                placed,
                Target::Absent((*name).into()),
                Some((*dial).clone()),
            ));
        }

        // The members that cannot be seen presumably trust what this one trusts, so it is judged against itself.
        let server = &placed.member.peers;
        if !has_given_peer && server.credential.is_some() {
            let mut link = self.peer_link(
                placed,
                Target::Known(server.clone()),
                self.first_advertised(server),
            );
            link.importance = if absent_peers.is_empty() && !looks_clustered(placed.member) {
                Importance::Possible
            } else {
                Importance::Implied
            };
            self.add(link);
        }
    }

    fn peer_link(
        &self,
        from: &PlacedMember,
        target: Target,
        mut dial: Option<Dial>,
    ) -> ClusterLink {
        if let Some(dial) = &mut dial {
            dial.source = self.source_address(from.member, &dial.url);
        }
        ClusterLink {
            etcd_cluster: from.etcd_cluster,
            dial: dial.map(Arc::new),
            ..ClusterLink::new(LinkKind::EtcdPeer, &from.member.dialler, target)
        }
    }

    /// The address from which `member` dials `url`.
    fn source_address(&self, member: &EtcdMember, url: &Url) -> Option<IpAddr> {
        let server = &member.peers;
        let hosts = &self.machines[server.node].hosts;
        let destination = hosts.resolve(&url.host).first().copied();
        match destination {
            // Linux sends from 127.0.0.1 to every address of the loopback network.
            Some(IpAddr::V4(ip)) if ip.is_loopback() => return Some(Ipv4Addr::LOCALHOST.into()),
            Some(ip) if ip.is_loopback() => return Some(ip),
            _ => {}
        }
        if self.first_advertised(server)?.is_guess {
            return None;
        }
        let urls = server.listens.iter().chain(&server.advertised);
        for url in urls.filter(|url| !url.host.is_unspecified()) {
            for address in hosts.resolve(&url.host) {
                let is_same_family = destination.is_none_or(|to| to.is_ipv4() == address.is_ipv4());
                if is_same_family && !address.is_loopback() {
                    return Some(address);
                }
            }
        }
        None
    }

    /// From `--initial-cluster`, or else from the members that the operator has planned.
    fn listed_peers(&self, member: &EtcdMember, given: &[&EtcdMember]) -> Vec<ListedPeer> {
        let from = member.peers.node;
        let mut peers = Vec::new();
        let Some(list) = member.peers.program.settings.get("initial-cluster") else {
            for (name, host) in &self.snapshot.topology.etcd_members {
                let dial = Dial::new(Url::https(host.clone(), PEER_PORT), &PLANNED_MEMBERS);
                peers.push(self.identify_peer(from, name, dial, given));
            }
            return peers;
        };
        for entry in list.list() {
            if let Some((name, url)) = entry.split_once('=')
                && let Some(url) = Url::parse(url)
            {
                peers.push(self.identify_peer(from, name, Dial::new(url, &list.origin), given));
            }
        }
        peers
    }

    /// An entry means the member that advertises its URL, or else the one at its address, or else the one of its name.
    fn identify_peer(
        &self,
        from: usize,
        name: &str,
        dial: Dial,
        given: &[&EtcdMember],
    ) -> ListedPeer {
        let url = &dial.url;
        let advertises_url = |member: &&EtcdMember| {
            let mut advertised = member.peers.advertised.iter();
            advertised.any(|known| known.address() == url.address())
                && (!is_localhost(&url.host) || *member.name == *name)
        };
        let has_port = |member: &EtcdMember| {
            let mut advertised = member.peers.advertised.iter();
            member.peers.listens_on_port(url.port) || advertised.any(|known| known.port == url.port)
        };
        let owner = self.owner(from, &url.host);
        let is_at_address =
            |member: &&EtcdMember| Some(member.peers.node) == owner && has_port(member);
        let has_name = |member: &&EtcdMember| *member.name == *name && has_port(member);

        let by_url = given.iter().position(advertises_url);
        let by_address = by_url.or_else(|| given.iter().position(is_at_address));
        ListedPeer {
            name: name.into(),
            member: by_address.or_else(|| given.iter().position(has_name)),
            is_current: by_address.is_some(),
            dial,
        }
    }
}

/// Whether a member that lists no peer probably has some.
fn looks_clustered(member: &EtcdMember) -> bool {
    let program = &member.peers.program;
    let has_no_list = program.settings.get("initial-cluster").is_none();
    program.is_assumed || has_no_list && !member.peers.advertised.is_empty()
}

impl PlacedMember<'_> {
    /// A static pod that lists only itself was the first, or was restored by hand. It may well have peers.
    fn leaves_peers_unsaid(&self) -> bool {
        let is_container = self.member.peers.program.mounts.is_some();
        self.listed_peers.is_empty() || is_container && self.listed_peers.len() == 1
    }

    fn exposed_peer_port(&self) -> Option<u16> {
        let listener = self.member.peers.listens.first()?;
        is_exposed(listener).then_some(listener.port)
    }
}

/// Joins each member with those that it lists. One that does not say is joined with all on its port.
fn join_clusters(members: &mut [PlacedMember]) {
    for index in 0..members.len() {
        let placed = &members[index];
        let mut peers: Vec<usize> = placed
            .listed_peers
            .iter()
            .filter_map(|peer| peer.member)
            .collect();
        if placed.leaves_peers_unsaid()
            && let Some(port) = placed.exposed_peer_port()
        {
            peers.extend(
                (0..members.len())
                    .filter(|other| members[*other].exposed_peer_port() == Some(port)),
            );
        }
        for peer in peers {
            let kept = members[index].etcd_cluster.min(members[peer].etcd_cluster);
            let merged = members[index].etcd_cluster.max(members[peer].etcd_cluster);
            for member in members
                .iter_mut()
                .filter(|member| member.etcd_cluster == merged)
            {
                member.etcd_cluster = kept;
            }
        }
    }
}
