//! A copy of the cluster in memory, on which a plan is tried.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::data::{RefusedEdit, SigningRequest};
use super::edit::Edit;
use super::guard::{Effect, Review};
use crate::check::Analysis;
use crate::cluster::Cluster;
use crate::config::path;
use crate::error::Result;
use crate::model::Location;
use crate::snapshot::{Content, Entry, File, Node, Snapshot, Stat};

pub(super) struct WorkingCopy {
    pub snapshot: Snapshot,
    pub remarks: Remarks,
}

/// All that a plan will say, apart from what the files themselves show.
#[derive(Clone, Default)]
pub(super) struct Remarks {
    /// Why each file was changed, by its real path.
    pub reasons: BTreeMap<Location, Vec<String>>,
    pub notes: BTreeSet<String>,
    /// By file name.
    pub requests: BTreeMap<String, SigningRequest>,
    pub refused: BTreeSet<RefusedEdit>,
}

impl Remarks {
    /// Takes all of a review but its edits.
    pub fn add(&mut self, review: Review) {
        self.notes.extend(review.notes);
        self.refused.extend(review.refused);
        for request in review.requests {
            self.requests.insert(request.file_name.clone(), request);
        }
    }
}

impl WorkingCopy {
    pub fn new(snapshot: &Snapshot) -> WorkingCopy {
        WorkingCopy {
            snapshot: snapshot.clone(),
            remarks: Remarks::default(),
        }
    }

    /// The index of the node `name`, which is added if it is new.
    pub fn node(&mut self, name: &str) -> usize {
        let nodes = &mut self.snapshot.nodes;
        if let Some(index) = nodes.iter().position(|node| &*node.name == name) {
            return index;
        }
        nodes.push(Node {
            name: name.into(),
            ..Node::default()
        });
        nodes.len() - 1
    }

    /// Checks the copy as it now is. `before` is the check of the original, which serves while nothing has changed.
    pub fn with_analysis<T>(
        &self,
        before: &Analysis,
        look: impl FnOnce(&Analysis) -> Result<T>,
    ) -> Result<T> {
        if self.remarks.reasons.is_empty() {
            return look(before);
        }
        let cluster = Cluster::derive(&self.snapshot);
        look(&before.again(&cluster)?)
    }

    pub fn would_change(&self, review: &Review) -> bool {
        let mut edits = review.approved().iter();
        edits.any(|edit| !Effect::of(edit, &self.snapshot.nodes[edit.location.node]).is_nothing())
    }

    /// Returns the files that changed, by their real paths.
    pub fn apply(&mut self, review: Review) -> BTreeSet<Location> {
        let mut changed = BTreeSet::new();
        for edit in review.approved() {
            let Some(real) = apply_edit(&mut self.snapshot.nodes[edit.location.node], edit) else {
                continue;
            };
            let file = edit.location.with_path(real).whole_file();
            let reasons = self.remarks.reasons.entry(file.clone()).or_default();
            if !reasons.contains(&edit.reason) {
                reasons.push(edit.reason.clone());
            }
            changed.insert(file);
        }
        self.remarks.add(review);
        changed
    }
}

/// Returns the real path of the file, if it changed.
fn apply_edit(node: &mut Node, edit: &Edit) -> Option<Arc<str>> {
    let path = &edit.location.path;
    let old = node.file(path).cloned();
    let Some(content) = edit.result(old.as_ref().map(|file| &*file.content)) else {
        let real = old?.real;
        node.files
            .retain(|_, entry| !matches!(entry, Entry::File(file) if file.real == real));
        return Some(real);
    };
    let file = match old {
        Some(old) if old.content.bytes() == content.bytes() => return None,
        Some(old) => rewritten_file(old, content),
        None => new_file(node, edit, content),
    };
    if node.may_have_links() {
        update_other_names(node, &file);
    }
    add_to_listings(node, path);
    node.files.insert(path.clone(), Entry::File(file.clone()));
    Some(file.real)
}

/// A file that gains a key is closed to all but its owner.
fn rewritten_file(mut file: File, content: Arc<Content>) -> File {
    if content.is_secret() && !file.content.is_secret() {
        file.stat.mode &= !0o077;
    }
    file.content = content;
    file
}

/// A new file belongs to whoever owns its neighbours, and really lies where they do.
fn new_file(node: &Node, edit: &Edit, content: Arc<Content>) -> File {
    let path = &edit.location.path;
    let mut folder = path::parent(path);
    let mut stat = Stat::default();
    let is_neighbour = |name: &str, file: &File| {
        path::parent(name) == path::parent(path)
            && path::file_name(name) == path::file_name(&file.real)
    };
    let mut neighbours = node.below(path::parent(path));
    if let Some((_, neighbour)) = neighbours.find(|(name, file)| is_neighbour(name, file)) {
        folder = path::parent(&neighbour.real);
        stat = neighbour.stat;
    }
    stat.hard_link = None;
    stat.mode = if content.is_secret() || edit.is_combined {
        0o600
    } else {
        0o644
    };
    let real = match node.entry(path) {
        Entry::Dangling(target) => target.clone(),
        // The kubelet cannot rotate this file unless it is a symlink.
        _ if path.ends_with("-current.pem") => path.replace("-current.pem", "-restored.pem").into(),
        _ => path::join(folder, path::file_name(path)).into(),
    };
    File {
        real,
        content,
        stat,
    }
}

/// Symlinks and hard links show the new content too.
fn update_other_names(node: &mut Node, file: &File) {
    let is_hard_link = |other: &Stat| {
        other.hard_link.is_some()
            && other.hard_link == file.stat.hard_link
            && other.uid == file.stat.uid
    };
    for entry in node.files.values_mut() {
        match entry {
            Entry::File(other) if other.real == file.real || is_hard_link(&other.stat) => {
                other.content = file.content.clone();
                other.stat = file.stat;
            }
            Entry::Dangling(target) if *target == file.real => *entry = Entry::File(file.clone()),
            _ => {}
        }
    }
}

/// The next look at the node must find the file, and the folders above it.
fn add_to_listings(node: &mut Node, file: &str) {
    let mut folder = path::parent(file);
    let mut name = path::file_name(file).to_string();
    while folder != "/" {
        let names = node.folders.entry(folder.into()).or_default();
        match names.binary_search(&name) {
            Ok(_) => return,
            Err(position) => names.insert(position, name),
        }
        name = format!("{}/", path::file_name(folder));
        folder = path::parent(folder);
    }
}
