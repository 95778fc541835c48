//! One node's record of one change. It is the backup too: it holds each file's old and new bytes.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::Time;
use crate::config::path;
use crate::error::{Error, Result};
use crate::home::HISTORY;
use crate::plan::{Plan, State, Undoing, Write};
use crate::snapshot::{Content, Stat};
use crate::x509::pem;

/// Version 2 adds restarts. A journal or export without any is written as version 1, which every release reads.
const VERSION: u32 = 2;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Journal {
    version: u32,
    /// Sorts by time.
    pub id: String,
    pub title: String,
    pub time: Time,
    #[serde(flatten)]
    pub undoing: Undoing,
    pub node: String,
    /// Every node of the change.
    pub nodes: Arc<[String]>,
    /// Folders that the change creates, outermost first.
    pub folders: Vec<String>,
    files: Vec<StoredWrite>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    restarts: Vec<DueRestart>,
}

/// A restart on the journal's node.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DueRestart {
    /// Counts from 1, over all nodes of the change.
    pub wave: usize,
    pub component: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct StoredWrite {
    path: String,
    old: StoredState,
    new: StoredState,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum StoredState {
    Absent,
    File { base64: Secret, stat: Stat },
    Symlink(String),
}

#[derive(Clone, Serialize, Deserialize)]
struct Secret(String);

impl Drop for Secret {
    fn drop(&mut self) {
        zeroize::Zeroize::zeroize(&mut self.0);
    }
}

impl Journal {
    pub fn new(id: &str, plan: &Plan, node: &str, writes: &[Write]) -> Journal {
        let store = |state: &State| match state {
            State::Absent => StoredState::Absent,
            State::File(content, stat) => {
                StoredState::File { base64: Secret(pem::to_base64(content.bytes())), stat: *stat }
            }
            State::Symlink(target) => StoredState::Symlink(target.clone()),
        };
        let files = writes.iter().map(|write| StoredWrite {
            path: write.path.to_string(),
            old: store(&write.old),
            new: store(&write.new),
        });
        Journal {
            version: 1,
            id: id.into(),
            title: plan.title.clone(),
            time: Time::now(),
            undoing: plan.undoing.clone(),
            node: node.into(),
            nodes: [node.into()].into(),
            folders: Vec::new(),
            files: files.collect(),
            restarts: Vec::new(),
        }
    }

    pub fn add_restart(&mut self, restart: DueRestart) {
        self.version = VERSION;
        self.restarts.push(restart);
    }

    pub fn restarts(&self) -> &[DueRestart] {
        &self.restarts
    }

    pub fn parse(bytes: &[u8]) -> Result<Journal> {
        let journal: Journal = crate::json::versioned(bytes, VERSION, "journal")?;
        let is_plain = |own: &String| {
            *own == path::join("/", own) && !own.split('/').any(|part| part == "..") && !own.contains('\n')
        };
        let is_sound = journal.id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
            && journal.files.iter().map(|file| &file.path).chain(&journal.folders).all(is_plain)
            && journal.restarts.iter().all(|restart| !restart.component.contains(['/', '\n']));
        if is_sound {
            Ok(journal)
        } else {
            Err(Error::input("the journal holds a path or an identifier that kubepki would not write"))
        }
    }

    pub fn to_bytes(&self) -> Zeroizing<Vec<u8>> {
        crate::json::pretty(self).into()
    }

    /// `node` is the name under which the node is known now.
    pub fn writes(&self, node: &str) -> Result<Vec<Write>> {
        let load = |state: &StoredState| match state {
            StoredState::Absent => Ok(State::Absent),
            StoredState::Symlink(target) => Ok(State::Symlink(target.clone())),
            StoredState::File { base64, stat } => match pem::from_base64(base64.0.as_bytes()) {
                Some(bytes) => Ok(State::File(Content::new(&bytes[..]), *stat)),
                None => Err(Error::input(format!("{node}: the journal of {} is damaged", self.id))),
            },
        };
        self.files
            .iter()
            .map(|file| {
                Ok(Write {
                    node: node.into(),
                    path: file.path.as_str().into(),
                    old: load(&file.old)?,
                    new: load(&file.new)?,
                })
            })
            .collect()
    }

    /// The nodes of this change whose journals are not among `found`.
    pub fn others<'j>(&self, found: impl Iterator<Item = &'j Journal>) -> Vec<&String> {
        let found: HashSet<_> = found.map(|journal| &journal.node).collect();
        self.nodes.iter().filter(|node| !found.contains(node)).collect()
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| file.path.as_str())
    }

    pub fn archive_path(&self) -> String {
        format!("{HISTORY}/{}.json", self.id)
    }
}
