//! The few steps of which every change to a node is made.

use std::sync::Arc;

use crate::snapshot::{Content, Stat};

/// Each step may be repeated without harm, except a rename.
#[derive(Clone, Debug)]
pub(crate) enum Op {
    MakeFolder {
        path: String,
        mode: u32,
    },
    /// A new file, synced. It is private until it is whole; without `stat` it stays so.
    Create {
        path: String,
        content: Arc<Content>,
        stat: Option<Stat>,
        /// The file that this one will replace, and whose SELinux label it takes.
        label_from: Option<String>,
    },
    /// New content in the same inode, which is what keeps hard links together.
    Overwrite {
        path: String,
        content: Arc<Content>,
    },
    SetMode {
        path: String,
        mode: u32,
    },
    Symlink {
        path: String,
        target: String,
    },
    /// From the first path to the second.
    Rename(String, String),
    Remove(String),
    /// Only if it is empty.
    RemoveFolder(String),
    SyncFolder(String),
}

impl Op {
    pub fn make_folder(path: &str, mode: u32) -> Op {
        Op::MakeFolder {
            path: path.into(),
            mode,
        }
    }

    /// A new file that only its owner may read.
    pub fn create_private(path: &str, content: Arc<Content>) -> Op {
        Op::Create {
            path: path.into(),
            content,
            stat: None,
            label_from: None,
        }
    }

    /// The path that the step acts on; for a rename, the new one.
    pub fn path(&self) -> &str {
        match self {
            Op::MakeFolder { path, .. }
            | Op::Create { path, .. }
            | Op::Overwrite { path, .. }
            | Op::SetMode { path, .. }
            | Op::Symlink { path, .. }
            | Op::Rename(_, path)
            | Op::Remove(path)
            | Op::RemoveFolder(path)
            | Op::SyncFolder(path) => path,
        }
    }
}
