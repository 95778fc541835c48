//! What a round of a repair looks up again and again. A search for each would be quadratic in a broken fleet.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::cluster::{ApiClient, Cluster, Credential, FileUse, Machine};
use crate::model::{Field, Location};
use crate::x509::PublicKey;

/// A location without its node.
type PlaceOnNode<'a> = (&'a str, Option<Field>);

pub(super) struct Lookup<'a> {
    cluster: &'a Cluster<'a>,
    /// By the real location of the CA file.
    verified: OnceCell<HashMap<Location, Vec<&'a Arc<Credential>>>>,
    nodes_by_name: OnceCell<HashMap<&'a str, usize>>,
    keys_at_paths: OnceCell<HashSet<(&'a str, &'a PublicKey)>>,
    sound_files: OnceCell<HashMap<PlaceOnNode<'a>, &'a FileUse>>,
    sound_kubeconfigs: OnceCell<HashMap<&'a str, &'a ApiClient>>,
}

impl<'a> Lookup<'a> {
    pub fn new(cluster: &'a Cluster<'a>) -> Lookup<'a> {
        Lookup {
            cluster,
            verified: OnceCell::new(),
            nodes_by_name: OnceCell::new(),
            keys_at_paths: OnceCell::new(),
            sound_files: OnceCell::new(),
            sound_kubeconfigs: OnceCell::new(),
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

    /// Whether some node keeps the private half of `key` at `path`.
    pub fn has_key_at(&self, path: &str, key: &PublicKey) -> bool {
        let keys = self.keys_at_paths.get_or_init(|| {
            let mut keys = HashSet::new();
            for node in &self.cluster.snapshot.nodes {
                for (path, file) in node.present() {
                    if let Ok(key) = file.content.material().key() {
                        keys.insert((&**path, key.public_key()));
                    }
                }
            }
            keys
        });
        keys.contains(&(path, key))
    }

    /// The first sound file that lies where `file` does, on any node.
    pub fn sound_counterpart(&self, file: &FileUse) -> Option<&'a FileUse> {
        let by_place = self.sound_files.get_or_init(|| {
            let mut by_place = HashMap::new();
            for file in self.cluster.files().filter(|file| file.problem.is_none()) {
                let place = (&**file.path(), file.location.field);
                by_place.entry(place).or_insert(&**file);
            }
            by_place
        });
        by_place
            .get(&(&**file.path(), file.location.field))
            .copied()
    }

    /// The first user of a sound kubeconfig at `path`, on any node.
    pub fn sound_kubeconfig_at(&self, path: &str) -> Option<&'a ApiClient> {
        let by_path = self.sound_kubeconfigs.get_or_init(|| {
            let mut by_path = HashMap::new();
            for machine in &self.cluster.machines {
                for user in &machine.api_clients {
                    if let Some(path) = user.client.origin.path()
                        && self.has_sound_kubeconfig(user)
                    {
                        by_path.entry(&**path).or_insert(user);
                    }
                }
            }
            by_path
        });
        by_path.get(path).copied()
    }

    /// Whether its kubeconfig gives this cluster's server and CA.
    pub fn has_sound_kubeconfig(&self, user: &ApiClient) -> bool {
        let pool = user.client.trust.file();
        user.dial.is_some()
            && pool.is_some_and(|pool| pool.problem.is_none() && !self.is_foreign(pool))
    }

    /// Whether the file is for another cluster.
    fn is_foreign(&self, file: &FileUse) -> bool {
        self.cluster.is_foreign(&file.real_location())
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
