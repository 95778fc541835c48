//! Lists the changes that were made.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::journal_files::{self, NodeJournal};
use super::objects::{self, RecordedChange};
use crate::error::Result;
use crate::source::Sources;
use crate::time::Time;

/// One change that kubepki made.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct HistoryEntry {
    /// Its identifier, the same on all its nodes.
    pub id: String,
    /// The command that made it.
    pub title: String,
    /// When.
    pub time: Time,
    /// The files that it changed on each of the nodes given.
    pub files: BTreeMap<String, Vec<String>>,
    /// Whether a later rollback undid it.
    pub undone: bool,
    /// Whether it was interrupted, and is neither finished nor undone yet.
    pub interrupted: bool,
}

/// The changes that the nodes' journals tell of, oldest first.
///
/// # Errors
/// If a node or a journal cannot be read.
pub fn history(sources: &Sources) -> Result<Vec<HistoryEntry>> {
    let mut changes = journal_files::finished(sources)?;
    let mut interrupted = BTreeSet::new();
    for found in journal_files::pending(sources)? {
        interrupted.insert(found.journal.id.clone());
        changes.add(found);
    }
    let mut entries = Vec::new();
    for (id, journals) in &changes.0 {
        let first = &journals[0].journal;
        entries.push(HistoryEntry {
            id: id.clone(),
            title: first.title.clone(),
            time: first.time,
            files: files_by_node(journals),
            undone: changes.is_undone(id),
            interrupted: interrupted.contains(id),
        });
    }
    if let Some((source, api)) = sources.api() {
        for (id, change) in objects::find(api)? {
            add_objects(&mut entries, id, source, &change);
        }
        entries.sort_by(|a, b| a.id.cmp(&b.id));
    }
    Ok(entries)
}

/// A rollback takes the record off each object, so no change of theirs is ever listed as undone.
fn add_objects(entries: &mut Vec<HistoryEntry>, id: String, source: &str, change: &RecordedChange) {
    let known = entries.iter().position(|entry| entry.id == id);
    let index = known.unwrap_or(entries.len());
    if known.is_none() {
        let (title, time) = change.title_and_time();
        let files = BTreeMap::new();
        entries.push(HistoryEntry {
            id,
            title,
            time,
            files,
            undone: false,
            interrupted: false,
        });
    }
    entries[index].files.insert(source.into(), change.paths());
    entries[index].interrupted |= change.is_unfinished;
}

fn files_by_node(journals: &[NodeJournal]) -> BTreeMap<String, Vec<String>> {
    let mut files = BTreeMap::new();
    for NodeJournal { store, journal } in journals {
        let paths = journal.paths().map(String::from).collect();
        files.insert(store.name.to_string(), paths);
    }
    files
}
