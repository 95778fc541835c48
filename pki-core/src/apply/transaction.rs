//! Carries a change out on all its nodes, or on none.
//!
//! 1. *Prepare*: each node gets its journal, then its new files under temporary names.
//! 2. *Commit*: only when all are prepared, each renames them into place.
//! 3. *Close*: only when all have committed, each moves its journal into the history.
//!
//! So after an interruption, a node without a journal proves that no file was replaced anywhere,
//! or that undoing had begun; and if every node has one, the change can be finished from them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::journal::Journal;
use crate::config::path::{self, file_name, parent};
use crate::error::{Error, Result};
use crate::home::{DUE, HISTORY, HOME, PENDING_JOURNAL};
use crate::plan::{State, Write};
use crate::snapshot::{Content, Entry, File, MAX_FILE_BYTES, Node, Stat, Want};
use crate::source::{Handle, Op};

const NEW_JOURNAL: &str = "/var/lib/kubepki/pending.new";

/// Holds the nodes' locks until it is dropped.
pub(crate) struct Locks<'a>(Vec<&'a Handle>);

impl<'a> Locks<'a> {
    pub fn take(sources: &crate::Sources, handles: Vec<&'a Handle>) -> Result<Locks<'a>> {
        let lock = |handle: &&Handle| {
            let folders = [("/var", 0o755), ("/var/lib", 0o755), (HOME, 0o700), (HISTORY, 0o700)];
            handle.perform(&folders.map(|(folder, mode)| Op::MakeFolder(folder.into(), mode)))?;
            handle.lock(&format!("{HOME}/lock"))
        };
        let outcomes = sources.each(&handles, lock);
        let held = Locks(
            handles
                .into_iter()
                .zip(&outcomes)
                .filter(|(_, outcome)| outcome.is_ok())
                .map(|(handle, _)| handle)
                .collect(),
        );
        outcomes.into_iter().collect::<Result<()>>().map(|()| held)
    }
}

impl Drop for Locks<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|handle| handle.unlock());
    }
}

/// One node's share of a change.
pub(super) struct Share<'a> {
    pub handle: &'a Handle,
    pub journal: Journal,
    pub writes: Vec<Write>,
}

impl Share<'_> {
    fn current(&self) -> Result<Vec<Entry>> {
        let node =
            self.handle.fetch(&self.writes.iter().map(|write| Want::File(write.path.clone())).collect::<Vec<_>>())?;
        Ok(self.writes.iter().map(|write| node.entry(&write.path).clone()).collect())
    }

    fn changed(&self, path: &str) -> Error {
        Error::refused(format!(
            "{}:{path} has been changed by something else, so kubepki leaves it and all other files as they are",
            self.handle.name
        ))
    }

    /// Confirms that the files are still those planned from, and takes their owners and modes as they are now.
    pub fn confirm(&mut self) -> Result<()> {
        for (entry, index) in self.current()?.into_iter().zip(0..) {
            if !is(&entry, &self.writes[index].old, &self.writes[index].path) {
                return Err(self.changed(&self.writes[index].path));
            }
            let write = &mut self.writes[index];
            if let (Entry::File(file), State::File(_, old)) = (entry, &mut write.old) {
                if let State::File(_, new) = &mut write.new {
                    // The plan changes a mode only where a file comes to hold a key, or ceases to.
                    *new = Stat { mode: if new.mode == old.mode { file.stat.mode } else { new.mode }, ..file.stat };
                }
                *old = file.stat;
            }
        }
        Ok(())
    }

    /// Confirms the certificates and keys that the plan leaves alone: a new certificate is only right beside the key that was read.
    pub fn confirm_others(&self, planned: &Node) -> Result<()> {
        let written: BTreeSet<_> = self.writes.iter().map(|write| &write.path).collect();
        let is_other = |(_, file): &(_, &File)| {
            !written.contains(&file.real) && file.stat.hard_link.is_none() && !file.content.material().items.is_empty()
        };
        let others: Vec<_> = planned.present().filter(is_other).collect();
        let node =
            self.handle.fetch(&others.iter().map(|(path, _)| Want::File((*path).clone())).collect::<Vec<_>>())?;
        let differs = |(path, file): &&(&Arc<str>, &File)| {
            node.file(path).is_none_or(|own| own.content.bytes() != file.content.bytes())
        };
        others.iter().find(differs).map_or(Ok(()), |(path, _)| Err(self.changed(path)))
    }

    pub fn missing_folders(&self) -> Result<Vec<String>> {
        let created = self.writes.iter().filter(|write| matches!(write.old, State::Absent));
        let above = created.flat_map(|write| {
            std::iter::successors(Some(parent(&write.path)), |folder| Some(parent(folder)))
                .take_while(|folder| *folder != "/")
        });
        let above: BTreeSet<&str> = above.collect();
        let node = self.handle.fetch(&above.iter().map(|folder| Want::File((*folder).into())).collect::<Vec<_>>())?;
        Ok(above.into_iter().filter(|folder| matches!(node.entry(folder), Entry::Absent)).map(String::from).collect())
    }

    pub fn prepare(&self) -> Result<()> {
        let bytes = self.journal.to_bytes();
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(Error::refused(format!(
                "{}: the change is too large for one journal; make it in parts",
                self.handle.name
            )));
        }
        let mut ops = vec![
            Op::Create { path: NEW_JOURNAL.into(), content: Content::new(&bytes[..]), stat: None, label_from: None },
            Op::Rename(NEW_JOURNAL.into(), PENDING_JOURNAL.into()),
            Op::SyncFolder(HOME.into()),
        ];
        ops.extend(self.mark_restarts());
        ops.extend(self.make_folders());
        ops.extend(self.writes.iter().filter_map(|write| stage(write, &write.old, &write.new)));
        self.handle.perform(&ops)
    }

    /// Each mark holds the change's identifier. One that an earlier change left stays as it is.
    fn mark_restarts(&self) -> Vec<Op> {
        let mut ops = Vec::new();
        for restart in self.journal.restarts() {
            let path = path::join(DUE, &restart.component);
            if !matches!(self.handle.entry(&path), Ok(Entry::File(_))) {
                let content = Content::new(self.journal.id.as_str());
                ops.push(Op::MakeFolder(DUE.into(), 0o700));
                ops.push(Op::Create { path, content, stat: None, label_from: None });
                ops.push(Op::SyncFolder(DUE.into()));
            }
        }
        ops
    }

    fn make_folders(&self) -> impl Iterator<Item = Op> {
        self.journal.folders.iter().map(|folder| {
            Op::MakeFolder(folder.clone(), if path::below(folder, HOME).is_some() { 0o700 } else { 0o755 })
        })
    }

    pub fn commit(&self) -> Result<()> {
        self.handle.perform(
            &self
                .writes
                .iter()
                .flat_map(|write| replace(write, &write.old, &write.new))
                .chain(self.sync_folders())
                .collect::<Vec<_>>(),
        )
    }

    fn sync_folders(&self) -> impl Iterator<Item = Op> {
        self.writes
            .iter()
            .map(|write| parent(&write.path))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(|folder| Op::SyncFolder(folder.into()))
    }

    /// A file that is in neither of the journal's states. One that is written in place may be torn.
    pub fn changed_by_hand(&self) -> Result<Option<Arc<str>>> {
        let is_ours = |(write, entry): &(&Write, Entry)| {
            is(entry, &write.old, &write.path)
                || is(entry, &write.new, &write.path)
                || is_in_place(&write.old, &write.new)
        };
        let mut files = self.writes.iter().zip(self.current()?);
        Ok(files.find(|pair| !is_ours(pair)).map(|(write, _)| write.path.clone()))
    }

    /// Clears the temporary files away, and leaves the real ones as they are.
    pub fn abandon(&self) -> Result<()> {
        self.handle.perform(&self.writes.iter().map(|write| Op::Remove(staged(&write.path))).collect::<Vec<_>>())
    }

    /// Brings every file to its new state, or its old one, from wherever an interruption left it.
    pub fn settle(&self, is_forward: bool) -> Result<()> {
        let mut ops: Vec<_> = self.writes.iter().map(|write| Op::Remove(staged(&write.path))).collect();
        if is_forward {
            ops.extend(self.mark_restarts());
            ops.extend(self.make_folders());
        }
        for (write, entry) in self.writes.iter().zip(self.current()?) {
            let (from, to) = if is_forward { (&write.old, &write.new) } else { (&write.new, &write.old) };
            if !is(&entry, to, &write.path)
                || is_in_place(from, to) && lacks_mode(&entry, to)
                || matches!((&entry, to), (Entry::Dangling(_), State::Absent))
            {
                ops.extend(stage(write, from, to).into_iter().chain(replace(write, from, to)));
            }
        }
        ops.extend(self.sync_folders());
        ops.extend(
            self.journal.folders.iter().rev().filter(|_| !is_forward).map(|folder| Op::RemoveFolder(folder.clone())),
        );
        self.handle.perform(&ops)
    }

    pub fn close(&self) -> Result<()> {
        self.handle.perform(&[
            Op::Rename(PENDING_JOURNAL.into(), self.journal.archive_path()),
            Op::SyncFolder(HISTORY.into()),
            Op::SyncFolder(HOME.into()),
        ])
    }

    pub fn forget(&self) -> Result<()> {
        for restart in self.journal.restarts() {
            let path = path::join(DUE, &restart.component);
            if self.handle.entry(&path)?.content().is_some_and(|mark| mark.text() == self.journal.id) {
                self.handle.perform(&[Op::Remove(path)])?;
            }
        }
        self.handle.perform(&[
            Op::Remove(NEW_JOURNAL.into()),
            Op::Remove(PENDING_JOURNAL.into()),
            Op::SyncFolder(HOME.into()),
        ])
    }
}

fn is(entry: &Entry, state: &State, path: &str) -> bool {
    match (entry, state) {
        (Entry::File(file), State::File(content, _)) => *file.real == *path && file.content.bytes() == content.bytes(),
        (Entry::File(file), State::Symlink(target)) => *file.real == **target,
        (Entry::Dangling(own), State::Symlink(target)) => **own == **target,
        (Entry::Absent, State::Absent) => true,
        _ => false,
    }
}

fn lacks_mode(entry: &Entry, state: &State) -> bool {
    matches!((entry, state), (Entry::File(file), State::File(_, stat)) if file.stat.mode != stat.mode)
}

fn is_in_place(from: &State, to: &State) -> bool {
    matches!((from, to), (State::File(_, stat), State::File(..)) if stat.hard_link.is_some())
}

/// Beside the file, so that the rename stays on one file system; but never where the kubelet looks for pods.
fn staged(file: &str) -> String {
    let folder = parent(file);
    let folder = if folder.ends_with("manifests") || folder.ends_with("/pods") { parent(folder) } else { folder };
    path::join(folder, &format!(".{}.kubepki", file_name(file)))
}

fn stage(write: &Write, from: &State, to: &State) -> Option<Op> {
    match to {
        State::File(content, stat) if !is_in_place(from, to) => Some(Op::Create {
            path: staged(&write.path),
            content: content.clone(),
            stat: Some(*stat),
            label_from: from.content().map(|_| write.path.to_string()),
        }),
        _ => None,
    }
}

fn replace(write: &Write, from: &State, to: &State) -> Vec<Op> {
    let path = || write.path.to_string();
    match (from, to) {
        (State::File(_, old), State::File(content, new)) if is_in_place(from, to) => {
            // Neither content is ever open to more people than its own mode allows.
            let set_mode = |mode| (old.mode != new.mode).then(|| Op::SetMode(path(), mode));
            [set_mode(old.mode & new.mode), Some(Op::Overwrite(path(), content.clone())), set_mode(new.mode)]
                .into_iter()
                .flatten()
                .collect()
        }
        (_, State::File(..)) => vec![Op::Rename(staged(&write.path), path())],
        (_, State::Symlink(target)) => vec![Op::Symlink { path: path(), target: target.clone() }],
        (_, State::Absent) => vec![Op::Remove(path())],
    }
}
