//! Checks that a node's files are still those that a plan was made from.

use std::collections::BTreeSet;

use super::replace::is_in_state;
use crate::error::{Error, Result};
use crate::plan::{FileState, Write};
use crate::snapshot::{Entry, Node, Stat};
use crate::store::NodeStore;

/// What is at the paths of `writes` now.
pub(super) fn current_files(store: &NodeStore, writes: &[Write]) -> Result<Node> {
    store.fetch_files(writes.iter().map(|write| &*write.path))
}

/// Confirms the files that are to be written, and gives `writes` their owners and modes as they are now.
pub(super) fn written_files(store: &NodeStore, writes: &mut [Write]) -> Result<()> {
    let current = current_files(store, writes)?;
    for write in writes {
        let entry = current.entry(&write.path);
        if !is_in_state(entry, &write.old, &write.path) {
            return Err(changed(store, &write.path));
        }
        if let Entry::File(file) = entry {
            adopt_stat(write, file.stat);
        }
    }
    Ok(())
}

fn adopt_stat(write: &mut Write, current: Stat) {
    let FileState::File(_, old) = &mut write.old else {
        return;
    };
    if let FileState::File(_, new) = &mut write.new {
        // The plan changes a mode only where a file comes to hold a key, or ceases to.
        let mode = if new.mode == old.mode {
            current.mode
        } else {
            new.mode
        };
        *new = Stat { mode, ..current };
    }
    *old = current;
}

/// Confirms the certificates and keys that the plan leaves alone: a new certificate is only right beside the key
/// that was read. `planned` is the node as the plan leaves it.
pub(super) fn other_files(store: &NodeStore, writes: &[Write], planned: &Node) -> Result<()> {
    let written: BTreeSet<_> = writes.iter().map(|write| &write.path).collect();
    let mut others = Vec::new();
    for (path, file) in planned.present() {
        // A hard link may be another name of a file that is written.
        let may_be_written = written.contains(&file.real) || file.stat.hard_link.is_some();
        if !may_be_written && !file.content.material().items.is_empty() {
            others.push((&**path, file.content.bytes()));
        }
    }
    let current = store.fetch_files(others.iter().map(|(path, _)| *path))?;
    for (path, expected) in others {
        let found = current.file(path).map(|file| file.content.bytes());
        if found != Some(expected) {
            return Err(changed(store, path));
        }
    }
    Ok(())
}

fn changed(store: &NodeStore, path: &str) -> Error {
    Error::refused(format!(
        "{} has been changed by something else, so kubepki leaves it and all other files as they are",
        store.place(path)
    ))
}
