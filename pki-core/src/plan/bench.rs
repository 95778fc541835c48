//! A copy of the cluster in memory, on which a plan is tried before it is anyone's concern.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::edit::Edit;
use super::guard::{RealFile, Review};
use super::{RefusedEdit, SigningRequest};
use crate::config::path;
use crate::snapshot::{Content, Entry, File, Node, Snapshot, Stat};

#[derive(Default)]
pub(super) struct Bench {
    pub snapshot: Snapshot,
    pub reasons: BTreeMap<RealFile, Vec<String>>,
    pub notes: BTreeSet<String>,
    pub requests: BTreeMap<String, SigningRequest>,
    pub refused: BTreeSet<RefusedEdit>,
}

impl Bench {
    pub fn new(snapshot: &Snapshot) -> Bench {
        Bench { snapshot: snapshot.clone(), ..Bench::default() }
    }

    /// The index of the node `name`, which is added if it is new.
    pub fn node(&mut self, name: &str) -> usize {
        let nodes = &mut self.snapshot.nodes;
        nodes.iter().position(|node| &*node.name == name).unwrap_or_else(|| {
            nodes.push(Node { name: name.into(), ..Node::default() });
            nodes.len() - 1
        })
    }

    /// The files that changed.
    pub fn apply(&mut self, review: Review) -> BTreeSet<RealFile> {
        let mut changed = BTreeSet::new();
        for edit in review.approved() {
            let Some(real) = self.edit(edit) else { continue };
            let file = (edit.location.node, real);
            let reasons = self.reasons.entry(file.clone()).or_default();
            if !reasons.contains(&edit.reason) {
                reasons.push(edit.reason.clone());
            }
            changed.insert(file);
        }
        self.notes.extend(review.notes);
        self.refused.extend(review.refused);
        for request in review.requests {
            self.requests.insert(request.file_name.clone(), request);
        }
        changed
    }

    /// The real path of the file, if it changed.
    fn edit(&mut self, edit: &Edit) -> Option<Arc<str>> {
        let (node, path) = (&mut self.snapshot.nodes[edit.location.node], &edit.location.path);
        let old = node.file(path).cloned();
        let Some(content) = edit.result(old.as_ref().map(|file| &*file.content)) else {
            let real = old?.real;
            node.files.retain(|_, entry| !matches!(entry, Entry::File(file) if file.real == real));
            return Some(real);
        };
        if old.as_ref().is_some_and(|old| old.content.bytes() == content.bytes()) {
            return None;
        }
        let file = match old {
            Some(old) if content.is_secret() && !old.content.is_secret() => {
                File { content, stat: Stat { mode: old.stat.mode & !0o077, ..old.stat }, ..old }
            }
            Some(old) => File { content, ..old },
            None => new_file(node, edit, content),
        };
        for entry in node.files.values_mut() {
            match entry {
                Entry::File(other)
                    if other.real == file.real
                        || other.stat.hard_link.is_some()
                            && (other.stat.hard_link, other.stat.uid) == (file.stat.hard_link, file.stat.uid) =>
                {
                    (other.content, other.stat) = (file.content.clone(), file.stat)
                }
                Entry::Dangling(target) if *target == file.real => *entry = Entry::File(file.clone()),
                _ => {}
            }
        }
        list(node, path);
        node.files.insert(path.clone(), Entry::File(file.clone()));
        Some(file.real)
    }
}

/// A new file belongs to whoever owns its neighbours.
fn new_file(node: &Node, edit: &Edit, content: Arc<Content>) -> File {
    let folder = path::parent(&edit.location.path);
    let neighbour = node
        .present()
        .find(|(path, file)| path::parent(path) == folder && path::file_name(path) == path::file_name(&file.real))
        .map(|(_, file)| file);
    let real = match node.entry(&edit.location.path) {
        Entry::Dangling(target) => target.clone(),
        // The kubelet cannot rotate this file unless it is a symlink.
        _ if edit.location.path.ends_with("-current.pem") => {
            edit.location.path.replace("-current.pem", "-restored.pem").into()
        }
        _ => {
            path::join(neighbour.map_or(folder, |file| path::parent(&file.real)), path::file_name(&edit.location.path))
                .into()
        }
    };
    let mode = if content.is_secret() || edit.is_combined { 0o600 } else { 0o644 };
    File { real, content, stat: Stat { mode, hard_link: None, ..neighbour.map(|file| file.stat).unwrap_or_default() } }
}

/// Enters a file in the listings, so that the next look at the node finds it.
fn list(node: &mut Node, file: &str) {
    let (mut folder, mut name) = (path::parent(file), path::file_name(file).to_string());
    while folder != "/" {
        let names = node.folders.entry(folder.into()).or_default();
        match names.binary_search(&name) {
            Ok(_) => return,
            Err(at) => names.insert(at, name),
        }
        (folder, name) = (path::parent(folder), format!("{}/", path::file_name(folder)));
    }
}
