//! What some nodes say about who they belong with.

use std::collections::{BTreeSet, HashMap};

use crate::cluster::client::Client;
use crate::cluster::file_use::FileUse;
use crate::cluster::link::Importance;
use crate::cluster::links::Router;
use crate::cluster::machine::{ApiClient, Machine};
use crate::config::url::Url;
use crate::x509::{Certificate, Host, PublicKey, holds_authority};

#[derive(Default)]
pub(super) struct NodeGroup {
    pub nodes: Vec<usize>,
    etcd_members: usize,
    has_api_server: bool,
    /// The operator named it as a member.
    is_planned: bool,
    /// The other nodes in its list of etcd members.
    listed: BTreeSet<usize>,
    /// The other nodes that it dials.
    dialled: BTreeSet<usize>,
    /// The hosts and ports that it dials.
    endpoints: BTreeSet<(Host, u16)>,
    /// The names in its API servers' certificates that not every cluster has.
    served_names: BTreeSet<Host>,
    /// Each stands once for every node that holds it.
    cas: Vec<Certificate>,
    /// Each stands once for every node that signs with it.
    token_keys: Vec<PublicKey>,
    leaves: Vec<Certificate>,
}

/// What ties a worker to a cluster. The fields count in this order.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WorkerTies {
    dials_it: bool,
    has_its_ca: bool,
    is_planned_with_it: bool,
}

impl WorkerTies {
    pub fn exist(&self) -> bool {
        *self != WorkerTies::default()
    }
}

impl NodeGroup {
    /// `originals` gives the original of each node that was given twice.
    pub fn of(machine: &Machine, router: &Router, originals: &HashMap<usize, usize>) -> NodeGroup {
        let other_node_at = |host: &Host| {
            let owner = router.owner(machine.index, host)?;
            let original = originals.get(&owner).copied().unwrap_or(owner);
            (original != machine.index).then_some(original)
        };
        let mut group = NodeGroup {
            nodes: vec![machine.index],
            etcd_members: usize::from(!machine.etcd.is_empty()),
            has_api_server: machine.api.is_some(),
            is_planned: machine.planned_address.is_some(),
            ..NodeGroup::default()
        };
        group.add_keys(machine);
        group.add_loose_contexts(machine);
        for url in listed_peers(machine) {
            group.listed.extend(other_node_at(&url.host));
        }
        for url in group.urls_dialled_by(machine) {
            group.dialled.extend(other_node_at(&url.host));
            group.add_endpoint(machine, url);
        }
        for server in machine.servers() {
            let Some(leaf) = server.credential.as_ref().and_then(|pair| pair.leaf()) else {
                continue;
            };
            for name in leaf.hosts().iter().filter(|name| !name.is_loopback()) {
                // Without its configuration, only its certificates say whom a node works with.
                if server.program.is_assumed {
                    group.dialled.extend(other_node_at(name));
                }
                if machine.api.is_some() && is_particular(name) {
                    group.served_names.insert(name.clone());
                }
            }
        }
        group
    }

    fn add_keys(&mut self, machine: &Machine) {
        // A person's kubeconfig may be for any cluster, so it counts only on a node that runs nothing.
        let counts = |file: &FileUse| file.reader.is_some() || machine.programs.is_empty();
        for file in machine.pools().filter(|file| counts(file)) {
            for ca in file.material.certificates() {
                if !holds_authority(&self.cas, ca) {
                    self.cas.push(ca.clone());
                }
            }
        }
        for key in machine
            .token_signing_keys()
            .flat_map(|file| file.public_keys())
        {
            if !self.token_keys.contains(&key) {
                self.token_keys.push(key);
            }
        }
        for credential in machine.credentials.iter().filter(|pair| counts(&pair.cert)) {
            self.leaves.extend(credential.leaf().cloned());
        }
    }

    /// A kubeconfig that was given by itself goes with a cluster that any of its contexts is for.
    fn add_loose_contexts(&mut self, machine: &Machine) {
        for user in loose_contexts(machine) {
            let pool = user.client.trust.file();
            self.cas
                .extend(pool.iter().flat_map(|file| file.certificates()));
        }
    }

    fn add_endpoint(&mut self, machine: &Machine, url: &Url) {
        let addresses = machine.hosts.resolve(&url.host);
        if url.host.is_loopback() || addresses.iter().any(|address| address.is_loopback()) {
            return;
        }
        self.endpoints.insert((url.host.clone(), url.port));
        for address in addresses {
            self.endpoints.insert((Host::Ip(address), url.port));
        }
    }

    fn urls_dialled_by<'m>(&self, machine: &'m Machine) -> Vec<&'m Url> {
        let mut urls = Vec::new();
        for user in machine.api_clients.iter().chain(loose_contexts(machine)) {
            if let Some(dial) = &user.dial
                && self.is_of_this_cluster(&user.client)
            {
                urls.push(&dial.url);
            }
        }
        for client in &machine.etcd_clients {
            urls.extend(client.dials.iter().map(|dial| &dial.url));
        }
        for balancer in &machine.balancers {
            urls.extend(balancer.backends.iter().map(|(url, _)| url));
        }
        urls
    }

    /// A program's kubeconfig is. A person's is if it trusts one of the node's CAs.
    fn is_of_this_cluster(&self, client: &Client) -> bool {
        let is_of_program = client
            .kubeconfig
            .as_ref()
            .is_some_and(|file| file.reader.is_some());
        let trusts_ca = |pool: &FileUse| self.cas.iter().any(|ca| pool.holds_authority(ca));
        is_of_program || client.trust.file().is_some_and(|pool| trusts_ca(pool))
    }

    pub fn is_blank(&self) -> bool {
        self.listed.is_empty()
            && self.dialled.is_empty()
            && self.endpoints.is_empty()
            && self.cas.is_empty()
            && !self.is_planned
    }

    pub fn lists(&self, other: &NodeGroup) -> bool {
        self.is_planned && other.is_planned
            || other.nodes.iter().any(|node| self.listed.contains(node))
    }

    pub fn shares_token_key(&self, other: &NodeGroup) -> bool {
        let mut keys = self.token_keys.iter();
        keys.any(|key| self.mostly_signs_with(key) && other.mostly_signs_with(key))
    }

    fn mostly_signs_with(&self, key: &PublicKey) -> bool {
        let signers = self.token_keys.iter().filter(|held| *held == key).count();
        2 * signers >= self.token_keys.len().max(1)
    }

    pub fn shares_address(&self, other: &NodeGroup) -> bool {
        // Two control planes that each have an etcd cluster of their own may still give their balancers one name.
        let is_whole = |group: &NodeGroup| group.has_api_server && group.etcd_members > 1;
        if is_whole(self) && is_whole(other) {
            return false;
        }
        let is_unconfigured = self.endpoints.is_empty() && self.listed.is_empty();
        self.dials(other) || is_unconfigured && !self.served_names.is_disjoint(&other.served_names)
    }

    fn dials(&self, other: &NodeGroup) -> bool {
        self.dialled.iter().any(|node| other.nodes.contains(node))
            || !self.endpoints.is_disjoint(&other.endpoints)
    }

    pub fn shares_ca(&self, other: &NodeGroup) -> bool {
        // A company's CA may sign for many clusters, and each of those has a token key of its own.
        if !self.token_keys.is_empty() && !other.token_keys.is_empty() {
            return false;
        }
        self.cas
            .iter()
            .any(|ca| self.mostly_trusts(ca) && other.mostly_trusts(ca))
            || self.nodes.len() == 1 && self.has_leaf_from(other)
    }

    fn mostly_trusts(&self, ca: &Certificate) -> bool {
        let servers = if self.has_api_server {
            self.token_keys.len()
        } else {
            self.nodes.len()
        };
        let holders = self
            .cas
            .iter()
            .filter(|held| held.is_same_authority(ca))
            .count();
        2 * holders >= servers.max(1)
    }

    pub fn trusts_ca_of(&self, other: &NodeGroup) -> bool {
        self.cas.iter().any(|ca| holds_authority(&other.cas, ca))
    }

    fn has_leaf_from(&self, other: &NodeGroup) -> bool {
        let mut leaves = self.leaves.iter();
        leaves.any(|leaf| other.cas.iter().any(|ca| leaf.is_issued_by(ca)))
    }

    pub fn ties_to(&self, cluster: &NodeGroup) -> WorkerTies {
        let mut endpoints = self.endpoints.iter();
        WorkerTies {
            dials_it: self.dials(cluster)
                || endpoints.any(|(host, _)| cluster.served_names.contains(host)),
            has_its_ca: self.trusts_ca_of(cluster) || self.has_leaf_from(cluster),
            is_planned_with_it: self.is_planned && cluster.is_planned,
        }
    }

    /// A worker's CAs say nothing about the cluster, but the endpoint that it dials may tie further workers.
    pub fn add_worker(&mut self, worker: NodeGroup) {
        self.nodes.extend(worker.nodes);
        self.endpoints.extend(worker.endpoints);
    }

    pub fn absorb(&mut self, other: NodeGroup) {
        self.nodes.extend(other.nodes);
        self.etcd_members += other.etcd_members;
        self.has_api_server |= other.has_api_server;
        self.is_planned |= other.is_planned;
        self.listed.extend(other.listed);
        self.dialled.extend(other.dialled);
        self.endpoints.extend(other.endpoints);
        self.served_names.extend(other.served_names);
        self.cas.extend(other.cas);
        self.token_keys.extend(other.token_keys);
    }
}

fn loose_contexts(machine: &Machine) -> impl Iterator<Item = &ApiClient> {
    let asides = machine.asides.iter();
    asides.filter(|user| machine.programs.is_empty() && user.importance == Importance::Listed)
}

fn listed_peers(machine: &Machine) -> Vec<Url> {
    let mut urls = Vec::new();
    for member in &machine.etcd {
        if let Some(list) = member.peers.program.settings.get("initial-cluster") {
            urls.extend(
                list.list()
                    .filter_map(|entry| Url::parse(entry.split_once('=')?.1)),
            );
        }
    }
    urls
}

/// Whether it is a DNS name other than those of the `kubernetes` Service.
fn is_particular(name: &Host) -> bool {
    name.ip().is_none() && name.to_string().split('.').next() != Some("kubernetes")
}
