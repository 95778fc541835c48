//! Finds the files that no setting names: CA keys, copies and leftovers.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::file_use::FileUse;
use crate::config::path;
use crate::layout::Layout;
use crate::snapshot::{Entry, View};

const MAX_DEPTH: usize = 3;
const MAX_ENTRIES: usize = 20_000;
/// These hold hundreds of files, and none of them is the cluster's.
const SYSTEM_FOLDERS: [&str; 3] = ["/etc/ssl/certs", "/etc/pki/tls/certs", "/"];
const TELLING_NAME_PARTS: [&str; 7] = [".crt", ".pem", ".key", ".pub", ".cer", ".conf", "config"];

struct Folder {
    path: String,
    /// How many levels of subfolders are searched too.
    depth: usize,
}

pub(super) fn unused_files(
    view: &View,
    layouts: &[&Layout],
    used: &[Arc<FileUse>],
) -> Vec<Arc<str>> {
    let mut known: BTreeSet<_> = used.iter().map(|file| file.real.clone()).collect();
    let mut unused = Vec::new();
    for name in search(view, starting_folders(view, layouts, used)) {
        if let Entry::File(file) = view.entry(&name)
            && known.insert(file.real)
        {
            unused.push(name.into());
        }
    }
    unused
}

fn starting_folders(view: &View, layouts: &[&Layout], used: &[Arc<FileUse>]) -> Vec<Folder> {
    let mut folders = Vec::new();
    let mut add = |path: String, depth| folders.push(Folder { path, depth });
    // Where a setting names the wrong file, the right one usually lies beside those of the other settings.
    for file in used {
        let parent = path::parent(file.path());
        if !file.is_embedded() && !SYSTEM_FOLDERS.contains(&parent) {
            add(parent.into(), 0);
        }
    }
    for layout in layouts {
        for folder in layout.folders {
            add(layout.expand(folder), MAX_DEPTH);
        }
    }
    for mount in &view.node.mounts {
        add(mount.on_node.clone(), MAX_DEPTH);
    }
    folders
}

fn search(view: &View, mut queue: Vec<Folder>) -> BTreeSet<String> {
    let mut searched = BTreeSet::new();
    let mut found = BTreeSet::new();
    while let Some(folder) = queue.pop() {
        if !searched.insert(folder.path.clone()) || searched.len() + found.len() > MAX_ENTRIES {
            continue;
        }
        for name in view.list(&folder.path) {
            let is_telling = TELLING_NAME_PARTS.iter().any(|part| name.contains(part));
            if name.ends_with('/') {
                if let Some(depth) = folder.depth.checked_sub(1) {
                    let path = path::join(&folder.path, &name);
                    queue.push(Folder { path, depth });
                }
            } else if is_telling || view.node.is_loose() {
                found.insert(path::join(&folder.path, &name));
            }
        }
    }
    found
}
