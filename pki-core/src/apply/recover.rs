//! Finishes or undoes what an interrupted run left behind.

use std::collections::BTreeMap;

use super::journal::missing_nodes;
use super::journal_files;
use super::locks::Locks;
use super::node_change::NodeChange;
use super::recovery::Recovery;
use super::{objects, parking, transaction};
use crate::error::{Error, Result};
use crate::home::PENDING_JOURNAL;
use crate::snapshot::Entry;
use crate::source::Sources;
use crate::store::NodeStore;
use crate::text::some_of;

/// Finishes or undoes whatever an earlier run left half done, and says which.
///
/// # Errors
/// If a node of that change is not given or cannot be written. The message says how to go on without it.
pub fn recover(sources: &Sources) -> Result<Vec<Recovery>> {
    let mut recoveries = restore_manifests(sources)?;
    let pending = journal_files::pending(sources)?;
    let stores: Vec<&NodeStore> = pending.into_iter().map(|found| found.store).collect();
    let _locks = Locks::take(sources, stores.clone())?;
    let mut changes_by_id: BTreeMap<String, Vec<NodeChange>> = BTreeMap::new();
    // Read again under the lock: the first look may have seen a run that was still alive.
    for store in stores {
        let Some(journal) = journal_files::pending_on(store)? else {
            continue;
        };
        let changes = changes_by_id.entry(journal.id.clone()).or_default();
        changes.push(NodeChange {
            store,
            writes: journal.writes(&store.name)?,
            journal,
        });
    }
    for changes in changes_by_id.into_values() {
        recoveries.extend(recover_change(sources, changes)?);
    }
    if let Some((_, api)) = sources.api() {
        recoveries.extend(objects::recover(api)?);
    }
    Ok(recoveries)
}

fn restore_manifests(sources: &Sources) -> Result<Vec<Recovery>> {
    let restored = sources.try_each(&sources.stores, |store| {
        parking::restore_manifests(sources, store)
    })?;
    let mut recoveries = Vec::new();
    for (store, was_parked) in sources.stores.iter().zip(restored) {
        if was_parked {
            let node = store.name.to_string();
            recoveries.push(Recovery::ManifestRestored { node });
        }
    }
    Ok(recoveries)
}

/// How far an interrupted change had come, as its journals show.
#[derive(Clone, Copy)]
enum ChangeProgress {
    /// A node has no journal of it, so it was never committed, or undoing had begun. It must be undone.
    PartlyPrepared,
    /// Every node has a pending journal. It can be finished or undone.
    Prepared,
    /// A node has it in its history, so every node had committed. It must be finished.
    PartlyClosed,
}

/// `changes` are the pending parts of one change, and there is at least one.
fn recover_change(sources: &Sources, changes: Vec<NodeChange>) -> Result<Vec<Recovery>> {
    let title = changes[0].journal.title.clone();
    let way_out = format!(
        "to go on with the files as they are, move {PENDING_JOURNAL} out of its folder on {}",
        some_of(changes.iter().map(|change| &change.store.name))
    );
    let progress = progress_of(sources, &changes, &way_out)?;

    let mut intact = Vec::new();
    let mut edited = Vec::new();
    let mut recoveries = Vec::new();
    for change in changes {
        match change.changed_by_hand()? {
            Some(path) => {
                let node = change.store.name.to_string();
                recoveries.push(Recovery::NodeLeftAlone { node, path });
                edited.push(change);
            }
            None => intact.push(change),
        }
    }

    let outcome = finish_or_undo(sources, &intact, &edited, progress, &title).map_err(|error| {
        error
            .within(format!(
                "an interrupted {title} can be neither finished nor undone"
            ))
            .followed_by(format!("; {way_out}"))
            .after_writing()
    })?;
    recoveries.insert(0, outcome);
    Ok(recoveries)
}

/// Asks the nodes that the journals name, and that have no pending journal. All of them must be among the sources.
///
/// Nodes without a pending journal have either all closed it, or none has. So those that are named speak for the rest.
fn progress_of(sources: &Sources, changes: &[NodeChange], way_out: &str) -> Result<ChangeProgress> {
    let journal = &changes[0].journal;
    let others = missing_nodes(changes.iter().map(|change| &change.journal));
    if others.is_empty() {
        return Ok(ChangeProgress::Prepared);
    }
    let mut progress = ChangeProgress::PartlyPrepared;
    for node in &others {
        let Ok(store) = sources.store(node) else {
            return Err(Error::refused(format!(
                "an interrupted {} also touched {}; give those nodes too, or {way_out}",
                journal.title,
                some_of(&others)
            )));
        };
        if let Entry::File(_) = store.entry(&journal.history_path())? {
            progress = ChangeProgress::PartlyClosed;
        }
    }
    Ok(progress)
}

/// The files of `edited` nodes stay as they are. Only their journals go the way of the others.
fn finish_or_undo(
    sources: &Sources,
    intact: &[NodeChange],
    edited: &[NodeChange],
    progress: ChangeProgress,
    title: &str,
) -> Result<Recovery> {
    let title = title.to_string();
    sources.try_each(edited, NodeChange::abandon)?;
    let is_finished = match progress {
        ChangeProgress::PartlyPrepared => false,
        ChangeProgress::Prepared => sources.try_each(intact, NodeChange::roll_forward).is_ok(),
        ChangeProgress::PartlyClosed => {
            sources.try_each(intact, NodeChange::roll_forward)?;
            true
        }
    };
    if is_finished {
        sources.try_each(intact, NodeChange::close)?;
        sources.try_each(edited, NodeChange::close)?;
        Ok(Recovery::Finished { title })
    } else {
        transaction::undo(sources, intact)?;
        sources.try_each(edited, NodeChange::forget)?;
        Ok(Recovery::Undone { title })
    }
}
