//! The links into etcd: between members, and from clients.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::EtcdMember;
use super::model::{Client, Dial, LinkKind, Problem, Server, Target, Trust, Weight};
use super::route::{Router, is_localhost};
use crate::Rule;
use crate::config::origin::Origin;
use crate::config::url::Url;
use crate::x509::{Go, Host};

/// An entry of `--initial-cluster`, and the member that it means, if that one was given.
struct Peer {
    name: String,
    dial: Dial,
    member: Option<usize>,
    /// Its address is that member's present one.
    is_current: bool,
}

impl<'a> Router<'a> {
    pub fn link_etcd(&mut self) {
        let members: Vec<&EtcdMember> = self.machines.iter().flat_map(|machine| &machine.etcd).collect();
        let listed: Vec<_> = members.iter().map(|member| self.initial_cluster(member, &members)).collect();
        let groups = groups(&members, &listed);
        for (index, member) in members.iter().enumerate() {
            let mut absent = BTreeMap::new();
            for peer in
                (0..members.len()).filter(|other| groups[*other] == groups[index]).flat_map(|other| &listed[other])
            {
                absent.extend(peer.member.is_none().then_some((&peer.name, &peer.dial)));
            }
            let others: Vec<_> =
                (0..members.len()).filter(|other| *other != index && groups[*other] == groups[index]).collect();
            for other in &others {
                let own_entry = listed[index].iter().find(|peer| peer.member == Some(*other) && peer.is_current);
                let dial =
                    own_entry.map(|peer| peer.dial.clone()).or_else(|| self.first_advertised(&members[*other].peers));
                self.link_peer(
                    member,
                    groups[index],
                    Target::Known(members[*other].peers.clone()),
                    dial,
                    Weight::Listed,
                );
            }
            for (name, dial) in &absent {
                self.link_peer(
                    member,
                    groups[index],
                    Target::Absent(name.as_str().into()),
                    Some((*dial).clone()),
                    Weight::Listed,
                );
            }
            if others.is_empty() && member.peers.credential.is_some() {
                // The members that cannot be seen presumably trust what this one trusts.
                let weight =
                    if absent.is_empty() && !self.looks_clustered(member) { Weight::Possible } else { Weight::Implied };
                self.link_peer(
                    member,
                    groups[index],
                    Target::Known(member.peers.clone()),
                    self.first_advertised(&member.peers),
                    weight,
                );
            }
        }
        for (client, dials) in self.machines.iter().flat_map(|machine| &machine.etcd_clients) {
            self.link_etcd_client(client, dials, &members, &groups);
        }
        for (member, group) in members.iter().zip(groups) {
            self.link_own_client_port(member, group);
        }
    }

    /// kubeadm's first member lists only itself, however many have joined.
    fn looks_clustered(&self, member: &EtcdMember) -> bool {
        member.peers.program.settings.get("initial-cluster").is_none() && !member.peers.advertised.is_empty()
            || member.peers.program.is_assumed
    }

    fn initial_cluster(&self, member: &EtcdMember, members: &[&EtcdMember]) -> Vec<Peer> {
        let from = member.peers.node;
        let planned = self.snapshot.topology.etcd_members.iter().map(|(name, host)| {
            (name.clone(), Dial::new(Url::https(host.clone(), 2380), &Origin::Planned("the planned members")))
        });
        let entries: Vec<_> = match member.peers.program.settings.get("initial-cluster") {
            Some(word) => {
                let pairs = word.list().filter_map(|entry| entry.split_once('='));
                pairs
                    .filter_map(|(name, url)| Some((name.to_string(), Dial::new(Url::parse(url)?, &word.origin))))
                    .collect()
            }
            None => planned.collect(),
        };
        let peer = |(name, dial): (String, Dial)| {
            let has_port = |other: &&EtcdMember| {
                other.peers.listens.iter().chain(&other.peers.advertised).any(|url| url.port == dial.url.port)
            };
            let by_url = members.iter().position(|other| {
                other.peers.advertised.iter().any(|url| url.address() == dial.url.address())
                    && (!is_localhost(&dial.url.host) || *other.name == name)
            });
            let owner = self.owner(from, &dial.url.host);
            let by_address =
                by_url.or_else(|| members.iter().position(|other| Some(other.peers.node) == owner && has_port(other)));
            let by_name = || members.iter().position(|other| *other.name == name && has_port(other));
            Peer { member: by_address.or_else(by_name), is_current: by_address.is_some(), name, dial }
        };
        entries.into_iter().map(peer).collect()
    }

    /// The further names that the operator has planned for this member.
    fn planned_aliases(&self, server: &Server) -> Vec<Dial> {
        let topology = &self.snapshot.topology;
        let address = self.machines[server.node].planned_address.as_ref();
        let planned = topology.etcd_members.iter().find(|(_, host)| Some(host) == address);
        let Some(((name, _), url)) = planned.zip(server.listens.iter().find(|url| url.tls)) else { return Vec::new() };
        let origin = Origin::Planned("the planned members");
        topology.aliases(name).map(|alias| Dial::new(Url::https(alias.clone(), url.port), &origin)).collect()
    }

    fn first_advertised(&self, server: &Server) -> Option<Dial> {
        server.advertised.first().map(|url| self.advertised_dial(server, url))
    }

    fn link_peer(&mut self, member: &EtcdMember, group: usize, target: Target, dial: Option<Dial>, weight: Weight) {
        let machine = &self.machines[member.peers.node];
        let is_guess = self.first_advertised(&member.peers).is_none_or(|own| own.is_guess);
        let own = member.peers.listens.iter().chain(&member.peers.advertised).filter(|url| !url.host.is_unspecified());
        let addresses: Vec<_> = own.flat_map(|url| machine.hosts.resolve(&url.host)).collect();
        let dial = dial.map(|dial| {
            let to = machine.hosts.resolve(&dial.url.host).first().copied();
            let source = match to {
                // Linux sends from 127.0.0.1 to every address of the loopback network.
                Some(to) if to.is_loopback() => {
                    Some(if to.is_ipv4() { std::net::Ipv4Addr::LOCALHOST.into() } else { to })
                }
                _ => addresses
                    .iter()
                    .copied()
                    .find(|own| !is_guess && !own.is_loopback() && to.is_none_or(|to| to.is_ipv4() == own.is_ipv4())),
            };
            Arc::new(Dial { source, ..dial })
        });
        self.link(LinkKind::EtcdPeer, group, &member.dialler, target, dial, weight);
    }

    fn link_etcd_client(&mut self, client: &Arc<Client>, dials: &[Dial], members: &[&EtcdMember], groups: &[usize]) {
        if dials.is_empty() {
            for (member, group) in members.iter().zip(groups).filter(|(_, group)| **group == groups[0]) {
                let dial = self.first_advertised(&member.clients).map(Arc::new);
                self.link(
                    LinkKind::EtcdClient,
                    *group,
                    client,
                    Target::Known(member.clients.clone()),
                    dial,
                    Weight::Listed,
                );
            }
            if members.is_empty() {
                self.link(LinkKind::EtcdClient, 0, client, Target::Absent("etcd".into()), None, Weight::Listed);
            }
        }
        for dial in dials {
            let owner = self.owner(client.node, &dial.url.host);
            let on_node = || members.iter().enumerate().filter(|(_, member)| Some(member.clients.node) == owner);
            let reached =
                on_node().find(|(_, member)| self.listener(client.node, &member.clients, &dial.url).is_some());
            let on_port =
                || on_node().find(|(_, member)| member.clients.listens.iter().any(|own| own.port == dial.url.port));
            let (group, target) = match reached.or_else(on_port) {
                Some((index, member)) => (groups[index], Target::Known(member.clients.clone())),
                None => (0, self.absent(client.node, &dial.url.host)),
            };
            if on_node().any(|(_, member)| member.peers.listens.iter().any(|own| own.port == dial.url.port)) {
                let message = format!("sends {} to {}, which is etcd's peer port", client.name, dial.url);
                let problem = Problem::in_setting(Rule::Unreachable, "peer-port", &dial.origin, message);
                self.problems.push((client.node, Problem { severity: crate::Severity::Warning, ..problem }));
            }
            self.link(LinkKind::EtcdClient, group, client, target, Some(Arc::new(dial.clone())), Weight::Listed);
        }
    }

    /// The member's own gateway, and whoever follows the URLs that it advertises.
    fn link_own_client_port(&mut self, member: &EtcdMember, group: usize) {
        let server = &member.clients;
        let target = Target::Known(server.clone());
        let has_clients = self.links.iter().any(|link| link.server().is_some_and(|own| Arc::ptr_eq(own, server)));
        if let Some((gateway, url)) = member.gateway.as_ref().zip(server.listens.iter().find(|url| url.tls)) {
            let host = if url.host.is_unspecified() { Host::parse("127.0.0.1") } else { url.host.clone() };
            let dial = Dial::new(Url::https(host, url.port), &server.listen_origin);
            self.link(LinkKind::EtcdClient, group, gateway, target.clone(), Some(dial.into()), Weight::Listed);
        }
        let client = Client {
            has_token: true,
            ..Client::new(server.node, "any client", Go::ASSUMED, Trust::Unseen, server.advertised_origin.clone())
        };
        let is_planned = self.machines[server.node].planned_address.is_some();
        let weight = if has_clients && !is_planned { Weight::Possible } else { Weight::Implied };
        let urls = server.advertised.iter().filter(|url| url.tls && !url.host.is_unspecified());
        let mut dials: Vec<_> = urls.map(|url| self.advertised_dial(server, url)).collect();
        dials.extend(self.planned_aliases(server));
        for dial in dials {
            self.link(
                LinkKind::EtcdClient,
                group,
                &Arc::new(client.clone()),
                target.clone(),
                Some(dial.into()),
                weight,
            );
        }
    }
}

/// For each member, the first member of its cluster. Members that list no peers are joined by their port.
fn groups(members: &[&EtcdMember], listed: &[Vec<Peer>]) -> Vec<usize> {
    let mut groups: Vec<usize> = (0..members.len()).collect();
    let port = |index: usize| {
        members[index]
            .peers
            .listens
            .first()
            .filter(|url| !url.host.is_loopback() || url.host.is_unspecified())
            .map(|url| url.port)
    };
    // kubeadm lets each member start alone when it has been restored or repaired by hand.
    let is_unsaid = |index: usize| {
        listed[index].is_empty() || members[index].peers.program.mounts.is_some() && listed[index].len() == 1
    };
    for index in 0..members.len() {
        let alike =
            (0..members.len()).filter(|other| is_unsaid(index) && port(index).is_some() && port(*other) == port(index));
        for other in listed[index].iter().filter_map(|peer| peer.member).chain(alike) {
            let (low, high) = (groups[index].min(groups[other]), groups[index].max(groups[other]));
            groups.iter_mut().filter(|group| **group == high).for_each(|group| *group = low);
        }
    }
    groups
}
