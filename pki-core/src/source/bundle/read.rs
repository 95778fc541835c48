//! Opens a bundle.

use super::format::{self, BundleIndex, INDEX_PATH, StoredEntry, StoredFile, StoredNode, VERSION};
use crate::config::kubeadm::Topology;
use crate::error::{Error, Result};
use crate::model::Omission;
use crate::snapshot::{Content, Entry, Facts, File, Interner, Node, PathMapping, Stat};
use crate::store::{BundleStore, NodeStore, Tree};
use crate::x509::{Flaw, FlawKind};
use crate::{cluster, json};

pub(crate) struct Bundle {
    pub stores: Vec<NodeStore>,
    pub objects: Option<Node>,
    pub topology: Topology,
    pub omissions: Vec<Omission>,
}

/// `None` if the archive is not a bundle.
pub(crate) fn open(archive: &dyn Tree) -> Result<Option<Bundle>> {
    let Ok(bytes) = read_member(archive, INDEX_PATH) else {
        return Ok(None);
    };
    let index: BundleIndex = json::versioned(&bytes, VERSION, "bundle")?;
    let interner = Interner::of_bundle();
    let mut stores = Vec::new();
    let mut objects = None;
    for (number, name) in index.nodes.iter().enumerate() {
        let node = read_node(archive, number, name, &interner)?;
        if node.objects.is_some() {
            objects = Some(node);
            continue;
        }
        // The node may have been running when it was collected, but nothing can be run on it from here.
        let facts = Facts {
            is_live: false,
            ..node.facts.clone()
        };
        stores.push(NodeStore::new(name, facts, BundleStore(node)));
    }
    Ok(Some(Bundle {
        stores,
        objects,
        omissions: index.omissions.clone(),
        topology: index.into_topology(),
    }))
}

fn read_member(archive: &dyn Tree, path: &str) -> Result<Vec<u8>> {
    archive
        .read(&format!("/{path}"), 0)
        .map_err(|_| Error::input(format!("the bundle lacks {path}")))
}

fn read_node(archive: &dyn Tree, number: usize, name: &str, interner: &Interner) -> Result<Node> {
    let bytes = read_member(archive, &format::node_path(number))?;
    let stored: StoredNode = serde_json::from_slice(&bytes)
        .map_err(|why| Error::input(format!("the bundle's entry for {name} is damaged: {why}")))?;
    let of_pods = stored
        .objects
        .iter()
        .flat_map(|objects| &objects.pods)
        .flat_map(|pod| &pod.setup);
    let is_whole = stored
        .objects
        .as_ref()
        .is_none_or(|objects| objects.is_consistent());
    if !is_whole
        || !stored
            .setup
            .as_deref()
            .into_iter()
            .chain(of_pods)
            .all(cluster::setup::can_restore)
    {
        return Err(Error::input(format!(
            "the bundle's entry for {name} is damaged, or is from a later kubepki"
        )));
    }
    let mounts = stored
        .mounts
        .into_iter()
        .map(|(on_node, in_tree)| PathMapping { on_node, in_tree });
    let mut node = Node {
        name: name.into(),
        facts: stored.facts,
        mounts: mounts.collect(),
        folders: stored.folders,
        unlisted: stored.unlisted,
        setup: stored.setup,
        objects: stored.objects,
        ..Node::default()
    };
    for (path, entry) in stored.files {
        let entry = match entry {
            StoredEntry::File(file) => {
                let bytes = read_member(archive, &format::file_path(number, &file.real))?;
                Entry::File(restore_file(file, bytes, interner))
            }
            StoredEntry::Dangling(target) => Entry::Dangling(target),
            StoredEntry::Unreadable(why) => Entry::Unreadable(why),
            StoredEntry::Refused(why) => Entry::Refused(why),
            StoredEntry::Unseen => Entry::Unseen,
        };
        node.files.insert(path, entry);
    }
    Ok(node)
}

fn restore_file(stored: StoredFile, bytes: Vec<u8>, interner: &Interner) -> File {
    let content = match stored.flaw {
        Some((detail, message)) => {
            let kind = detail.parse().unwrap_or(FlawKind::Other);
            Content::of_broken_kubeconfig(bytes, Flaw::new(kind, message))
        }
        None => interner.intern(bytes),
    };
    File {
        real: stored.real,
        content,
        stat: Stat {
            modified: stored.modified,
            ..stored.stat
        },
    }
}

#[cfg(test)]
mod tests {
    use crate::{Sources, collect, fixture};

    #[test]
    fn nothing_is_run_here_for_a_node_that_was_collected_while_it_ran() {
        let mut snapshot = fixture::kubeadm(1).sources().read().unwrap();
        snapshot.nodes[0].facts.is_live = true;
        let mut file = tempfile::NamedTempFile::new().unwrap();
        collect(&snapshot, &mut file).unwrap();

        let mut sources = Sources::new();
        sources.add_path(file.path()).unwrap();
        assert!(sources.read().unwrap().nodes[0].facts.is_live);
        let refusal = sources.stores[0].shell("true").err().unwrap();
        assert!(refusal.to_string().contains("is a copy"));
    }
}
