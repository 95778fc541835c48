//! One node's record of one change. It is the backup too: it holds each file's old and new bytes.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use zeroize::{Zeroize, Zeroizing};

use crate::config::path;
use crate::error::{Error, Result};
use crate::home::HISTORY;
use crate::json;
use crate::plan::{FileState, Plan, RollbackInfo, Write};
use crate::snapshot::{Content, Stat};
use crate::time::Time;
use crate::x509::pem;

/// A journal or export is written as this version where it can be, since every release reads it.
const FIRST_VERSION: u32 = 1;
/// It may list restarts, and only some of its change's nodes.
const SECOND_VERSION: u32 = 2;
const MOST_NODES: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Journal {
    version: u32,
    /// Sorts by time.
    pub id: String,
    pub title: String,
    pub time: Time,
    #[serde(flatten)]
    pub rollback: RollbackInfo,
    pub node: String,
    /// The nodes of the change, or [some of them](Journal::set_nodes).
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
    File { base64: WipedString, stat: Stat },
    Symlink(String),
}

/// Wiped when dropped, since it may hold a key.
#[derive(Clone, Serialize, Deserialize)]
struct WipedString(String);

impl Drop for WipedString {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

impl StoredState {
    fn encode(state: &FileState) -> StoredState {
        match state {
            FileState::Absent => StoredState::Absent,
            FileState::File(content, stat) => StoredState::File {
                base64: WipedString(pem::to_base64(content.bytes())),
                stat: *stat,
            },
            FileState::Symlink(target) => StoredState::Symlink(target.clone()),
        }
    }

    /// `None` if the base64 is damaged.
    fn decode(&self) -> Option<FileState> {
        Some(match self {
            StoredState::Absent => FileState::Absent,
            StoredState::File { base64, stat } => {
                let bytes = pem::from_base64(base64.0.as_bytes())?;
                FileState::File(Content::new(&bytes[..]), *stat)
            }
            StoredState::Symlink(target) => FileState::Symlink(target.clone()),
        })
    }
}

impl Journal {
    /// The journal of a change to this node alone, which creates no folder and restarts nothing.
    pub fn new(id: &str, plan: &Plan, node: &str, writes: &[Write]) -> Journal {
        let files = writes.iter().map(|write| StoredWrite {
            path: write.path.to_string(),
            old: StoredState::encode(&write.old),
            new: StoredState::encode(&write.new),
        });
        Journal {
            version: FIRST_VERSION,
            id: id.into(),
            title: plan.title.clone(),
            time: Time::now(),
            rollback: plan.rollback.clone(),
            node: node.into(),
            nodes: [node.into()].into(),
            folders: Vec::new(),
            files: files.collect(),
            restarts: Vec::new(),
        }
    }

    /// Lists the nodes of the change, which are sorted.
    ///
    /// Of a large change it lists this node and the next few, in a ring. Any set of journals but the whole ring then
    /// still names a node that is missing from it.
    pub fn set_nodes(&mut self, nodes: &[String]) {
        if nodes.len() <= MOST_NODES {
            self.nodes = nodes.into();
            return;
        }
        let (earlier, later) = nodes.split_at(nodes.partition_point(|node| *node < self.node));
        self.nodes = later
            .iter()
            .chain(earlier)
            .take(MOST_NODES)
            .cloned()
            .collect();
        self.version = SECOND_VERSION;
    }

    pub fn add_restart(&mut self, restart: DueRestart) {
        self.version = SECOND_VERSION;
        self.restarts.push(restart);
    }

    pub fn restarts(&self) -> &[DueRestart] {
        &self.restarts
    }

    pub fn parse(bytes: &[u8]) -> Result<Journal> {
        let journal: Journal = json::versioned(bytes, SECOND_VERSION, "journal")?;
        if !journal.has_safe_names() {
            return Err(Error::input(
                "the journal holds a path or an identifier that kubepki would not write",
            ));
        }
        Ok(journal)
    }

    /// The identifier and the components become the names of files, so they are checked like the paths.
    fn has_safe_names(&self) -> bool {
        let is_plain_id = self
            .id
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-');
        let has_plain_components = self
            .restarts
            .iter()
            .all(|restart| !restart.component.contains(['/', '\n']));
        is_plain_id
            && has_plain_components
            && self.paths().all(is_plain_path)
            && self.folders.iter().all(|folder| is_plain_path(folder))
    }

    pub fn to_bytes(&self) -> Zeroizing<Vec<u8>> {
        json::pretty(self).into()
    }

    /// `node` is the name under which the node is known now.
    pub fn writes(&self, node: &str) -> Result<Vec<Write>> {
        let damaged = || Error::input(format!("{node}: the journal of {} is damaged", self.id));
        let mut writes = Vec::new();
        for file in &self.files {
            writes.push(Write {
                node: node.into(),
                path: file.path.as_str().into(),
                old: file.old.decode().ok_or_else(damaged)?,
                new: file.new.decode().ok_or_else(damaged)?,
            });
        }
        Ok(writes)
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| file.path.as_str())
    }

    /// Where it is kept once its change is finished.
    pub fn history_path(&self) -> String {
        format!("{HISTORY}/{}.json", self.id)
    }
}

/// The nodes that the journals of one change name, and whose own journals are not among them.
pub(super) fn missing_nodes<'j>(
    journals: impl Iterator<Item = &'j Journal> + Clone,
) -> BTreeSet<&'j String> {
    let found: HashSet<_> = journals.clone().map(|journal| &journal.node).collect();
    let named = journals.flat_map(|journal| journal.nodes.iter());
    named.filter(|node| !found.contains(node)).collect()
}

/// Absolute, on one line, and without `.`, `..` or doubled slashes.
fn is_plain_path(text: &str) -> bool {
    text == path::join("/", text)
        && !text.split('/').any(|part| part == "..")
        && !text.contains('\n')
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    const STORED: &str = include_str!("../../../testdata/journal-v1.json");

    #[test]
    fn a_stored_journal_gives_its_writes_under_the_nodes_present_name() {
        let journal = Journal::parse(STORED.as_bytes()).unwrap();
        let writes = journal.writes("renamed").unwrap();
        assert_eq!(&*writes[0].node, "renamed");
        assert_eq!(&*writes[0].path, "/etc/hostname");
        assert_eq!(writes[0].old.content().unwrap().bytes(), b"old\n");
    }

    #[test]
    fn a_path_that_kubepki_would_not_write_is_refused() {
        for path in ["etc/hostname", "/etc/../hostname", "/etc//a", "/a\\nb"] {
            let forged = STORED.replace("/etc/hostname", path);
            let error = Journal::parse(forged.as_bytes()).err().unwrap();
            assert!(error.to_string().contains("would not write"), "{path}");
        }
    }

    #[test]
    fn the_error_for_a_damaged_journal_holds_none_of_its_text() {
        let error = Journal::parse(br#"{"version": "SECRET"}"#).err().unwrap();
        assert!(error.source().is_none());
        assert!(!format!("{error:?}").contains("SECRET"));
    }
}
