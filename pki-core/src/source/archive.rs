//! Finds the nodes in an archive that is not a bundle.

use std::sync::Arc;

use super::{loose, roots};
use crate::config::kubeadm::Topology;
use crate::config::path;
use crate::store::{MemoryTree, NodeStore, ReadOnlyStore, Tree};

/// Goes down through the folders that only wrap another. If no root folder turns up, the files are loose ones.
pub(super) fn stores(tree: MemoryTree, file_name: &str, topology: &Topology) -> Vec<NodeStore> {
    let tree: Arc<dyn Tree> = Arc::new(tree);
    let mut folder = "/".to_string();
    let mut name = without_extensions(file_name).to_string();
    loop {
        let roots = roots::find(&*tree, &folder, &name);
        if !roots.is_empty() {
            let stores = roots.into_iter().map(|root| {
                let store = ReadOnlyStore::of_root(tree.clone(), &root.path);
                NodeStore::new(&root.name, root.facts, store)
            });
            return stores.collect();
        }
        let Some(inner) = sole_subfolder(&*tree, &folder) else {
            return loose::stores(tree, &[folder], topology);
        };
        folder = path::join(&folder, &inner);
        name = inner;
    }
}

fn without_extensions(file_name: &str) -> &str {
    file_name
        .trim_end_matches(".gz")
        .trim_end_matches(".tar")
        .trim_end_matches(".tgz")
}

/// Its name, if `folder` holds nothing else.
fn sole_subfolder(tree: &dyn Tree, folder: &str) -> Option<String> {
    match &tree.names(folder).ok()?[..] {
        [only] => only.strip_suffix('/').map(String::from),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node_names(file: &str) -> Vec<String> {
        let mut tree = MemoryTree::default();
        tree.add_file(file, Vec::new());
        let stores = stores(tree, "backup.tar.gz", &Topology::default());
        stores.iter().map(|store| store.name.to_string()).collect()
    }

    #[test]
    fn a_node_is_named_after_its_folder_or_else_the_archive() {
        assert_eq!(node_names("etc/hosts"), ["backup"]);
        assert_eq!(node_names("tmp/nodes/cp1/etc/hosts"), ["cp1"]);
        assert_eq!(node_names("tmp/certs/some.crt"), ["certs"]);
    }
}
