//! What a plan does to one path.

use std::sync::Arc;

use crate::snapshot::{Content, File, Stat};

#[derive(Clone, Debug)]
pub(crate) struct Write {
    /// The node's name.
    pub node: Arc<str>,
    pub path: Arc<str>,
    pub old: FileState,
    pub new: FileState,
}

#[derive(Clone, Debug)]
pub(crate) enum FileState {
    Absent,
    File(Arc<Content>, Stat),
    /// With its target.
    Symlink(String),
}

impl FileState {
    pub(super) fn of(file: Option<&File>) -> FileState {
        match file {
            Some(file) => FileState::File(file.content.clone(), file.stat),
            None => FileState::Absent,
        }
    }

    pub fn content(&self) -> Option<&Content> {
        match self {
            FileState::File(content, _) => Some(content),
            _ => None,
        }
    }
}
