//! Tells the files, folders and archives that hold Kubernetes objects from other material.

use std::io::Read;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::cluster::objects::Inventory;
use crate::config::objects::stream;
use crate::config::path;
use crate::error::{Error, Result};
use crate::mask::pattern;
use crate::model::Omission;
use crate::store::{PathKind, Tree};
use crate::text;

const HEAD_BYTES: u64 = 256 << 10;
const MAX_DEPTH: usize = 12;
const MAX_NAMES: usize = 1_000_000;
/// Until a folder has shown that it holds objects, it is searched only this far.
const MAX_NAMES_TO_RECOGNISE: usize = 2_000;
const ENDINGS: [&str; 3] = [".yaml", ".yml", ".json"];
/// must-gather's, and a Velero backup's.
const TELLING_FOLDERS: [&str; 3] = [
    "/cluster-scoped-resources/",
    "/resources/namespaces/",
    "/resources/secrets/",
];

static KIND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?m)(?:^|[{,]|^\s+"|^- )\s*"?(?:kind"?\s*:\s*["']?(\w+)|items"?\s*:)"#)
});
static API_VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r#"apiVersion"?\s*:"#));

/// The files of a tree that hold objects.
pub(in crate::source) struct DumpFiles {
    tree: Arc<dyn Tree>,
    paths: Vec<String>,
    /// Among many files, one that does not parse is passed over.
    is_folder: bool,
}

impl DumpFiles {
    pub fn of_file(tree: Arc<dyn Tree>, file: &str) -> Option<DumpFiles> {
        holds_objects(&*tree, file).then(|| DumpFiles {
            tree,
            paths: vec![file.into()],
            is_folder: false,
        })
    }

    /// A folder counts if it is a tool's, or holds nothing but manifests. A copy of `/etc/kubernetes` has some too.
    pub fn of_folder(tree: Arc<dyn Tree>, folder: &str) -> Option<DumpFiles> {
        let (first, is_all) = names_below(&*tree, folder, MAX_NAMES_TO_RECOGNISE);
        let is_manifest = |name: &String| ENDINGS.iter().any(|ending| name.ends_with(ending));
        let is_of_tool = first.iter().any(|name| {
            TELLING_FOLDERS
                .iter()
                .any(|telling| name.ends_with(telling))
        });
        let mut files = first.iter().filter(|name| !name.ends_with('/'));
        let is_dump = is_of_tool
            || files.clone().all(is_manifest) && files.any(|file| holds_objects(&*tree, file));
        if !is_dump {
            return None;
        }
        let mut paths = if is_all {
            first
        } else {
            names_below(&*tree, folder, MAX_NAMES).0
        };
        paths.retain(is_manifest);
        Some(DumpFiles {
            tree,
            paths,
            is_folder: true,
        })
    }

    pub fn read_into(&self, inventory: &mut Inventory) -> Result<()> {
        for path in &self.paths {
            let opened = self.tree.open(path).map_err(|why| why.to_string());
            match opened.and_then(|file| stream::read(file, &mut |object| inventory.add(object))) {
                Ok(()) => {}
                Err(why) if self.is_folder => {
                    inventory
                        .omissions
                        .push(Omission::new("", format!("{path} cannot be read ({why})")));
                }
                Err(why) => return Err(Error::input(why)),
            }
        }
        inventory.place_the_rest();
        Ok(())
    }
}

/// By its start. A kubeconfig, a component's settings and a lone static pod are files of a node.
fn holds_objects(tree: &dyn Tree, file: &str) -> bool {
    let mut head = Vec::new();
    if !matches!(tree.kind(file), Ok(PathKind::File { .. }))
        || tree
            .open(file)
            .and_then(|opened| opened.take(HEAD_BYTES).read_to_end(&mut head))
            .is_err()
    {
        return false;
    }
    let head = text::decode(&head);
    let is_of_node = |kind: &str| {
        matches!(kind, "Pod" | "Config" | "Policy")
            || kind.ends_with("Configuration") && !kind.contains("Webhook")
    };
    let mut kinds = KIND
        .captures_iter(&head)
        .map(|found| found.get(1).map_or("List", |kind| kind.as_str()));
    API_VERSION.is_match(&head)
        && kinds
            .next()
            .is_some_and(|kind| !is_of_node(kind) || kind == "Pod" && head.contains("\n---"))
}

/// Nearest first, and those of folders with a slash. Also whether that is all of them.
fn names_below(tree: &dyn Tree, folder: &str, most: usize) -> (Vec<String>, bool) {
    let mut found = Vec::new();
    let mut level = vec![folder.to_string()];
    for _ in 0..MAX_DEPTH {
        for parent in std::mem::take(&mut level) {
            let mut names = tree.names(&parent).unwrap_or_default();
            names.sort();
            for name in names.iter().filter(|name| !name.starts_with('.')) {
                if found.len() == most {
                    return (found, false);
                }
                let path = path::join(&parent, name);
                if name.ends_with('/') {
                    found.push(format!("{path}/"));
                    level.push(path);
                } else {
                    found.push(path);
                }
            }
        }
    }
    (found, true)
}
