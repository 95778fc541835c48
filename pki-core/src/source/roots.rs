//! Finds the root folders of nodes in a file tree.

use crate::config::path;
use crate::snapshot::Facts;
use crate::store::Tree;

pub(super) struct NodeRoot {
    pub name: String,
    pub path: String,
    pub facts: Facts,
}

/// `folder` itself as the node `name`, if it is a root. Otherwise its subfolders, if any of those is one.
pub(super) fn find(tree: &dyn Tree, folder: &str, name: &str) -> Vec<NodeRoot> {
    if is_root(tree, folder) {
        return vec![NodeRoot {
            name: name.into(),
            path: folder.into(),
            facts: Facts::default(),
        }];
    }
    let listing = tree.names(folder).unwrap_or_default();
    let mut subfolders: Vec<&str> = listing
        .iter()
        .filter_map(|name| name.strip_suffix('/'))
        .filter(|name| !name.starts_with('.'))
        .collect();
    let holds_a_root = subfolders
        .iter()
        .any(|name| is_root(tree, &path::join(folder, name)));
    if !holds_a_root {
        return Vec::new();
    }
    subfolders.sort_by_key(|name| natural_order(name));
    subfolders
        .into_iter()
        .filter_map(|name| as_node(tree, folder, name))
        .collect()
}

fn is_root(tree: &dyn Tree, folder: &str) -> bool {
    tree.is_folder(&path::join(folder, "etc")) || tree.is_folder(&path::join(folder, "var"))
}

/// Beside other nodes, an empty folder is a node that is not installed yet, and a closed one is out of reach.
fn as_node(tree: &dyn Tree, parent: &str, name: &str) -> Option<NodeRoot> {
    let path = path::join(parent, name);
    let mut facts = Facts::default();
    if !is_root(tree, &path) {
        match tree.names(&path) {
            Ok(names) if names.is_empty() => {}
            Err(why) if name != "lost+found" => {
                facts.unreachable = Some(format!("{path}: {}", why.kind()));
            }
            _ => return None,
        }
    }
    Some(NodeRoot {
        name: name.into(),
        path,
        facts,
    })
}

/// `node2` before `node10`.
fn natural_order(name: &str) -> (&str, usize, &str) {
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
        roots.into_iter().map(|root| root.name).collect()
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
