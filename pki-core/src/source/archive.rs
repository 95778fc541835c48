//! Finds the nodes in an archive that is not a bundle.

use std::sync::Arc;

use super::folder::FolderSearch;
use super::found::Found;
use super::loose;
use crate::config::kubeadm::Topology;
use crate::config::path;
use crate::error::{Error, Result};
use crate::store::{
    ArchiveBudget, MemoryTree, NodeStore, PathKind, ReadOnlyStore, Tree, read_archive,
};

/// The last four cannot be read, and are listed so that a node in one does not pass for some other file.
const EXTENSIONS: [&str; 10] = [
    ".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz", ".zip", ".tar.bz2", ".tbz2", ".tar.zst", ".7z",
];

/// The file's name without its extension, if that is an archive's.
pub(super) fn stem(file: &str) -> Option<&str> {
    let name = path::file_name(file);
    EXTENSIONS
        .iter()
        .find_map(|extension| name.strip_suffix(extension))
}

pub(super) fn unpack(
    tree: &dyn Tree,
    file: &str,
    budget: &mut ArchiveBudget,
) -> Result<MemoryTree> {
    // tar's errors quote the bytes of a bad header, so none is kept as a source.
    let failed = |why| Error::input(format!("cannot read the archive: {why}"));
    let opened = match tree.kind(file).map_err(failed)? {
        PathKind::File { .. } => tree.open(file).map_err(failed)?,
        _ => return Err(Error::input("is not a file")),
    };
    read_archive(opened, budget).map_err(failed)
}

/// Goes down through the folders that only wrap another. If no node turns up, the files are loose ones.
///
/// With a budget, the archives in it are opened too.
pub(super) fn nodes(
    tree: Arc<dyn Tree>,
    file_name: &str,
    topology: &Topology,
    mut budget: Option<&mut ArchiveBudget>,
) -> Result<Found> {
    let mut name = stem(file_name).unwrap_or(file_name).to_string();
    let search = FolderSearch {
        tree: &*tree,
        topology,
        store: &|root| {
            NodeStore::new(
                &root.name,
                root.facts,
                ReadOnlyStore::of_root(tree.clone(), &root.path),
            )
        },
    };
    let mut folder = "/".to_string();
    loop {
        if let Some(found) = search.nodes(&folder, &name, budget.as_deref_mut())? {
            return Ok(found);
        }
        let Some(inner) = sole_subfolder(&*tree, &folder) else {
            break;
        };
        folder = path::join(&folder, &inner);
        name = inner;
    }
    Ok(loose::nodes(tree, &[folder], topology))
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
        let found = nodes(Arc::new(tree), "backup.tar.gz", &Topology::default(), None).unwrap();
        found
            .stores
            .iter()
            .map(|store| store.name.to_string())
            .collect()
    }

    #[test]
    fn a_node_is_named_after_its_folder_or_else_the_archive() {
        assert_eq!(node_names("etc/hosts"), ["backup"]);
        assert_eq!(node_names("tmp/nodes/cp1/etc/hosts"), ["cp1"]);
        assert_eq!(node_names("tmp/certs/some.crt"), ["certs"]);
    }
}
