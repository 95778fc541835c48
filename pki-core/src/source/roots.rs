//! Finds the root folders of nodes in a file tree.

use super::found::skipped_folder;
use crate::config::path;
use crate::model::Omission;
use crate::snapshot::Facts;
use crate::store::{Tree, real_path_in};

/// A folder with one of these is a node's, even inside another root folder.
const CLUSTER_FOLDERS: [&str; 2] = ["etc/kubernetes", "etc/etcd"];

pub(super) struct NodeRoot {
    pub name: String,
    pub path: String,
    pub facts: Facts,
}

#[derive(Default)]
pub(super) struct Roots {
    pub nodes: Vec<NodeRoot>,
    /// The subfolders that are no node. They count only if some node is found.
    pub omissions: Vec<Omission>,
    /// The paths of the files that lie beside them.
    pub files: Vec<String>,
}

/// `folder` itself as the node `name`, if it is a root. Otherwise its subfolders, if any of those is one.
pub(super) fn find(tree: &dyn Tree, folder: &str, name: &str) -> Roots {
    let mut names = tree.names(folder).unwrap_or_default();
    names.sort_by(|a, b| natural_order(a).cmp(&natural_order(b)));
    let mut roots = Roots::default();
    if is_root(tree, folder) {
        roots.add(name, folder, Facts::default());
        roots.note_inner_nodes(tree, folder, &names);
        return roots;
    }
    let mut links = Vec::new();
    let mut not_installed = Vec::new();
    for name in &names {
        let path = path::join(folder, name);
        if let Some(name) = name.strip_suffix('/') {
            not_installed.extend(roots.add_subfolder(tree, name, &path));
            continue;
        }
        match real_path_in(tree, &path) {
            Some(real) if tree.is_folder(&real) => links.push((name, path, real)),
            _ => roots.files.push(path),
        }
    }
    for (name, path, real) in links {
        if let Some(known) = roots.nodes.iter().find(|node| node.path == real) {
            let reason = format!("it is a symlink to {}", known.name);
            roots.omissions.push(Omission::new(&path, reason));
        } else {
            not_installed.extend(roots.add_subfolder(tree, name, &real));
        }
    }
    if !roots.nodes.is_empty() {
        roots.nodes.extend(not_installed);
        roots
            .nodes
            .sort_by(|a, b| natural_order(&a.name).cmp(&natural_order(&b.name)));
    }
    roots
}

impl Roots {
    fn add(&mut self, name: &str, path: &str, facts: Facts) {
        self.nodes.push(NodeRoot {
            name: name.into(),
            path: path.into(),
            facts,
        });
    }

    /// Returns a folder that is a node only beside others: an empty one is not installed yet, and a closed one is out
    /// of reach.
    fn add_subfolder(&mut self, tree: &dyn Tree, name: &str, path: &str) -> Option<NodeRoot> {
        if name.starts_with('.') || name == "lost+found" {
            if is_root(tree, path) {
                self.omissions.push(Omission::new(path, "it is hidden"));
            }
            return None;
        }
        if is_root(tree, path) {
            self.add(name, path, Facts::default());
            return None;
        }
        let mut facts = Facts::default();
        match tree.names(path) {
            Ok(names) if names.is_empty() => {}
            Ok(_) => {
                let reason = "it holds no etc or var, so it is no node's root folder";
                self.omissions.push(skipped_folder(tree, path, reason));
                return None;
            }
            Err(_) if name.contains(char::REPLACEMENT_CHARACTER) => {
                self.omissions
                    .push(Omission::of_server(path, "its name is not UTF-8"));
                return None;
            }
            Err(why) => facts.unreachable = Some(format!("{path}: {}", why.kind())),
        }
        Some(NodeRoot {
            name: name.into(),
            path: path.into(),
            facts,
        })
    }

    /// A stray `etc` makes a folder of nodes look like one node.
    fn note_inner_nodes(&mut self, tree: &dyn Tree, folder: &str, names: &[String]) {
        for name in names.iter().filter(|name| name.ends_with('/')) {
            let path = path::join(folder, name);
            let holds = |inner: &&str| tree.is_folder(&path::join(&path, inner));
            if name != "usr/" && CLUSTER_FOLDERS.iter().any(holds) {
                let reason = "it is a node's root folder inside another; give it by itself";
                self.omissions.push(skipped_folder(tree, &path, reason));
            }
        }
    }
}

fn is_root(tree: &dyn Tree, folder: &str) -> bool {
    tree.is_folder(&path::join(folder, "etc")) || tree.is_folder(&path::join(folder, "var"))
}

/// `node2` before `node10`.
pub(super) fn natural_order(name: &str) -> (&str, usize, &str) {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    (stem, name.len(), name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::MemoryTree;

    fn names(files: &[&str]) -> Vec<String> {
        let mut tree = MemoryTree::default();
        for file in files {
            tree.add_file(file, Vec::new());
        }
        let roots = find(&tree, "/", "whole");
        roots.nodes.into_iter().map(|root| root.name).collect()
    }

    #[test]
    fn a_folder_with_etc_or_var_is_one_node() {
        assert_eq!(names(&["var/a", "cp1/etc/a"]), ["whole"]);
        assert!(names(&["pki/ca.crt"]).is_empty());
    }

    #[test]
    fn subfolders_are_nodes_in_natural_order() {
        let files = [
            "w10/etc/a",
            "w2/var/a",
            "cp1/etc/a",
            "notes/a",
            ".old/etc/a",
        ];
        assert_eq!(names(&files), ["cp1", "w2", "w10"]);
    }
}
