//! Works out which node an address leads to.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use super::Machine;
use super::model::{Client, Dial, Link, LinkKind, Problem, Server, Target, Weight};
use crate::config::origin::Origin;
use crate::config::url::Url;
use crate::snapshot::Snapshot;
use crate::x509::Host;

pub(super) struct Router<'a> {
    pub snapshot: &'a Snapshot,
    pub machines: &'a [Machine],
    owners: HashMap<Host, usize>,
    /// The few nodes that hold a floating address, or run a balancer on an address of its own.
    pub fronts: Vec<&'a Machine>,
    pub links: Vec<Link>,
    pub problems: Vec<(usize, Problem)>,
    pub assumptions: BTreeSet<String>,
}

/// Other loopback addresses may well belong to other nodes: test clusters are built that way.
pub(crate) fn is_localhost(host: &Host) -> bool {
    match host.ip() {
        Some(ip) => ip == Ipv4Addr::LOCALHOST || ip == Ipv6Addr::LOCALHOST || ip.is_unspecified(),
        None => host.is_loopback(),
    }
}

impl<'a> Router<'a> {
    pub fn new(snapshot: &'a Snapshot, machines: &'a [Machine]) -> Router<'a> {
        let mut owners = HashMap::new();
        let advertised = machines
            .iter()
            .flat_map(Machine::servers)
            .flat_map(|server| server.advertised.iter().map(|url| (&url.host, server.node)));
        for (host, node) in
            advertised.chain(machines.iter().flat_map(|machine| machine.names.iter().map(|host| (host, machine.index))))
        {
            if !is_localhost(host) {
                owners.entry(lower_case(host)).or_insert(node);
            }
        }
        let fronts = machines
            .iter()
            .filter(|machine| {
                !machine.floating.is_empty() || machine.balancers.iter().any(|own| !is_localhost(&own.listens.host))
            })
            .collect();
        Router {
            snapshot,
            machines,
            owners,
            fronts,
            links: Vec::new(),
            problems: Vec::new(),
            assumptions: BTreeSet::new(),
        }
    }

    /// The node that a client on `from` reaches by dialling `host`.
    pub fn owner(&self, from: usize, host: &Host) -> Option<usize> {
        let addresses: Vec<_> = self.machines[from].hosts.resolve(host).into_iter().map(Host::Ip).collect();
        if addresses.is_empty() {
            let short = || Host::parse(host.to_string().split('.').next().unwrap_or(""));
            return self.owners.get(&lower_case(host)).or_else(|| self.owners.get(&lower_case(&short()))).copied();
        }
        let known = addresses.iter().find_map(|address| self.owners.get(address)).copied();
        known
            .or(addresses.iter().any(Host::is_loopback).then_some(from))
            .or_else(|| self.owners.get(&lower_case(host)).copied())
    }

    /// The listener of `server` that a connection to `url` arrives at.
    pub fn listener<'s>(&self, from: usize, server: &'s Server, url: &Url) -> Option<&'s Url> {
        server.listener(url, &self.machines[from].hosts.resolve(&url.host))
    }

    pub fn link(
        &mut self,
        kind: LinkKind,
        group: usize,
        client: &Arc<Client>,
        target: Target,
        dial: Option<Arc<Dial>>,
        weight: Weight,
    ) {
        self.links.push(Link { kind, group, client: client.clone(), target, dial, weight });
    }

    /// An address that a convention's `{address}` stands for is only a guess, unless the user stated it.
    pub fn advertised_dial(&self, server: &Server, url: &Url) -> Dial {
        let is_guess = matches!(server.advertised_origin, Origin::Convention { .. })
            && self.machines[server.node].planned_address.is_none()
            && !url.host.is_loopback();
        Dial { is_guess, ..Dial::new(url.clone(), &server.advertised_origin) }
    }

    /// The best name for a server that is not among the nodes.
    pub fn absent(&self, from: usize, host: &Host) -> Target {
        let hosts = &self.machines[from].hosts;
        let name = host.ip().filter(|ip| !ip.is_loopback()).and_then(|ip| hosts.names_of(ip).next());
        let owner = self.owner(from, host).filter(|node| *node != from).map(|node| self.machines[node].name.clone());
        Target::Absent(owner.unwrap_or_else(|| name.map_or_else(|| host.to_string().into(), Arc::from)))
    }
}

impl Server {
    /// `addresses` are those that the URL's host resolves to for the client.
    pub(crate) fn listener(&self, url: &Url, addresses: &[IpAddr]) -> Option<&Url> {
        let on_port = || self.listens.iter().filter(|own| own.port == url.port);
        let is_local = addresses.iter().any(IpAddr::is_loopback);
        let is_exact =
            |own: &&Url| own.host.ip().map_or(is_local || own.host == url.host, |ip| addresses.contains(&ip));
        // Address translation can lead to any listener but a loopback one.
        let translated = || self.listens.iter().filter(|own| !is_local && !own.host.is_loopback());
        let is_advertised = self.advertised.iter().any(|own| own.host == url.host && own.port == url.port);
        (on_port().find(is_exact))
            .or_else(|| on_port().find(|own| own.host.is_unspecified()))
            .or_else(|| translated().find(|own| own.port == url.port))
            .or_else(|| {
                self.listens.iter().find(|own| is_advertised && (!own.host.is_loopback() || own.host.is_unspecified()))
            })
    }
}

fn lower_case(host: &Host) -> Host {
    match host {
        Host::Dns(name) => Host::Dns(name.trim_end_matches('.').to_ascii_lowercase()),
        address => address.clone(),
    }
}
