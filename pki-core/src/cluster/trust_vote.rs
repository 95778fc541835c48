//! Which CA is the cluster's own, for one purpose. Nodes vote with the CA files that they trust.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use super::derive::Cluster;
use super::file_use::{Credential, FileUse};
use super::link::ClusterLink;
use crate::model::{LinkKind, Location};
use crate::text::some_of;
use crate::x509::{Certificate, Usage, holds_authority, leads_to};

/// A node's vote is shared among its files. This divides by every likely number of files, so equal shares stay equal.
const NODE_VOTE: i64 = 720_720;
/// The node that the operator trusts counts for this many.
pub(super) const TRUSTED_NODE_WEIGHT: i64 = 1000;

const FEW_STORES: usize = 16;

/// One purpose for which certificates are trusted, such as "clients of etcd cluster 0".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct TrustDomain {
    pub kind: LinkKind,
    pub etcd_cluster: usize,
    pub side: Usage,
}

impl TrustDomain {
    pub fn of(link: &ClusterLink, side: Usage) -> TrustDomain {
        TrustDomain {
            kind: link.kind,
            etcd_cluster: link.etcd_cluster,
            // Members verify each other with one file, whoever dials.
            side: match link.kind {
                LinkKind::EtcdPeer => Usage::Server,
                _ => side,
            },
        }
    }
}

/// Workers only break ties: a cluster is what its servers say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Tally {
    of_servers: i64,
    of_workers: i64,
}

/// One list of CAs, and the files that hold exactly that list.
#[derive(Debug)]
pub(crate) struct TrustStore {
    pub pool: Vec<Certificate>,
    pub files: Vec<Arc<FileUse>>,
    found_on: OnceLock<String>,
    votes: Tally,
}

impl TrustStore {
    /// The nodes of its files, in words. Each outvoted node's finding asks for them.
    pub fn found_on(&self, cluster: &Cluster) -> &str {
        self.found_on.get_or_init(|| {
            let mut nodes = BTreeSet::new();
            for file in &self.files {
                nodes.insert(&cluster.machines[file.node()].name);
            }
            some_of(nodes)
        })
    }
}

/// What is trusted and what is presented in one domain.
#[derive(Debug, Default)]
pub(crate) struct TrustVote {
    pub stores: Vec<TrustStore>,
    /// The indices of the stores that a server votes for. They stay few, however many CAs the workers have.
    of_servers: Vec<usize>,
    /// By their real locations.
    pub credentials: BTreeMap<Location, Arc<Credential>>,
}

impl TrustVote {
    pub(super) const EMPTY: &TrustVote = &TrustVote {
        stores: Vec::new(),
        of_servers: Vec::new(),
        credentials: BTreeMap::new(),
    };

    pub(super) fn new(
        stores: Vec<TrustStore>,
        credentials: BTreeMap<Location, Arc<Credential>>,
    ) -> TrustVote {
        let of_servers = (0..stores.len())
            .filter(|index| stores[*index].votes.of_servers > 0)
            .collect();
        TrustVote {
            stores,
            of_servers,
            credentials,
        }
    }

    fn servers_stores(&self) -> impl Iterator<Item = &TrustStore> {
        self.of_servers.iter().map(|index| &self.stores[*index])
    }

    /// Whether more of the vote is for the pools that `is_for` accepts than against them.
    pub fn balance(&self, is_for: impl Fn(&[Certificate]) -> bool) -> Ordering {
        let sign = |store: &TrustStore| if is_for(&store.pool) { 1 } else { -1 };
        let mut sum = 0;
        for store in self.servers_stores() {
            sum += sign(store) * store.votes.of_servers;
        }
        if sum == 0 {
            for store in &self.stores {
                sum += sign(store) * store.votes.of_workers;
            }
        }
        sum.cmp(&0)
    }

    /// Whether most of the vote trusts `ca`.
    pub fn accepts(&self, ca: &Certificate) -> bool {
        self.balance(|pool| holds_authority(pool, ca)).is_gt()
    }

    /// How many nodes present a certificate that leads to `pool`.
    pub fn presenters(&self, pool: &[Certificate]) -> usize {
        let mut nodes = BTreeSet::new();
        for credential in self.credentials.values() {
            if leads_to(pool, &credential.chain()) {
                nodes.insert(credential.node());
            }
        }
        nodes.len()
    }

    /// Of the stores that accept `chain`, the first with the most votes.
    pub fn strongest_accepting(&self, chain: &[Certificate]) -> Option<&TrustStore> {
        let mut stores = self.searched_stores();
        if stores.is_empty() {
            stores.extend(&self.stores);
        }
        stores.retain(|store| leads_to(&store.pool, chain));
        stores.into_iter().rev().max_by_key(|store| store.votes)
    }

    /// Where workers disagree in many ways, only the servers' stores. Trying each worker's certificate against each
    /// other worker's CA would take quadratic time.
    pub fn searched_stores(&self) -> Vec<&TrustStore> {
        if self.stores.len() <= FEW_STORES {
            self.stores.iter().collect()
        } else {
            self.servers_stores().collect()
        }
    }

    /// Every CA that some store holds.
    pub fn authorities(&self) -> impl Iterator<Item = &Certificate> {
        self.stores.iter().flat_map(|store| &store.pool)
    }
}

/// Groups CA files by their content, and gives each group its votes.
pub(super) fn count_votes(
    cluster: &Cluster,
    trusted_node: Option<usize>,
    voters: BTreeMap<Location, Arc<FileUse>>,
) -> Vec<TrustStore> {
    let mut files_on_node: HashMap<usize, i64> = HashMap::new();
    for location in voters.keys() {
        *files_on_node.entry(location.node).or_default() += 1;
    }
    let mut stores: Vec<TrustStore> = Vec::new();
    let mut index_of_pool = HashMap::new();
    for file in voters.into_values() {
        let pool = file.certificates();
        let index = *index_of_pool.entry(pool.clone()).or_insert(stores.len());
        if index == stores.len() {
            stores.push(TrustStore {
                pool,
                files: Vec::new(),
                found_on: OnceLock::new(),
                votes: Tally::default(),
            });
        }
        let store = &mut stores[index];
        let files = files_on_node[&file.node()];
        if trusted_node == Some(file.node()) {
            store.votes.of_servers += NODE_VOTE * TRUSTED_NODE_WEIGHT / files;
        } else if cluster.machines[file.node()].is_control_plane() {
            store.votes.of_servers += NODE_VOTE / files;
        } else {
            store.votes.of_workers += NODE_VOTE / files;
        }
        store.files.push(file);
    }
    stores
}
