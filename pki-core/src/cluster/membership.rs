//! Which nodes are one cluster. Being given together is no evidence of that.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::model::Client;
use super::route::Router;
use super::{Cluster, Machine};
use crate::config::url::Url;
use crate::x509::{Certificate, Host, PublicKey};

pub(crate) struct Membership {
    /// The nodes of each cluster, in the snapshot's order. The largest cluster comes first.
    pub clusters: Vec<Vec<usize>>,
    /// Each node that is a copy, with its original. A copy is in no cluster.
    pub copies: Vec<(usize, usize)>,
}

impl Membership {
    pub fn of(cluster: &Cluster) -> Membership {
        if cluster.machines.len() < 2 {
            return Membership { clusters: vec![(0..cluster.machines.len()).collect()], copies: Vec::new() };
        }
        let doubles = doubles(&cluster.machines);
        let original_of: HashMap<usize, usize> = doubles.iter().copied().collect();
        let (twins, copies): (Vec<_>, Vec<_>) = doubles
            .into_iter()
            .partition(|(double, original)| is_twin(&cluster.machines[*double], &cluster.machines[*original]));
        let router = Router::new(cluster.snapshot, &cluster.machines);
        let (mut groups, mut workers, mut blanks) = (Vec::new(), Vec::new(), Vec::new());
        for machine in cluster.machines.iter().filter(|machine| !original_of.contains_key(&machine.index)) {
            let group = Group::of(machine, &router, &original_of);
            if group.is_blank() {
                blanks.push(machine.index);
            } else if machine.is_control_plane() {
                groups.push(group);
            } else {
                workers.push(group);
            }
        }
        for is_tied in [Group::lists, Group::shares_token_key, Group::shares_address, Group::shares_ca] {
            merge(&mut groups, is_tied);
        }
        // Their names and addresses are another cluster's too, so only keys can tie them.
        let mut twin_groups: Vec<Group> =
            twins.iter().map(|(twin, _)| Group::of(&cluster.machines[*twin], &router, &original_of)).collect();
        for is_tied in [Group::shares_token_key, Group::shares_ca] {
            merge(&mut twin_groups, is_tied);
        }
        groups.extend(twin_groups);
        attach(workers, &mut groups);

        let mut clusters: Vec<Vec<usize>> = groups.into_iter().map(|group| group.nodes).collect();
        clusters.sort_by_key(|nodes| Reverse(nodes.len()));
        // A node that could not be read, or is not installed yet, contradicts nothing.
        match clusters.first_mut() {
            Some(largest) => largest.extend(blanks),
            None => clusters.push(blanks),
        }
        for nodes in &mut clusters {
            nodes.sort_unstable();
        }
        Membership { clusters, copies }
    }

    /// Whether all the nodes given are one cluster.
    pub fn is_one(&self) -> bool {
        self.clusters.len() == 1 && self.copies.is_empty()
    }
}

/// Some nodes, and what they say about who they belong with.
#[derive(Default)]
struct Group {
    nodes: Vec<usize>,
    etcd_members: usize,
    has_api_server: bool,
    /// The operator named it as a member.
    is_planned: bool,
    /// The nodes in its list of etcd members.
    listed: BTreeSet<usize>,
    dialled: BTreeSet<usize>,
    endpoints: BTreeSet<(Host, u16)>,
    /// The names in its API servers' certificates that not every cluster has.
    served_names: BTreeSet<Host>,
    /// One entry for each node that holds it.
    cas: Vec<Certificate>,
    token_keys: Vec<PublicKey>,
    leaves: Vec<Certificate>,
}

impl Group {
    fn of(machine: &Machine, router: &Router, original_of: &HashMap<usize, usize>) -> Group {
        let mut group = Group {
            nodes: vec![machine.index],
            etcd_members: usize::from(!machine.etcd.is_empty()),
            has_api_server: machine.api.is_some(),
            is_planned: machine.planned_address.is_some(),
            ..Group::default()
        };
        group.add_keys(machine);
        let other_node = |host: &Host| {
            let owner = router.owner(machine.index, host)?;
            Some(*original_of.get(&owner).unwrap_or(&owner)).filter(|owner| *owner != machine.index)
        };
        for member in &machine.etcd {
            let entries = member.peers.program.settings.get("initial-cluster").into_iter().flat_map(|word| word.list());
            let urls = entries.filter_map(|entry| Url::parse(entry.split_once('=')?.1));
            group.listed.extend(urls.filter_map(|url| other_node(&url.host)));
        }
        for url in group.urls_dialled_by(machine) {
            group.dialled.extend(other_node(&url.host));
            let addresses = machine.hosts.resolve(&url.host);
            if !url.host.is_loopback() && !addresses.iter().any(|address| address.is_loopback()) {
                group.endpoints.extend(addresses.into_iter().map(|address| (Host::Ip(address), url.port)));
                group.endpoints.insert((url.host.clone(), url.port));
            }
        }
        for server in machine.servers() {
            let names = server.credential.iter().filter_map(|own| own.leaf()).flat_map(Certificate::hosts);
            // Without its configuration, only its certificates say whom a node works with.
            if server.program.is_assumed {
                group.dialled.extend(names.clone().filter(|name| !name.is_loopback()).filter_map(other_node));
            }
            let is_particular = |name: &&Host| {
                name.ip().is_none() && !name.is_loopback() && name.to_string().split('.').next() != Some("kubernetes")
            };
            if machine.api.is_some() {
                group.served_names.extend(names.filter(is_particular).cloned());
            }
        }
        group
    }

    /// A person's kubeconfig may be for any cluster, so it speaks only for a node that runs nothing.
    fn add_keys(&mut self, machine: &Machine) {
        let speaks = |file: &super::FileUse| file.reader.is_some() || machine.programs.is_empty();
        for file in machine.files.iter().filter(|file| file.is_pool() && speaks(file)) {
            for ca in file.material.certificates() {
                if !holds(&self.cas, ca) {
                    self.cas.push(ca.clone());
                }
            }
        }
        let signers = machine.token_signers.iter().filter_map(|signer| signer.token_key.as_ref());
        for key in signers.flat_map(|file| file.public_keys()) {
            if !self.token_keys.contains(&key) {
                self.token_keys.push(key);
            }
        }
        let credentials = machine.credentials.iter().filter(|credential| speaks(&credential.cert));
        self.leaves = credentials.filter_map(|credential| credential.leaf().cloned()).collect();
    }

    fn urls_dialled_by<'m>(&self, machine: &'m Machine) -> Vec<&'m Url> {
        let speaks = |client: &Client| {
            client.kubeconfig.as_ref().is_some_and(|file| file.reader.is_some())
                || client.trust.file().is_some_and(|file| file.material.certificates().any(|ca| holds(&self.cas, ca)))
        };
        let mut urls = Vec::new();
        for (client, dial, _) in &machine.api_clients {
            if let Some(dial) = dial.as_ref().filter(|_| speaks(client)) {
                urls.push(&dial.url);
            }
        }
        urls.extend(machine.etcd_clients.iter().flat_map(|(_, dials)| dials).map(|dial| &dial.url));
        urls.extend(machine.balancers.iter().flat_map(|balancer| balancer.backends.iter()).map(|(url, _)| url));
        urls
    }

    fn is_blank(&self) -> bool {
        self.listed.is_empty()
            && self.dialled.is_empty()
            && self.endpoints.is_empty()
            && self.cas.is_empty()
            && !self.is_planned
    }

    fn lists(&self, other: &Group) -> bool {
        self.is_planned && other.is_planned || other.nodes.iter().any(|node| self.listed.contains(node))
    }

    fn shares_token_key(&self, other: &Group) -> bool {
        let is_usual = |group: &Group, key| {
            2 * group.token_keys.iter().filter(|own| *own == key).count() >= group.token_keys.len().max(1)
        };
        self.token_keys.iter().any(|key| is_usual(self, key) && is_usual(other, key))
    }

    /// Two control planes that each have an etcd cluster of their own may still give their balancers one name.
    fn shares_address(&self, other: &Group) -> bool {
        let is_whole = |group: &Group| group.has_api_server && group.etcd_members > 1;
        let is_unconfigured = self.endpoints.is_empty() && self.listed.is_empty();
        !(is_whole(self) && is_whole(other))
            && (self.dials(other) || is_unconfigured && !self.served_names.is_disjoint(&other.served_names))
    }

    fn dials(&self, other: &Group) -> bool {
        self.dialled.iter().any(|node| other.nodes.contains(node)) || !self.endpoints.is_disjoint(&other.endpoints)
    }

    /// A company's CA may sign for many clusters, and each of those has a token key of its own.
    fn shares_ca(&self, other: &Group) -> bool {
        let is_usual = |group: &Group, ca: &Certificate| {
            let servers = if group.has_api_server { group.token_keys.len() } else { group.nodes.len() };
            2 * group.cas.iter().filter(|own| own.is_same_authority(ca)).count() >= servers.max(1)
        };
        let is_signed_by_other = |leaf: &Certificate| other.cas.iter().any(|ca| leaf.is_issued_by(ca));
        (self.token_keys.is_empty() || other.token_keys.is_empty())
            && (self.cas.iter().any(|ca| is_usual(self, ca) && is_usual(other, ca))
                || self.nodes.len() == 1 && self.leaves.iter().any(is_signed_by_other))
    }

    fn absorb(&mut self, other: Group) {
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

fn holds(cas: &[Certificate], ca: &Certificate) -> bool {
    cas.iter().any(|own| own.is_same_authority(ca))
}

/// Joins groups until no two are tied.
fn merge(groups: &mut Vec<Group>, is_tied: fn(&Group, &Group) -> bool) {
    let mut apart: Vec<Group> = Vec::new();
    for mut group in groups.drain(..) {
        while let Some(index) = apart.iter().position(|other| is_tied(&group, other) || is_tied(other, &group)) {
            group.absorb(apart.remove(index));
        }
        apart.push(group);
    }
    groups.extend(apart);
}

/// Gives each worker to the cluster that most speaks for. A worker never joins two clusters into one.
fn attach(workers: Vec<Group>, groups: &mut Vec<Group>) {
    let trusts = |worker: &Group, group: &Group| worker.cas.iter().any(|ca| holds(&group.cas, ca));
    // Those with the cluster's CA go first, since they may dial an endpoint that no server names.
    let (trusting, others): (Vec<_>, Vec<_>) =
        workers.into_iter().partition(|worker| groups.iter().any(|group| trusts(worker, group)));
    for worker in trusting.into_iter().chain(others) {
        let evidence = |group: &Group| {
            let dials =
                worker.dials(group) || worker.endpoints.iter().any(|(host, _)| group.served_names.contains(host));
            let has_key = trusts(&worker, group)
                || worker.leaves.iter().any(|leaf| group.cas.iter().any(|ca| leaf.is_issued_by(ca)));
            (dials, has_key, worker.is_planned && group.is_planned)
        };
        let best = groups.iter_mut().map(|group| (evidence(group), group)).max_by_key(|(evidence, _)| *evidence);
        match best {
            None | Some(((false, false, false), _)) => groups.push(worker),
            Some((_, group)) => {
                group.nodes.extend(worker.nodes);
                group.endpoints.extend(worker.endpoints);
            }
        }
    }
}

/// A double has its original's host name, and either its address or a name such as `cp1.bak`. Clones of one image
/// share the host name alone.
fn doubles(machines: &[Machine]) -> Vec<(usize, usize)> {
    let servers: Vec<&Machine> = machines.iter().filter(|machine| machine.is_control_plane()).collect();
    let mut by_rank: Vec<&Machine> = machines.iter().collect();
    by_rank.sort_by_cached_key(|machine| rank_as_original(machine, &servers));
    let mut by_host_name: HashMap<&str, &Machine> = HashMap::new();
    let mut by_address: HashMap<&Url, &Machine> = HashMap::new();
    let mut found = Vec::new();
    for machine in by_rank {
        let address = address_of(machine);
        let namesake = by_host_name.get(&*machine.node_name).filter(|_| machine.knows_node_name);
        let at_address = address.and_then(|address| by_address.get(address));
        let original = match (namesake, at_address) {
            (Some(one), Some(other)) if one.index == other.index => Some(one),
            _ => namesake
                .into_iter()
                .chain(at_address)
                .find(|original| is_named_after(&machine.name, &original.name) && !is_stranger(machine, original)),
        };
        match original {
            Some(original) => found.push((machine.index, original.index)),
            None => {
                by_host_name.entry(&machine.node_name).or_insert(machine);
                if let Some(address) = address {
                    by_address.entry(address).or_insert(machine);
                }
            }
        }
    }
    found.sort_unstable();
    found
}

/// The lowest is the original. Where names do not tell, it is the one that agrees with the other servers.
fn rank_as_original(machine: &Machine, servers: &[&Machine]) -> (bool, bool, Reverse<usize>, usize) {
    let (mut has_backup_name, mut allies) = (false, 0);
    if let Some(address) = address_of(machine).filter(|_| machine.is_control_plane()) {
        for other in servers.iter().filter(|other| other.index != machine.index) {
            if address_of(other) == Some(address) {
                has_backup_name |= is_named_after(&machine.name, &other.name);
            } else if share_a_ca(machine, other) {
                allies += 1;
            }
        }
    }
    (machine.name != machine.node_name, has_backup_name, Reverse(allies), machine.name.len())
}

fn address_of(machine: &Machine) -> Option<&Url> {
    let servers = machine.servers().filter(|server| !server.program.is_assumed);
    servers.flat_map(|server| &server.advertised).find(|url| !url.host.is_loopback())
}

/// A double from another cluster, as when two were built from one template in separate networks.
fn is_twin(double: &Machine, original: &Machine) -> bool {
    double.is_control_plane() && !is_named_after(&double.name, &original.name) && !share_a_ca(double, original)
}

/// Two clusters often give their nodes the same host names.
fn is_stranger(one: &Machine, other: &Machine) -> bool {
    address_of(one).zip(address_of(other)).is_some_and(|(a, b)| a != b) && !share_a_ca(one, other)
}

fn share_a_ca(one: &Machine, other: &Machine) -> bool {
    fn cas(machine: &Machine) -> impl Iterator<Item = &Certificate> {
        let pools = machine.files.iter().filter(|file| file.is_pool() && file.reader.is_some());
        pools.flat_map(|file| file.material.certificates())
    }
    cas(one).any(|ca| cas(other).any(|theirs| theirs.is_same_authority(ca)))
}

/// `cp1-old` and `backup.cp1` are named after `cp1`. `cp10` and `worker-2` are named after neither it nor `worker`.
fn is_named_after(name: &str, original: &str) -> bool {
    let Some((before, after)) = name.split_once(original) else { return false };
    let is_word = !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric);
    let is_numbered = before.is_empty() && after.len() <= 4 && after.chars().skip(1).all(|c| c.is_ascii_digit());
    is_word && !(is_numbered && after.len() > 1)
}

#[cfg(test)]
mod tests {
    use super::is_named_after;

    #[test]
    fn a_backup_is_named_after_its_node_and_a_sibling_is_not() {
        for name in ["cp1.bak", "cp1-old", "backup.cp1", "cp1 (copy)", "cp1~", "cp1.2026-03-01"] {
            assert!(is_named_after(name, "cp1"), "{name}");
        }
        for name in ["cp10", "xcp1", "cp1-2", "cp2"] {
            assert!(!is_named_after(name, "cp1"), "{name}");
        }
    }
}
