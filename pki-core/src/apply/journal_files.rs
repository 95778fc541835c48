//! Finds and reads the journals that the nodes keep.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use super::journal::Journal;
use crate::config::path;
use crate::error::{Error, Result};
use crate::home::{HISTORY, PENDING_JOURNAL};
use crate::snapshot::Entry;
use crate::source::Sources;
use crate::store::NodeStore;

/// A journal, and the node on which it was found.
pub(super) struct NodeJournal<'s> {
    pub store: &'s NodeStore,
    pub journal: Journal,
}

/// Changes by their identifiers, and so oldest first. Each has at least one journal.
#[derive(Default)]
pub(super) struct RecordedChanges<'s>(pub BTreeMap<String, Vec<NodeJournal<'s>>>);

impl<'s> RecordedChanges<'s> {
    pub fn add(&mut self, found: NodeJournal<'s>) {
        let id = found.journal.id.clone();
        self.0.entry(id).or_default().push(found);
    }

    /// Whether one of the changes is the rollback of `id`.
    pub fn is_undone(&self, id: &str) -> bool {
        self.0
            .values()
            .any(|journals| journals[0].journal.rollback.undoes.as_deref() == Some(id))
    }
}

/// A journal of version 1 lists all nodes of its change. This keeps one copy of that list, however many nodes there are.
#[derive(Default)]
struct SharedNodeLists(Mutex<HashMap<String, Arc<[String]>>>);

impl SharedNodeLists {
    fn share(&self, journal: &mut Journal) {
        let mut lists = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let first = lists
            .entry(journal.id.clone())
            .or_insert_with(|| journal.nodes.clone());
        if journal.nodes == *first {
            journal.nodes = first.clone();
        }
    }
}

/// The changes in the nodes' histories.
pub(super) fn finished(sources: &Sources) -> Result<RecordedChanges<'_>> {
    let lists = SharedNodeLists::default();
    let histories = sources.try_each(&sources.stores, |store| history_of(store, &lists))?;
    let mut changes = RecordedChanges::default();
    for (store, journals) in sources.stores.iter().zip(histories) {
        for journal in journals {
            changes.add(NodeJournal { store, journal });
        }
    }
    Ok(changes)
}

fn history_of(store: &NodeStore, lists: &SharedNodeLists) -> Result<Vec<Journal>> {
    // A node that cannot be reached fails here, so the advice below is given only for a closed folder.
    store.entry(HISTORY)?;
    let names = store.list(HISTORY).map_err(advise_root)?;
    let paths: Vec<String> = names
        .iter()
        .filter(|name| name.ends_with(".json"))
        .map(|name| path::join(HISTORY, name))
        .collect();
    let files = store.fetch_files(paths.iter().map(String::as_str))?;
    let mut journals = Vec::new();
    for path in &paths {
        if let Some(mut journal) = parse(store, path, files.entry(path))? {
            lists.share(&mut journal);
            journals.push(journal);
        }
    }
    Ok(journals)
}

/// The journals of changes that are under way, or were interrupted.
pub(super) fn pending(sources: &Sources) -> Result<Vec<NodeJournal<'_>>> {
    let journals = sources.try_each(&sources.stores, |store| {
        match store.entry(PENDING_JOURNAL) {
            Ok(entry) => parse(store, PENDING_JOURNAL, &entry),
            // A node that cannot be reached is reported when the snapshot is read.
            Err(_) => Ok(None),
        }
    })?;
    let mut found = Vec::new();
    for (store, journal) in sources.stores.iter().zip(journals) {
        if let Some(journal) = journal {
            found.push(NodeJournal { store, journal });
        }
    }
    Ok(found)
}

/// The pending journal of a node that must be reachable.
pub(super) fn pending_on(store: &NodeStore) -> Result<Option<Journal>> {
    parse(store, PENDING_JOURNAL, &store.entry(PENDING_JOURNAL)?)
}

/// `None` if there is no file at `path`.
fn parse(store: &NodeStore, path: &str, entry: &Entry) -> Result<Option<Journal>> {
    let place = store.place(path);
    match entry {
        Entry::File(_) if store.withholds_keys() => Err(Error::refused(format!(
            "{place} holds private keys, so it was not read; reading journals needs the keys, so leave out --no-keys"
        ))),
        Entry::File(file) => match Journal::parse(file.content.bytes()) {
            Ok(journal) => Ok(Some(journal)),
            Err(error) => Err(advise_moving(error.within(place), path)),
        },
        Entry::Unreadable(why) => Err(advise_root(Error::io(place, why))),
        Entry::Refused(why) => Err(advise_moving(Error::io(place, why), path)),
        Entry::Absent | Entry::Dangling(_) | Entry::Unseen => Ok(None),
    }
}

fn advise_root(error: Error) -> Error {
    error
        .within("cannot read the journal")
        .followed_by("; journals are open to root alone, so run as root, or over ssh with --become")
}

/// Adds to `error` how to get past the damaged journal at `path`.
pub(super) fn advise_moving(error: Error, path: &str) -> Error {
    error.followed_by(format!(
        "; to go on, move {path} out of its folder on that node, after which kubepki can neither finish nor undo that change"
    ))
}
