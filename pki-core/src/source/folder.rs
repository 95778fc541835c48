//! Finds the nodes in a folder: root folders, and one archive for each node.

use std::sync::Arc;

use super::found::Found;
use super::loose::{GivenFile, Survey};
use super::roots::{self, NodeRoot};
use super::{archive, bundle};
use crate::config::kubeadm::Topology;
use crate::config::path;
use crate::error::Result;
use crate::model::Omission;
use crate::snapshot::Facts;
use crate::store::{
    ArchiveBudget, DiskStore, DiskTree, MemoryTree, NodeStore, ReadOnlyStore, Tree, real_path_in,
};

/// `None` if it holds loose files.
pub(super) fn on_disk(folder: &str, topology: &Topology) -> Result<Option<Found>> {
    let search = FolderSearch {
        tree: &DiskTree,
        topology,
        store: &|root| NodeStore::new(&root.name, root.facts, DiskStore::new(&root.path)),
    };
    search.nodes(
        folder,
        path::file_name(folder),
        Some(&mut ArchiveBudget::default()),
    )
}

pub(super) struct FolderSearch<'a> {
    pub tree: &'a dyn Tree,
    pub topology: &'a Topology,
    pub store: &'a dyn Fn(NodeRoot) -> NodeStore,
}

impl FolderSearch<'_> {
    /// `name` is the node's, if the folder is one. Without a budget, no archive is opened.
    pub fn nodes(
        &self,
        folder: &str,
        name: &str,
        mut budget: Option<&mut ArchiveBudget>,
    ) -> Result<Option<Found>> {
        let roots = roots::find(self.tree, folder, name);
        let has_roots = !roots.nodes.is_empty();
        let (archives, others): (Vec<_>, Vec<_>) = roots
            .files
            .iter()
            .partition(|file| archive::stem(file).is_some());
        if !has_roots
            && (archives.is_empty() || Survey::of(self.tree, &[folder.into()]).has_certificates())
        {
            return Ok(None);
        }
        let mut found = Found {
            stores: roots.nodes.into_iter().map(self.store).collect(),
            omissions: roots.omissions,
        };
        for file in archives {
            match budget.as_deref_mut() {
                Some(budget) => self.add_archive(file, has_roots, budget, &mut found)?,
                None => found.omissions.push(Omission::of_server(
                    file,
                    "it is an archive inside two others",
                )),
            }
        }
        for file in others {
            if file.contains(char::REPLACEMENT_CHARACTER) {
                found
                    .omissions
                    .push(Omission::new(file, "its name is not UTF-8"));
            } else if GivenFile::read(self.tree, file).is_ok_and(|file| file.is_known()) {
                found.omissions.push(Omission::new(
                    file,
                    "it belongs to no node; give it by itself",
                ));
            }
        }
        let stores = &mut found.stores;
        stores.sort_by(|a, b| roots::natural_order(&a.name).cmp(&roots::natural_order(&b.name)));
        Ok(Some(found))
    }

    /// Fails only if the archives are past their limits. Beside root folders, an archive may well be a backup.
    fn add_archive(
        &self,
        file: &str,
        has_roots: bool,
        budget: &mut ArchiveBudget,
        found: &mut Found,
    ) -> Result<()> {
        let name = archive::stem(file).unwrap_or(file);
        if found.stores.iter().any(|store| &*store.name == name) {
            let reason = format!("the node {name} was read from elsewhere in this folder");
            found.omissions.push(Omission::new(file, reason));
            return Ok(());
        }
        let Some(real) = real_path_in(self.tree, file) else {
            let reason = "its name is not UTF-8, or it is a symlink to nothing";
            found.omissions.push(Omission::of_server(file, reason));
            return Ok(());
        };
        let tree = match archive::unpack(self.tree, &real, budget) {
            Ok(tree) => tree,
            Err(error) if budget.is_spent() && !has_roots => {
                return Err(error.within(path::file_name(file)));
            }
            Err(error) if has_roots => {
                found
                    .omissions
                    .push(Omission::of_server(file, error.to_string()));
                return Ok(());
            }
            Err(error) => {
                found
                    .stores
                    .push(unreadable_node(name, format!("{file}: {error}")));
                return Ok(());
            }
        };
        if !matches!(bundle::open(&tree), Ok(None)) {
            found
                .omissions
                .push(Omission::new(file, "it is a bundle; give it by itself"));
            return Ok(());
        }
        // Loose files in it are those of the member that it is named after.
        let mut topology = self.topology.clone();
        topology.etcd_members.retain(|(member, _)| member == name);
        let mut inner =
            archive::nodes(Arc::new(tree), path::file_name(file), &topology, None)?.inside(file);
        if let [only] = &mut inner.stores[..] {
            only.name = name.into();
        } else if has_roots {
            found.omissions.push(Omission::new(
                file,
                "it is not the archive of one node; give it by itself",
            ));
            return Ok(());
        }
        found.append(inner);
        Ok(())
    }
}

fn unreadable_node(name: &str, why: String) -> NodeStore {
    let facts = Facts {
        unreachable: Some(why),
        ..Facts::default()
    };
    NodeStore::new(
        name,
        facts,
        ReadOnlyStore::of_root(Arc::new(MemoryTree::default()), "/"),
    )
}
