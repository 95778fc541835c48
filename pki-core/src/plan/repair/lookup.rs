//! What a round of a repair looks up again and again. A search for each would be quadratic in a broken fleet.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::cluster::{Cluster, Credential, FileUse, Machine};
use crate::model::Location;

pub(super) struct Lookup<'a> {
    cluster: &'a Cluster<'a>,
    /// By the real location of the CA file.
    verified: OnceCell<HashMap<Location, Vec<&'a Arc<Credential>>>>,
    foreign: OnceCell<HashSet<Location>>,
    nodes_by_name: OnceCell<HashMap<&'a str, usize>>,
}

impl<'a> Lookup<'a> {
    pub fn new(cluster: &'a Cluster<'a>) -> Lookup<'a> {
        Lookup {
            cluster,
            verified: OnceCell::new(),
            foreign: OnceCell::new(),
            nodes_by_name: OnceCell::new(),
        }
    }

    /// The credentials that the CA file `pool` is to verify.
    pub fn verified_with(&self, pool: &FileUse) -> &[&'a Arc<Credential>] {
        let by_pool = self.verified.get_or_init(|| {
            let mut by_pool: HashMap<Location, Vec<_>> = HashMap::new();
            for link in &self.cluster.links {
                if let Some(pool) = link.client.trust.file() {
                    by_pool
                        .entry(pool.real_location())
                        .or_default()
                        .extend(link.server_credential());
                }
                if let Some(pool) = link.server().and_then(|server| server.trust.file()) {
                    by_pool
                        .entry(pool.real_location())
                        .or_default()
                        .extend(&link.client.credential);
                }
            }
            by_pool
        });
        by_pool
            .get(&pool.real_location())
            .map_or(&[], Vec::as_slice)
    }

    /// Whether the file is for another cluster.
    pub fn is_foreign(&self, file: &FileUse) -> bool {
        let foreign = self
            .foreign
            .get_or_init(|| self.cluster.foreign_locations());
        foreign.contains(&file.real_location())
    }

    /// Whether another node calls itself as this one does.
    pub fn has_namesake(&self, machine: &Machine) -> bool {
        let counts = self.nodes_by_name.get_or_init(|| {
            let mut counts = HashMap::new();
            for machine in &self.cluster.machines {
                *counts.entry(&*machine.node_name).or_default() += 1;
            }
            counts
        });
        counts[&*machine.node_name] > 1
    }
}
