//! What was found at one path of a node.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::content::Content;
use crate::time::Time;

/// The largest file that kubepki reads from a node. A bundle of every public root is a twentieth of it.
pub(crate) const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug)]
pub(crate) enum Entry {
    File(File),
    Absent,
    /// A symlink whose target, held here, does not exist.
    Dangling(Arc<str>),
    /// kubepki may not read it, which says nothing about the cluster.
    Unreadable(String),
    /// No program could use it: a symlink loop, a FIFO, a device, a folder, or far too large.
    Refused(String),
    /// Outside the loose files that were given.
    Unseen,
}

impl Entry {
    pub fn too_large() -> Entry {
        Entry::Refused(format!("is larger than {} MiB", MAX_FILE_BYTES >> 20))
    }

    pub fn folder() -> Entry {
        Entry::Refused("is a folder, not a file".into())
    }

    pub fn special_file() -> Entry {
        Entry::Refused("is a FIFO, socket or device, not a file".into())
    }

    pub fn symlink_loop() -> Entry {
        Entry::Refused("is a loop of symlinks".into())
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Entry::Absent)
    }

    pub fn as_file(&self) -> Option<&File> {
        match self {
            Entry::File(file) => Some(file),
            _ => None,
        }
    }

    pub fn content(self) -> Option<Arc<Content>> {
        match self {
            Entry::File(file) => Some(file.content),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct File {
    /// The path with every symlink resolved.
    pub real: Arc<str>,
    pub content: Arc<Content>,
    pub stat: Stat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stat {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    /// The inode, if the file has more than one name.
    pub hard_link: Option<u64>,
    /// Evidence against a wrong clock. Journals do not keep it.
    #[serde(skip)]
    pub modified: Option<Time>,
}
