//! What one node does in each phase of a change. `transaction.rs` puts the phases in order.

use std::collections::BTreeSet;

use super::confirm::current_files;
use super::journal::Journal;
use super::replace::{Replacement, is_in_state, staged_path};
use crate::config::path;
use crate::error::{Error, Result};
use crate::home::{DUE, HISTORY, HOME, PENDING_JOURNAL};
use crate::plan::Write;
use crate::snapshot::{Content, Entry, MAX_FILE_BYTES};
use crate::store::{NodeStore, Op};

/// The journal is written here, and renamed when it is whole.
const NEW_JOURNAL: &str = "/var/lib/kubepki/pending.new";

/// One node's part of a change.
pub(super) struct NodeChange<'a> {
    pub store: &'a NodeStore,
    pub journal: Journal,
    /// The journal's files, decoded.
    pub writes: Vec<Write>,
}

impl NodeChange<'_> {
    /// Writes the journal, then the new files under temporary names.
    pub fn prepare(&self) -> Result<()> {
        let journal = self.journal.to_bytes();
        if journal.len() as u64 > MAX_FILE_BYTES {
            return Err(Error::refused(format!(
                "{}: the change is too large for one journal; make it in parts",
                self.store.name
            )));
        }
        let mut ops = vec![
            Op::create_private(NEW_JOURNAL, Content::new(&journal[..])),
            Op::Rename(NEW_JOURNAL.into(), PENDING_JOURNAL.into()),
            Op::SyncFolder(HOME.into()),
        ];
        ops.extend(self.mark_restarts());
        ops.extend(self.make_folders());
        for write in &self.writes {
            ops.extend(Replacement::doing(write).stage());
        }
        self.store.perform(&ops)
    }

    /// Moves the prepared files into place.
    pub fn commit(&self) -> Result<()> {
        let mut ops = Vec::new();
        for write in &self.writes {
            ops.extend(Replacement::doing(write).commit());
        }
        ops.extend(self.sync_folders());
        self.store.perform(&ops)
    }

    /// Moves the journal into the history.
    pub fn close(&self) -> Result<()> {
        self.store.perform(&[
            Op::Rename(PENDING_JOURNAL.into(), self.journal.history_path()),
            Op::SyncFolder(HISTORY.into()),
            Op::SyncFolder(HOME.into()),
        ])
    }

    /// Brings every file to its new state, from wherever an interruption left it.
    pub fn roll_forward(&self) -> Result<()> {
        let mut ops = self.remove_staged_files();
        ops.extend(self.mark_restarts());
        ops.extend(self.make_folders());
        ops.extend(self.remaining_steps(Replacement::doing)?);
        ops.extend(self.sync_folders());
        self.store.perform(&ops)
    }

    /// Brings every file back to its old state, from wherever an interruption left it.
    pub fn roll_back(&self) -> Result<()> {
        let mut ops = self.remove_staged_files();
        ops.extend(self.remaining_steps(Replacement::undoing)?);
        ops.extend(self.sync_folders());
        for folder in self.journal.folders.iter().rev() {
            ops.push(Op::RemoveFolder(folder.clone()));
        }
        self.store.perform(&ops)
    }

    /// Clears the temporary files away, and leaves the real ones as they are.
    pub fn abandon(&self) -> Result<()> {
        self.store.perform(&self.remove_staged_files())
    }

    /// Removes the journal, and the marks of this change's restarts.
    pub fn forget(&self) -> Result<()> {
        for path in self.restart_marks() {
            if let Entry::File(mark) = self.store.entry(&path)?
                && mark.content.text() == self.journal.id
            {
                self.store.perform(&[Op::Remove(path)])?;
            }
        }
        self.store.perform(&[
            Op::Remove(NEW_JOURNAL.into()),
            Op::Remove(PENDING_JOURNAL.into()),
            Op::SyncFolder(HOME.into()),
        ])
    }

    /// The first file that is in neither of the journal's states.
    pub fn changed_by_hand(&self) -> Result<Option<String>> {
        let current = current_files(self.store, &self.writes)?;
        for write in &self.writes {
            let entry = current.entry(&write.path);
            // A file that is written in place may have been torn by the interruption itself.
            let is_explained = is_in_state(entry, &write.old, &write.path)
                || is_in_state(entry, &write.new, &write.path)
                || Replacement::doing(write).is_in_place();
            if !is_explained {
                return Ok(Some(write.path.to_string()));
            }
        }
        Ok(None)
    }

    fn remaining_steps<'w>(
        &'w self,
        replacement_for: fn(&'w Write) -> Replacement<'w>,
    ) -> Result<Vec<Op>> {
        let current = current_files(self.store, &self.writes)?;
        let mut ops = Vec::new();
        for write in &self.writes {
            let replacement = replacement_for(write);
            if !replacement.is_done(current.entry(&write.path)) {
                ops.extend(replacement.stage());
                ops.extend(replacement.commit());
            }
        }
        Ok(ops)
    }

    /// The paths of the files that say that a restart is due.
    fn restart_marks(&self) -> impl Iterator<Item = String> {
        let restarts = self.journal.restarts().iter();
        restarts.map(|restart| path::join(DUE, &restart.component))
    }

    /// Each mark holds the change's identifier. One that an earlier change left stays as it is.
    fn mark_restarts(&self) -> Vec<Op> {
        let mut ops = Vec::new();
        for path in self.restart_marks() {
            if !matches!(self.store.entry(&path), Ok(Entry::File(_))) {
                ops.extend([
                    Op::make_folder(DUE, 0o700),
                    Op::create_private(&path, Content::new(self.journal.id.as_str())),
                    Op::SyncFolder(DUE.into()),
                ]);
            }
        }
        ops
    }

    fn make_folders(&self) -> Vec<Op> {
        let mut ops = Vec::new();
        for folder in &self.journal.folders {
            let is_kubepkis = path::below(folder, HOME).is_some();
            let mode = if is_kubepkis { 0o700 } else { 0o755 };
            ops.push(Op::make_folder(folder, mode));
        }
        ops
    }

    fn sync_folders(&self) -> Vec<Op> {
        let folders: BTreeSet<&str> = self
            .writes
            .iter()
            .map(|write| path::parent(&write.path))
            .collect();
        folders
            .into_iter()
            .map(|folder| Op::SyncFolder(folder.into()))
            .collect()
    }

    fn remove_staged_files(&self) -> Vec<Op> {
        self.writes
            .iter()
            .map(|write| Op::Remove(staged_path(&write.path)))
            .collect()
    }
}
