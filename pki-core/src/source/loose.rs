//! Loose files: each is placed where a node would keep it, so that the installers' tables apply.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::kubeadm::Topology;
use crate::config::path;
use crate::layout::LAYOUTS;
use crate::snapshot::{Facts, PathMapping};
use crate::store::{NodeStore, ReadOnlyStore, Tree};
use crate::x509::{Certificate, Host, Material};

const PEER_CERTIFICATES: [&str; 2] = [
    "/etc/kubernetes/pki/etcd/peer.crt",
    "/etc/etcd/pki/peer.pem",
];

/// What the names of a folder's files tell.
struct RecognisedFolder {
    /// Where a node keeps such a folder.
    on_node: String,
    /// The members that the files are named after.
    members: Vec<String>,
}

/// One node, or one for each member where the folder holds the files of several.
pub(super) fn stores(tree: Arc<dyn Tree>, given: &[String], topology: &Topology) -> Vec<NodeStore> {
    if given.is_empty() {
        return Vec::new();
    }
    let mut mounts = Vec::new();
    let mut members = Vec::new();
    let mut files_by_folder: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for path in given {
        if tree.is_folder(path) {
            let recognised = recognise(path, &two_levels(&*tree, path));
            members.extend(recognised.members);
            mounts.push(PathMapping {
                on_node: recognised.on_node,
                in_tree: path.clone(),
            });
        } else {
            let siblings = files_by_folder.entry(path::parent(path)).or_default();
            siblings.push(path);
        }
    }
    for (folder, files) in files_by_folder {
        let names: Vec<String> = files
            .iter()
            .map(|file| path::file_name(file).into())
            .collect();
        let recognised = recognise(folder, &names);
        members.extend(recognised.members);
        for file in files {
            mounts.push(PathMapping {
                on_node: path::join(&recognised.on_node, path::file_name(file)),
                in_tree: file.into(),
            });
        }
    }
    // The first mapping that covers a path counts, so the deepest must come first.
    mounts.sort_by_key(|mount| Reverse(mount.on_node.len()));
    if members.is_empty() {
        members.push(node_name(&*tree, &mounts, topology));
    }
    let stores = members.iter().map(|name| {
        let store = ReadOnlyStore::new(tree.clone(), mounts.clone());
        NodeStore::new(name, Facts::default(), store)
    });
    stores.collect()
}

/// The names in `folder` and in its subfolders, such as `ca.crt`, `etcd/` and `etcd/ca.crt`.
fn two_levels(tree: &dyn Tree, folder: &str) -> Vec<String> {
    let mut names = Vec::new();
    for name in tree.names(folder).unwrap_or_default() {
        if name.ends_with('/') {
            for inner in tree.names(&path::join(folder, &name)).unwrap_or_default() {
                names.push(format!("{name}{inner}"));
            }
        }
        names.push(name);
    }
    names.sort();
    names
}

/// A folder that no installer's table knows stays where it is.
fn recognise(folder: &str, names: &[String]) -> RecognisedFolder {
    for layout in LAYOUTS {
        for (telling_name, on_node) in layout.loose {
            let members = members_named(telling_name, names);
            if !members.is_empty() || names.iter().any(|name| name == telling_name) {
                return RecognisedFolder {
                    on_node: layout.expand(on_node),
                    members,
                };
            }
        }
    }
    RecognisedFolder {
        on_node: folder.into(),
        members: Vec::new(),
    }
}

/// What stands for `{id}` in each name that fits `pattern`, such as `member-{id}.pem`.
fn members_named(pattern: &str, names: &[String]) -> Vec<String> {
    let Some((prefix, suffix)) = pattern.split_once("{id}") else {
        return Vec::new();
    };
    names
        .iter()
        .filter_map(|name| name.strip_prefix(prefix)?.strip_suffix(suffix))
        .filter(|id| !id.ends_with("-key"))
        .map(String::from)
        .collect()
}

/// The best name for a node whose files are not named after it.
fn node_name(tree: &dyn Tree, mounts: &[PathMapping], topology: &Topology) -> String {
    let peer = peer_certificate(tree, mounts);
    if let Some(peer) = &peer {
        let hosts = peer.hosts();
        for (name, address) in &topology.etcd_members {
            if hosts.contains(address) || hosts.contains(&Host::parse(name)) {
                return name.clone();
            }
        }
    }
    if let Some((name, _)) = topology.etcd_members.first() {
        return name.clone();
    }
    if let Some(peer) = &peer
        && let Some(name) = peer.dns_names().find(|name| *name != "localhost")
    {
        return name.into();
    }
    match mounts.first().map(|mount| path::file_name(&mount.in_tree)) {
        None | Some("") => "files".into(),
        Some(name) => name.into(),
    }
}

fn peer_certificate(tree: &dyn Tree, mounts: &[PathMapping]) -> Option<Certificate> {
    for wanted in PEER_CERTIFICATES {
        for mount in mounts {
            if let Some(rest) = path::below(wanted, &mount.on_node)
                && let Ok(bytes) = tree.read(&format!("{}{rest}", mount.in_tree), 0)
            {
                return Material::parse(&bytes).certificates().next().cloned();
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_read_from_certificates_names_and_not_from_keys() {
        let names = ["ca.pem", "member-a-key.pem", "member-a.pem", "member-b.pem"];
        let names = names.map(String::from);
        assert_eq!(members_named("member-{id}.pem", &names), ["a", "b"]);
        assert!(members_named("ca.pem", &names).is_empty());
    }

    #[test]
    fn a_folder_is_placed_by_the_names_in_it() {
        let place = |name: &str| recognise("/copy", &[name.into()]).on_node;
        assert_eq!(place("apiserver.crt"), "/etc/kubernetes/pki");
        assert_eq!(place("notes.txt"), "/copy");
    }
}
