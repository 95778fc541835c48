//! Finds the files that no setting names: CA keys, copies and leftovers.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::file_use::FileUse;
use super::installer::Installer;
use super::machine::Machine;
use crate::config::path;
use crate::model::Omission;
use crate::snapshot::{Entry, View};

pub(crate) const MAX_SEARCH_DEPTH: usize = 3;
pub(crate) const MAX_SEARCH_ENTRIES: usize = 20_000;
/// These hold hundreds of files, and none of them is the cluster's.
const SYSTEM_FOLDERS: [&str; 3] = ["/etc/ssl/certs", "/etc/pki/tls/certs", "/"];
const TELLING_NAME_PARTS: [&str; 7] = [".crt", ".pem", ".key", ".pub", ".cer", ".conf", "config"];

struct Folder {
    path: String,
    /// How many levels of subfolders are searched too.
    depth: usize,
}

impl Machine {
    pub(super) fn find_unused_files(&mut self, view: &View, used: &[Arc<FileUse>]) {
        let layouts = match view.node.facts.stated_by {
            Some(_) => &[][..],
            None => &self.layouts,
        };
        let folders = starting_folders(view, layouts, used);
        let mut known: BTreeSet<_> = used.iter().map(|file| file.real.clone()).collect();
        for name in search(view, folders, &mut self.omissions) {
            if let Entry::File(file) = view.entry(&name)
                && known.insert(file.real)
            {
                self.unused_files.push(name.into());
            }
        }
    }
}

fn starting_folders(view: &View, layouts: &[Installer], used: &[Arc<FileUse>]) -> Vec<Folder> {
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
            add(layout.expand(folder), MAX_SEARCH_DEPTH);
        }
    }
    for mount in &view.node.mounts {
        add(mount.on_node.clone(), MAX_SEARCH_DEPTH);
    }
    folders
}

fn search(view: &View, mut queue: Vec<Folder>, omissions: &mut Vec<Omission>) -> BTreeSet<String> {
    let mut searched = BTreeSet::new();
    // A file that was given by itself is in no folder that is searched.
    let mounts = view.node.mounts.iter();
    let mut found: BTreeSet<String> = mounts.map(|mount| mount.on_node.clone()).collect();
    while let Some(folder) = queue.pop() {
        if !searched.insert(folder.path.clone()) {
            continue;
        }
        if searched.len() + found.len() > MAX_SEARCH_ENTRIES + 2 * view.node.mounts.len() {
            let reason = format!(
                "the search for unused files stopped here, after {MAX_SEARCH_ENTRIES} names"
            );
            omissions.push(Omission::new(&folder.path, reason));
            break;
        }
        let takes_all = view.node.is_given(&folder.path);
        for name in view.list(&folder.path) {
            let is_telling = TELLING_NAME_PARTS.iter().any(|part| name.contains(part));
            if name.ends_with('/') {
                if let Some(depth) = folder.depth.checked_sub(1) {
                    let path = path::join(&folder.path, &name);
                    queue.push(Folder { path, depth });
                }
            } else if is_telling || takes_all {
                found.insert(path::join(&folder.path, &name));
            }
        }
    }
    found
}
