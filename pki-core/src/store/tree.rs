//! A tree of files that may hold any number of nodes: this machine's disk, or an archive.

use std::io;

use crate::snapshot::Stat;

/// Linux's own limit.
pub(super) const MAX_PATH_BYTES: usize = 4096;

/// What is at a path.
#[derive(Clone, Debug)]
pub(crate) enum PathKind {
    File {
        stat: Stat,
        size: u64,
    },
    Folder,
    Symlink(String),
    /// A FIFO, a socket or a device.
    Special,
}

pub(crate) trait Seekable: io::Read + io::Seek {}

impl<T: io::Read + io::Seek> Seekable for T {}

/// Paths are absolute. Only their last part may be a symlink, and it is not followed.
pub(crate) trait Tree: Send + Sync {
    fn kind(&self, path: &str) -> io::Result<PathKind>;

    /// The whole file. A right `expected_size` saves system calls; give 0 if it is not known.
    fn read(&self, path: &str, expected_size: u64) -> io::Result<Vec<u8>>;

    /// For an archive, which is too large to be read whole.
    fn open(&self, path: &str) -> io::Result<Box<dyn Seekable>>;

    /// The names in a folder, in any order. Those of subfolders end in a slash. What is not UTF-8 in a name is
    /// replaced by U+FFFD, so such a name may lead nowhere.
    fn names(&self, path: &str) -> io::Result<Vec<String>>;

    fn is_folder(&self, path: &str) -> bool {
        matches!(self.kind(path), Ok(PathKind::Folder))
    }
}
