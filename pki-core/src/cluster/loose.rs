//! Which loose files belong together. Their content decides, and their names only choose among what it leaves open.

use std::collections::{HashMap, HashSet};

use super::machine::Machine;
use crate::config::path::{file_name, key_beside};
use crate::model::Omission;
use crate::snapshot::{Node, View};
use crate::x509::{Certificate, Item, Material, PublicKey, anchor};

pub(crate) struct LooseSet<'a> {
    pub leaves: Vec<LooseLeaf<'a>>,
    /// The files that hold CAs and no leaf.
    pub pools: Vec<LoosePool<'a>>,
    /// The files with a key that no certificate given is for, or with one that cannot be read.
    pub stray_keys: Vec<&'a str>,
}

pub(crate) struct LoosePool<'a> {
    pub path: &'a str,
    pub cas: Vec<Certificate>,
}

pub(crate) struct LooseLeaf<'a> {
    pub path: &'a str,
    /// The leaf is first.
    pub chain: Vec<Certificate>,
    /// The file with its key.
    pub key: Option<&'a str>,
    /// The file with the CA that it leads to.
    pub pool: Option<&'a str>,
}

impl LooseLeaf<'_> {
    pub fn cert(&self) -> &Certificate {
        &self.chain[0]
    }
}

impl<'a> LooseSet<'a> {
    pub fn of(files: &[(&'a str, &'a Material)]) -> LooseSet<'a> {
        let mut keys: HashMap<&PublicKey, &str> = HashMap::new();
        let mut certified = HashSet::new();
        for (path, material) in files {
            for key in material.keys() {
                keys.entry(key.public_key()).or_insert(path);
            }
            certified.extend(material.certificates().map(Certificate::public_key));
        }
        let mut set = LooseSet {
            leaves: Vec::new(),
            pools: Vec::new(),
            stray_keys: Vec::new(),
        };
        for &(path, material) in files {
            let mut chain: Vec<_> = material.certificates().cloned().collect();
            // A file in the wrong order is still its leaf's.
            chain.sort_by_key(Certificate::is_ca);
            match chain.first() {
                Some(first) if first.is_ca() => set.pools.push(LoosePool { path, cas: chain }),
                Some(leaf) => {
                    let mut held = material.keys();
                    let holds_key = held.any(|key| key.public_key() == leaf.public_key());
                    let elsewhere = keys.get(leaf.public_key()).copied();
                    set.leaves.push(LooseLeaf {
                        path,
                        key: if holds_key { Some(path) } else { elsewhere },
                        pool: None,
                        chain,
                    });
                }
                None => {
                    let mut held = material.keys();
                    if material.has_key() && !held.any(|key| certified.contains(key.public_key())) {
                        set.stray_keys.push(path);
                    }
                }
            }
        }
        // `openssl req -x509` marks a server's own certificate as a CA.
        if set.leaves.is_empty() {
            for pool in &set.pools {
                if let [cert] = &pool.cas[..]
                    && !cert.hosts().is_empty()
                {
                    set.leaves.push(LooseLeaf {
                        path: pool.path,
                        chain: pool.cas.clone(),
                        key: keys.get(cert.public_key()).copied(),
                        pool: None,
                    });
                }
            }
        }
        for leaf in &mut set.leaves {
            leaf.pool = pool_of(leaf, &set.pools);
        }
        set
    }

    /// The loose files of a node that no setting names.
    pub fn unused(machine: &'a Machine, node: &'a Node) -> LooseSet<'a> {
        let mut files = Vec::new();
        for path in machine
            .unused_files
            .iter()
            .filter(|path| node.is_given(path))
        {
            files.extend(
                node.file(path)
                    .map(|file| (&**path, &**file.content.material())),
            );
        }
        LooseSet::of(&files)
    }

    /// For a leaf whose key is not here: the key that is named after it, or else the only one that is left over.
    pub fn meant_key(&self, leaf: &LooseLeaf) -> Option<&'a str> {
        if leaf.key.is_some() {
            return None;
        }
        let beside = key_beside(leaf.path);
        let mut strays = self.stray_keys.iter().copied();
        if let Some(named) = strays.find(|key| *key == beside || stem(key) == stem(leaf.path)) {
            return Some(named);
        }
        match (&self.leaves[..], &self.stray_keys[..]) {
            ([_], [only]) if !self.is_named_after_ca(only) => Some(only),
            _ => None,
        }
    }

    fn is_named_after_ca(&self, key: &str) -> bool {
        self.pools.iter().any(|pool| key_beside(pool.path) == key)
    }

    /// For a leaf that leads to no CA here: the one with its issuer's name, or else one that signed no other leaf.
    pub fn meant_pool(&self, leaf: &LooseLeaf) -> Option<&LoosePool<'a>> {
        if leaf.pool.is_some() {
            return None;
        }
        let issuer = leaf.chain.last()?.issuer_name();
        let mut pools = self.pools.iter();
        let namesake = pools.find(|pool| pool.cas.iter().any(|ca| ca.subject_name() == issuer));
        namesake.or(self.pools.first().filter(|_| self.leaves.len() == 1))
    }
}

/// A file with the root is better than one with only the intermediate that the leaf's own file holds too.
fn pool_of<'a>(leaf: &LooseLeaf<'a>, pools: &[LoosePool<'a>]) -> Option<&'a str> {
    let mut best = None;
    for pool in pools {
        match anchor(&pool.cas, &leaf.chain) {
            Some(ca) if ca.is_self_issued() => return Some(pool.path),
            Some(_) => best = best.or(Some(pool.path)),
            None => {}
        }
    }
    // It signed itself, or its own file holds the whole chain.
    let is_whole = leaf.chain.iter().any(Certificate::is_self_issued);
    best.or((is_whole && pools.is_empty()).then_some(leaf.path))
}

fn stem(path: &str) -> &str {
    let name = file_name(path);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

impl Machine {
    /// Says how little can be judged of the loose files that have no role.
    pub(super) fn note_unjudged_loose_files(&mut self, view: &View) {
        let node = view.node;
        // What an installer leaves beside the files in use is of no interest.
        let is_placed = |path: &str| node.facts.stated_by.is_none() && node.shown(path) != path;
        let mut omissions = Vec::new();
        let mut add = |path: &str, reason: &str| {
            if self.programs.is_empty() || !is_placed(path) {
                omissions.push(Omission::new(path, reason));
            }
        };
        let set = LooseSet::unused(self, node);
        for leaf in &set.leaves {
            if !self.programs.is_empty() {
                add(
                    leaf.path,
                    "nothing that was given uses it, so it is judged by itself",
                );
            } else if leaf.pool.is_none() && set.meant_pool(leaf).is_none() {
                add(
                    leaf.path,
                    "its CA is not among the files given, so its signature is not judged",
                );
            }
        }
        if self.programs.is_empty() {
            let meant: HashSet<_> = set
                .leaves
                .iter()
                .filter_map(|leaf| set.meant_key(leaf))
                .collect();
            for key in &set.stray_keys {
                let is_readable = node
                    .file(key)
                    .is_some_and(|file| file.content.material().key().is_ok());
                if !is_readable {
                    add(key, "it holds a key that is encrypted or cannot be read");
                } else if !meant.contains(key) {
                    add(key, "it is the key of none of the certificates given");
                }
            }
            for path in self.unused_files.iter().filter(|path| node.is_given(path)) {
                if let Some(file) = node.file(path)
                    && holds_only_other_items(file.content.material())
                {
                    add(
                        path,
                        "it holds no certificate or private key; `kubepki inspect` shows what it holds",
                    );
                }
            }
        }
        self.omissions.extend(omissions);
    }
}

fn holds_only_other_items(material: &Material) -> bool {
    let mut items = material.items.iter();
    !material.items.is_empty()
        && !items.any(|(item, _)| matches!(item, Item::Certificate(_) | Item::Key(_)))
}
