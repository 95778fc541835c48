//! This machine's file system, as a tree to read and as a place to write.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{
    DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown, symlink,
};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::fs::{OFlags, XattrFlags};

use super::interface::{Store, WriteError};
use super::op::Op;
use super::tree::{PathKind, Seekable, Tree};
use super::tree_reader::{TreeReader, root_mapping};
use crate::config::path;
use crate::error::{Error, ErrorKind, Result};
use crate::snapshot::{
    Content, Entry, Fetched, Interner, MAX_FILE_BYTES, Node, PathMapping, Stat, View, Want,
};
use crate::time::Time;

const SELINUX_LABEL: &str = "security.selinux";

pub(crate) struct DiskTree;

impl Tree for DiskTree {
    fn kind(&self, path: &str) -> io::Result<PathKind> {
        let metadata = fs::symlink_metadata(path)?;
        if metadata.is_file() {
            Ok(PathKind::File {
                stat: stat_of(&metadata),
                size: metadata.len(),
            })
        } else if metadata.is_dir() {
            Ok(PathKind::Folder)
        } else if metadata.is_symlink() {
            let target = fs::read_link(path)?;
            Ok(PathKind::Symlink(target.to_string_lossy().into_owned()))
        } else {
            Ok(PathKind::Special)
        }
    }

    fn read(&self, path: &str, expected_size: u64) -> io::Result<Vec<u8>> {
        let mut file = open_carefully().read(true).open(path)?;
        // With room for one more byte, a single call both reads the file and shows that it has ended.
        let mut bytes = vec![0; expected_size as usize + 1];
        let length = file.read(&mut bytes)?;
        bytes.truncate(length);
        if length as u64 != expected_size {
            file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn Seekable>> {
        Ok(Box::new(open_carefully().read(true).open(path)?))
    }

    fn names(&self, path: &str) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let mut name = entry.file_name().to_string_lossy().into_owned();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                name.push('/');
            }
            names.push(name);
        }
        Ok(names)
    }
}

fn stat_of(metadata: &fs::Metadata) -> Stat {
    Stat {
        mode: metadata.mode() & 0o7777,
        uid: metadata.uid(),
        gid: metadata.gid(),
        hard_link: (metadata.nlink() > 1).then(|| metadata.ino()),
        modified: Some(Time::from_unix(metadata.mtime())),
    }
}

/// A file that became a FIFO or a symlink since it was looked at must not block or lead elsewhere.
fn open_carefully() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.custom_flags((OFlags::NONBLOCK | OFlags::NOFOLLOW).bits() as i32);
    options
}

/// A node whose root folder is on this machine's disk. That may be `/` itself.
pub(crate) struct DiskStore {
    mounts: Vec<PathMapping>,
    /// The lock lasts until this file is closed, which a kill does too.
    lock_file: Mutex<Option<fs::File>>,
}

impl DiskStore {
    pub fn new(root: &str) -> DiskStore {
        DiskStore {
            mounts: root_mapping(root),
            lock_file: Mutex::default(),
        }
    }

    fn lock_file(&self) -> MutexGuard<'_, Option<fs::File>> {
        self.lock_file
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Store for DiskStore {
    fn gather(
        &self,
        node: &mut Node,
        interner: &Interner,
        explore: &dyn Fn(&View),
    ) -> Result<Fetched> {
        Ok(TreeReader::new(&DiskTree, &self.mounts, interner).gather(node, explore))
    }

    fn fetch(&self, wants: &[Want]) -> Result<Node> {
        Ok(TreeReader::new(&DiskTree, &self.mounts, &Interner::default()).fetch(wants))
    }

    fn folder_stats(&self, folders: &[&str]) -> Result<BTreeMap<String, Stat>> {
        let interner = Interner::default();
        let reader = TreeReader::new(&DiskTree, &self.mounts, &interner);
        let mut stats = BTreeMap::new();
        for folder in folders {
            if let Ok(found) = reader.resolve(folder)
                && let Some(on_disk) = reader.path_in_tree(&found.real)
                && let Ok(metadata) = fs::metadata(on_disk)
            {
                let stat = Stat {
                    hard_link: None,
                    ..stat_of(&metadata)
                };
                stats.insert(folder.to_string(), stat);
            }
        }
        Ok(stats)
    }

    fn is_writable(&self) -> bool {
        true
    }

    fn perform(&self, ops: &[Op]) -> Result<(), WriteError> {
        let interner = Interner::default();
        for op in ops {
            // A fresh reader for each step: the one before may have made a folder.
            let writer = DiskWriter(TreeReader::new(&DiskTree, &self.mounts, &interner));
            writer
                .perform(op)
                .map_err(|why| failed_at(op.path(), why))?;
        }
        Ok(())
    }

    fn lock(&self, path: &str) -> Result<(), WriteError> {
        let interner = Interner::default();
        let writer = DiskWriter(TreeReader::new(&DiskTree, &self.mounts, &interner));
        match writer.lock(path) {
            Ok(file) => {
                *self.lock_file() = Some(file);
                Ok(())
            }
            Err(why) if why.kind() == io::ErrorKind::WouldBlock => Err(WriteError::Busy),
            Err(why) => Err(failed_at(path, why)),
        }
    }

    fn unlock(&self) {
        *self.lock_file() = None;
    }
}

fn failed_at(path: &str, why: io::Error) -> WriteError {
    WriteError::AtPath {
        path: path.into(),
        error: Error::wrapping(ErrorKind::Io, why),
    }
}

/// Changes files by their paths on the node. No symlink can lead a write out of the node's root folder.
struct DiskWriter<'a>(TreeReader<'a>);

impl DiskWriter<'_> {
    fn perform(&self, op: &Op) -> io::Result<()> {
        use io::ErrorKind::{AlreadyExists, DirectoryNotEmpty, NotFound};
        match op {
            Op::MakeFolder { path, mode } => {
                let made = DirBuilder::new().mode(*mode).create(self.locate(path)?);
                ignoring(&[AlreadyExists], made)
            }
            Op::Create {
                path,
                content,
                stat,
                label_from,
            } => self.create(path, content, *stat, label_from.as_deref()),
            Op::Overwrite { path, content } => {
                let mut file = open_carefully().write(true).open(self.locate(path)?)?;
                file.write_all(content.bytes())?;
                file.set_len(content.bytes().len() as u64)?;
                file.sync_all()
            }
            Op::SetMode { path, mode } => {
                let file = open_carefully().read(true).open(self.locate(path)?)?;
                file.set_permissions(Permissions::from_mode(*mode))
            }
            Op::Symlink { path, target } => {
                self.remove(path)?;
                symlink(target, self.locate(path)?)
            }
            Op::Rename(from, to) => fs::rename(self.locate(from)?, self.locate(to)?),
            Op::Remove(path) => self.remove(path),
            Op::RemoveFolder(path) => {
                let removed = self.locate(path).and_then(fs::remove_dir);
                ignoring(&[NotFound, DirectoryNotEmpty], removed)
            }
            Op::SyncFolder(path) => ignoring(&[NotFound], self.sync_folder(path)),
        }
    }

    /// Where the disk keeps a path of the node, with every symlink above it resolved within the node.
    fn locate(&self, on_node: &str) -> io::Result<String> {
        let folder = match self.0.resolve(path::parent(on_node)) {
            Ok(found) if matches!(found.kind, PathKind::Folder) => found.real,
            Err(Entry::Unreadable(_)) => return Err(io::ErrorKind::PermissionDenied.into()),
            _ => return Err(io::ErrorKind::NotFound.into()),
        };
        let name = path::file_name(on_node);
        if matches!(name, ".." | "." | "") {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        self.0
            .path_in_tree(&path::join(&folder, name))
            .ok_or_else(|| io::ErrorKind::InvalidInput.into())
    }

    fn create(
        &self,
        path: &str,
        content: &Content,
        stat: Option<Stat>,
        replaced: Option<&str>,
    ) -> io::Result<()> {
        self.remove(path)?;
        let mut file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(self.locate(path)?)?;
        file.write_all(content.bytes())?;
        if let Some(stat) = stat {
            let created = file.metadata()?;
            let has_owner = created.uid() == stat.uid && created.gid() == stat.gid;
            // A replaced file must keep its owner. A wholly new one stays with its maker, unless that is root.
            if !has_owner && (replaced.is_some() || created.uid() == 0) {
                fchown(&file, Some(stat.uid), Some(stat.gid))?;
            }
            file.set_permissions(Permissions::from_mode(stat.mode))?;
        }
        if let Some(replaced) = replaced {
            self.copy_label(replaced, &file)?;
        }
        file.sync_all()
    }

    /// Does nothing if `from` has no SELinux label.
    fn copy_label(&self, from: &str, to: &fs::File) -> io::Result<()> {
        let mut label = [0; 512];
        if let Ok(from) = self.locate(from)
            && let Ok(length) = rustix::fs::lgetxattr(from, SELINUX_LABEL, &mut label[..])
        {
            rustix::fs::fsetxattr(to, SELINUX_LABEL, &label[..length], XattrFlags::empty())?;
        }
        Ok(())
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        let removed = self.locate(path).and_then(fs::remove_file);
        ignoring(&[io::ErrorKind::NotFound], removed)
    }

    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        // The folder may itself be a symlink. Locating any name inside it resolves that too.
        let inside = self.locate(&path::join(folder, "-"))?;
        fs::File::open(path::parent(&inside))?.sync_all()
    }

    fn lock(&self, path: &str) -> io::Result<fs::File> {
        let file = open_carefully()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(self.locate(path)?)?;
        file.try_lock()?;
        Ok(file)
    }
}

fn ignoring(harmless: &[io::ErrorKind], outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if harmless.contains(&error.kind()) => Ok(()),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_whole_whatever_size_was_expected() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "12345").unwrap();
        for expected_size in [0, 4, 5, 6] {
            let bytes = DiskTree.read(file.path().to_str().unwrap(), expected_size);
            assert_eq!(bytes.unwrap(), b"12345");
        }
    }
}
