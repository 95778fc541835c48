//! Loose files. An installer's folder is placed where a node would keep it, so that its table applies. Other files
//! stay where they are, and get their roles from their content.

mod planned;
mod survey;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) use self::survey::{GivenFile, Survey};
use super::found::Found;
use crate::cluster::LooseSet;
use crate::config::kubeadm::Topology;
use crate::config::path;
use crate::layout::{LAYOUTS, Layout};
use crate::snapshot::{Facts, PathMapping};
use crate::store::{NodeStore, ReadOnlyStore, Tree, real_path_in};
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

/// One node, or one for each member where the files are those of several. There is none if no file is of use.
pub(super) fn nodes(tree: Arc<dyn Tree>, given: &[String], topology: &Topology) -> Found {
    let survey = Survey::of(&*tree, given);
    let materials = survey.materials();
    let set = LooseSet::of(
        &materials
            .iter()
            .map(|(path, material)| (*path, &**material))
            .collect::<Vec<_>>(),
    );
    let mut placed = Placed::of(&*tree, given, &set);
    let mut found = Found {
        stores: Vec::new(),
        omissions: survey.omissions(&placed.recognised),
    };
    if placed.recognised.is_empty() && !survey.has_configuration {
        if survey.files.is_empty() {
            return found;
        }
        if let Some(planned) = planned::nodes(&tree, &survey, &set, topology) {
            found.append(planned);
            return found;
        }
        found.omissions.extend(planned::unmatched(topology));
    }
    let mut members = std::mem::take(&mut placed.members);
    if members.is_empty() {
        members.push(node_name(&*tree, &placed.mounts, topology));
    }
    let mounts = with_referred_files(&*tree, placed.mounts, &survey);
    for name in members {
        let store = ReadOnlyStore::new(tree.clone(), mounts.clone());
        found
            .stores
            .push(NodeStore::new(&name, Facts::default(), store));
    }
    found
}

/// Where the given files and folders lie on their node.
#[derive(Default)]
struct Placed {
    mounts: Vec<PathMapping>,
    members: Vec<String>,
    /// Those that an installer's table knows, as they were given.
    recognised: Vec<String>,
}

impl Placed {
    fn of(tree: &dyn Tree, given: &[String], set: &LooseSet) -> Placed {
        let mut placed = Placed::default();
        let mut files_by_folder: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for path in given {
            if tree.is_folder(path) {
                let recognised = recognise(path, &two_levels(tree, path), set);
                placed.add(
                    path,
                    recognised.as_ref().map(|folder| folder.on_node.clone()),
                );
                placed
                    .members
                    .extend(recognised.into_iter().flat_map(|folder| folder.members));
            } else {
                files_by_folder
                    .entry(path::parent(path))
                    .or_default()
                    .push(path);
            }
        }
        for (folder, files) in files_by_folder {
            let names: Vec<String> = files
                .iter()
                .map(|file| path::file_name(file).into())
                .collect();
            let recognised = recognise(folder, &names, set);
            for (file, name) in files.into_iter().zip(&names) {
                placed.add(
                    file,
                    recognised
                        .as_ref()
                        .map(|folder| path::join(&folder.on_node, name)),
                );
            }
            placed
                .members
                .extend(recognised.into_iter().flat_map(|folder| folder.members));
        }
        placed
            .mounts
            .sort_by_key(|mount| Reverse(mount.on_node.len()));
        placed
    }

    fn add(&mut self, given: &str, on_node: Option<String>) {
        if on_node.is_some() {
            self.recognised.push(given.into());
        }
        self.mounts.push(PathMapping {
            // At the top of a node, the files of an archive would not count as loose.
            on_node: on_node.unwrap_or_else(|| if given == "/" { "/files" } else { given }.into()),
            in_tree: given.into(),
        });
    }
}

/// A mapping for each of these paths to itself.
pub(super) fn in_place<'a>(paths: impl IntoIterator<Item = &'a str>) -> Vec<PathMapping> {
    let mapping = |path: &str| PathMapping {
        on_node: path.into(),
        in_tree: path.into(),
    };
    paths.into_iter().map(mapping).collect()
}

/// Adds the files that symlinks and kubeconfigs lead to. An absolute path in an installer's file means its node's file,
/// and not this machine's.
pub(super) fn with_referred_files(
    tree: &dyn Tree,
    mut mounts: Vec<PathMapping>,
    survey: &Survey,
) -> Vec<PathMapping> {
    let mut added: Vec<PathMapping> = Vec::new();
    for file in &survey.files {
        let on_node = |mount: &PathMapping| {
            let rest = path::below(&file.path, &mount.in_tree)?;
            Some(path::join("/", &format!("{}{rest}", mount.on_node)))
        };
        let Some(on_node) = mounts.iter().find_map(on_node) else {
            continue;
        };
        let is_in_place = on_node == file.path;
        if is_in_place && file.real != file.path {
            added.push(PathMapping {
                on_node: on_node.clone(),
                in_tree: file.real.clone(),
            });
        }
        for referred in file.referred_paths() {
            let wanted = path::cleaned(&path::join(path::parent(&on_node), referred));
            let is_known = |mount: &PathMapping| path::below(&wanted, &mount.on_node).is_some();
            if (is_in_place || !referred.starts_with('/'))
                && !mounts.iter().chain(&added).any(is_known)
                && let Some(in_tree) =
                    real_path_in(tree, &path::join(path::parent(&file.path), referred))
                && !tree.is_folder(&in_tree)
            {
                added.push(PathMapping {
                    on_node: wanted,
                    in_tree,
                });
            }
        }
    }
    added.append(&mut mounts);
    // The first mapping that covers a path counts, so the deepest must come first.
    added.sort_by_key(|mount| Reverse(mount.on_node.len()));
    added.dedup_by(|later, first| later.on_node == first.on_node);
    added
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

/// `None` if no installer's table knows the folder.
fn recognise(folder: &str, names: &[String], set: &LooseSet) -> Option<RecognisedFolder> {
    for layout in LAYOUTS {
        for (telling_name, on_node) in layout.loose {
            let members = members_named(telling_name, names);
            let is_told = names.iter().any(|name| name == telling_name)
                && !is_coincidence(layout, &path::join(folder, telling_name), set);
            if !members.is_empty() || is_told {
                return Some(RecognisedFolder {
                    on_node: layout.expand(on_node),
                    members,
                });
            }
        }
    }
    None
}

/// Whether the files around a telling one are named in some other way than the installer's.
fn is_coincidence(layout: &Layout, telling: &str, set: &LooseSet) -> bool {
    let is_installers = |file: &str| {
        let name = format!("/{}", path::file_name(file));
        let mut flags = layout
            .presets
            .iter()
            .flat_map(|preset| preset.flags.split_whitespace());
        flags.any(|flag| flag.ends_with(&name))
    };
    if let Some(leaf) = set.leaves.iter().find(|leaf| leaf.path == telling) {
        // What only lies in a backup is lost.
        let is_key_elsewhere = leaf.key.is_some_and(|key| {
            key != telling && !key.starts_with(&path::key_beside(telling)) && !is_installers(key)
        });
        let has_own_ca = set.pools.iter().any(|pool| is_installers(pool.path));
        let is_ca_elsewhere = !set.pools.is_empty()
            && !has_own_ca
            && leaf.pool.is_some_and(|pool| !pool.contains("ca."));
        return is_key_elsewhere || is_ca_elsewhere;
    }
    // A kubeconfig's name says nothing of the certificates beside it.
    let mut kubeconfigs = layout.kubeconfigs.iter();
    let is_kubeconfig =
        kubeconfigs.any(|(file, _)| path::file_name(file) == path::file_name(telling));
    is_kubeconfig
        && set
            .leaves
            .iter()
            .any(|leaf| path::parent(leaf.path) == path::parent(telling))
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
        let place =
            |name: &str| Some(recognise("/copy", &[name.into()], &LooseSet::of(&[]))?.on_node);
        assert_eq!(place("apiserver.crt").unwrap(), "/etc/kubernetes/pki");
        assert_eq!(place("notes.txt"), None);
    }
}
