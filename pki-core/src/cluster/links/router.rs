//! Works out which node an address leads to.

use std::collections::{BTreeSet, HashMap};
use std::net::{Ipv4Addr, Ipv6Addr};

use crate::cluster::link::{ClusterLink, Dial, Target};
use crate::cluster::machine::{ApiServer, Machine};
use crate::cluster::problem::Problem;
use crate::cluster::server::Server;
use crate::config::url::Url;
use crate::model::Origin;
use crate::snapshot::Snapshot;
use crate::x509::Host;

pub(in crate::cluster) struct Router<'a> {
    pub snapshot: &'a Snapshot,
    pub machines: &'a [Machine],
    pub api_servers: Vec<&'a ApiServer>,
    /// The few nodes that hold a floating address, or run a balancer on an address of its own.
    pub fronts: Vec<&'a Machine>,
    /// The node of each known name and address.
    owners: HashMap<Host, usize>,
    pub found: Links,
}

#[derive(Default)]
pub(in crate::cluster) struct Links {
    pub links: Vec<ClusterLink>,
    pub problems: Vec<NodeProblem>,
    pub assumptions: BTreeSet<String>,
}

pub(crate) struct NodeProblem {
    pub node: usize,
    pub problem: Problem,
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
        let is_front = |machine: &&Machine| {
            let mut balancers = machine.balancers.iter();
            !machine.floating.is_empty()
                || balancers.any(|balancer| !is_localhost(&balancer.listens.host))
        };
        Router {
            snapshot,
            machines,
            api_servers: machines
                .iter()
                .filter_map(|machine| machine.api.as_deref())
                .collect(),
            fronts: machines.iter().filter(is_front).collect(),
            owners: owners(machines),
            found: Links::default(),
        }
    }

    /// The node that a client on `from` reaches by dialling `host`.
    pub fn owner(&self, from: usize, host: &Host) -> Option<usize> {
        let by_name = |name: &Host| self.owners.get(&lower_case(name)).copied();
        let addresses = self.machines[from].hosts.resolve(host);
        if addresses.is_empty() {
            return by_name(host).or_else(|| by_name(&first_label(host)));
        }
        for address in &addresses {
            if let Some(node) = self.owners.get(&Host::Ip(*address)) {
                return Some(*node);
            }
        }
        if addresses
            .iter()
            .any(|address| Host::Ip(*address).is_loopback())
        {
            return Some(from);
        }
        by_name(host)
    }

    /// Whether a connection from the node `from` to `url` arrives at a listener of `server`.
    pub fn reaches(&self, from: usize, server: &Server, url: &Url) -> bool {
        let addresses = self.machines[from].hosts.resolve(&url.host);
        server.listener(url, &addresses).is_some()
    }

    pub fn add(&mut self, link: ClusterLink) {
        self.found.links.push(link);
    }

    pub fn report(&mut self, node: usize, problem: Problem) {
        self.found.problems.push(NodeProblem { node, problem });
    }

    /// An address that a convention's `{address}` stands for is only a guess, unless the user stated it.
    pub fn advertised_dial(&self, server: &Server, url: &Url) -> Dial {
        let mut dial = Dial::new(url.clone(), &server.advertised_origin);
        dial.is_guess = matches!(server.advertised_origin, Origin::Convention { .. })
            && self.machines[server.node].planned_address.is_none()
            && !url.host.is_loopback();
        dial
    }

    pub fn first_advertised(&self, server: &Server) -> Option<Dial> {
        Some(self.advertised_dial(server, server.advertised.first()?))
    }

    /// A server that is not among the nodes, by the best name for it.
    pub fn absent(&self, from: usize, host: &Host) -> Target {
        if let Some(node) = self.owner(from, host)
            && node != from
        {
            return Target::Absent(self.machines[node].name.clone());
        }
        if let Some(address) = host.ip()
            && !address.is_loopback()
            && let Some(name) = self.machines[from].hosts.names_of(address).next()
        {
            return Target::Absent(name.into());
        }
        Target::Absent(host.to_string().into())
    }
}

/// If two nodes claim a name, the one that advertises it has it.
fn owners(machines: &[Machine]) -> HashMap<Host, usize> {
    let mut owners = HashMap::new();
    let mut claim = |host: &Host, node: usize| {
        if !is_localhost(host) {
            owners.entry(lower_case(host)).or_insert(node);
        }
    };
    for server in machines.iter().flat_map(Machine::servers) {
        for url in &server.advertised {
            claim(&url.host, server.node);
        }
    }
    for machine in machines {
        for name in &machine.names {
            claim(name, machine.index);
        }
    }
    owners
}

fn first_label(host: &Host) -> Host {
    Host::parse(host.to_string().split('.').next().unwrap_or(""))
}

fn lower_case(host: &Host) -> Host {
    match host {
        Host::Dns(name) => Host::Dns(name.trim_end_matches('.').to_ascii_lowercase()),
        address => address.clone(),
    }
}
