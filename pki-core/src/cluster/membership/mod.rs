//! Which nodes are one cluster. Being given together is no evidence of that.

mod copies;
mod group;

use std::cmp::Reverse;
use std::collections::HashMap;

use self::copies::Duplicate;
use self::group::NodeGroup;
use super::derive::Cluster;
use super::links::Router;

pub(crate) struct Membership {
    /// The nodes of each cluster, in the snapshot's order. The largest cluster comes first.
    pub clusters: Vec<Vec<usize>>,
    /// These are in no cluster.
    pub copies: Vec<Duplicate>,
}

impl Membership {
    pub fn of(cluster: &Cluster) -> Membership {
        let machines = &cluster.machines;
        if machines.len() < 2 {
            return Membership {
                clusters: vec![(0..machines.len()).collect()],
                copies: Vec::new(),
            };
        }
        let duplicates = copies::duplicates(machines);
        let originals: HashMap<usize, usize> = duplicates
            .iter()
            .map(|twice| (twice.node, twice.original))
            .collect();
        let router = Router::new(cluster.snapshot, machines);
        let group_of = |node: usize| NodeGroup::of(&machines[node], &router, &originals);

        let mut servers = Vec::new();
        let mut workers = Vec::new();
        let mut blank_nodes = Vec::new();
        for node in (0..machines.len()).filter(|node| !originals.contains_key(node)) {
            let group = group_of(node);
            if group.is_blank() {
                blank_nodes.push(node);
            } else if machines[node].is_control_plane() {
                servers.push(group);
            } else {
                workers.push(group);
            }
        }
        let mut twins = Vec::new();
        let mut copies = Vec::new();
        for duplicate in duplicates {
            if duplicate.is_twin(machines) {
                twins.push(group_of(duplicate.node));
            } else {
                copies.push(duplicate);
            }
        }

        // From the strongest evidence to the weakest.
        merge(&mut servers, NodeGroup::lists);
        merge(&mut servers, NodeGroup::shares_token_key);
        merge(&mut servers, NodeGroup::shares_address);
        merge(&mut servers, NodeGroup::shares_ca);
        // Their names and addresses are another cluster's too, so only keys can tie them.
        merge(&mut twins, NodeGroup::shares_token_key);
        merge(&mut twins, NodeGroup::shares_ca);
        servers.extend(twins);
        attach(workers, &mut servers);

        Membership {
            clusters: largest_first(servers, blank_nodes),
            copies,
        }
    }

    /// Whether all the nodes given are one cluster.
    pub fn is_one(&self) -> bool {
        self.clusters.len() == 1 && self.copies.is_empty()
    }
}

/// Joins groups until no two are tied.
fn merge(groups: &mut Vec<NodeGroup>, is_tied: fn(&NodeGroup, &NodeGroup) -> bool) {
    for mut group in std::mem::take(groups) {
        while let Some(index) = groups
            .iter()
            .position(|other| is_tied(&group, other) || is_tied(other, &group))
        {
            group.absorb(groups.remove(index));
        }
        groups.push(group);
    }
}

/// Gives each worker to the cluster that most speaks for. A worker never joins two clusters into one.
fn attach(mut workers: Vec<NodeGroup>, groups: &mut Vec<NodeGroup>) {
    // Those with the cluster's CA go first, since they may dial an endpoint that no server names.
    workers.sort_by_cached_key(|worker| !groups.iter().any(|group| worker.trusts_ca_of(group)));
    for worker in workers {
        match groups.iter_mut().max_by_key(|group| worker.ties_to(group)) {
            Some(best) if worker.ties_to(best).exist() => best.add_worker(worker),
            _ => groups.push(worker),
        }
    }
}

/// A node that could not be read, or is not installed yet, contradicts nothing. It joins the largest cluster.
fn largest_first(groups: Vec<NodeGroup>, blank_nodes: Vec<usize>) -> Vec<Vec<usize>> {
    let mut clusters: Vec<Vec<usize>> = groups.into_iter().map(|group| group.nodes).collect();
    clusters.sort_by_key(|nodes| Reverse(nodes.len()));
    match clusters.first_mut() {
        Some(largest) => largest.extend(blank_nodes),
        None => clusters.push(blank_nodes),
    }
    for nodes in &mut clusters {
        nodes.sort_unstable();
    }
    clusters
}
