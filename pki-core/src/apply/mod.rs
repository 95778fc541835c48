//! The journal that carries a plan out, and undoes it.

mod export;
mod history;
mod journal;
mod recover;
mod transaction;

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

pub use export::Export;
pub use history::{HistoryEntry, history, plan_rollback};
#[cfg(feature = "live")]
pub(crate) use recover::PARKING;
pub use recover::{Recovery, recover};
#[cfg(feature = "live")]
pub(crate) use transaction::Locks;

pub(crate) use self::journal::DueRestart;
use self::journal::Journal;
use self::transaction::Share;
use crate::error::{Error, Result};
use crate::home::{HISTORY, PENDING_JOURNAL};
use crate::plan::{Plan, Write};
use crate::snapshot::{Entry, Want};
use crate::source::Handle;
use crate::{Sources, Time};

impl Plan {
    /// Writes the plan to its nodes, as one transaction. Call [`recover`] before you read the snapshot to plan from.
    ///
    /// ```no_run
    /// # let sources = pki_core::Sources::new();
    /// use pki_core::{RepairOptions, Time, recover, repair};
    ///
    /// recover(&sources)?;
    /// repair(&sources.read()?, &RepairOptions::at(Time::now()))?.apply(&sources)?;
    /// # Ok::<(), pki_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a node cannot be changed or is busy, a file is no longer the one planned from, or a write fails. The
    /// files are then as they were; if even that could not be ensured, the error [says so](Error::has_written), and [`recover`] will do it.
    pub fn apply(&self, sources: &Sources) -> Result<()> {
        self.apply_before(sources, &[])
    }

    /// Applies the plan, and records that `restarts`, each on its node, are to follow.
    pub(crate) fn apply_before(&self, sources: &Sources, restarts: &[(&str, DueRestart)]) -> Result<()> {
        let by_node = self.writes_by_node();
        let nodes: std::sync::Arc<[String]> = by_node.keys().map(|node| node.to_string()).collect();
        let handles = by_node.keys().map(|node| sources.handle(node)).collect::<Result<Vec<_>>>()?;
        handles.iter().try_for_each(|handle| handle.require_writable())?;
        let _locks = transaction::Locks::take(sources, handles.clone())?;
        let id = next_id(sources, &handles)?;
        let planned: BTreeMap<_, _> = self.after.nodes.iter().map(|node| (&*node.name, node)).collect();
        let share = |handle: &&'_ Handle| {
            if matches!(handle.entry(PENDING_JOURNAL)?, Entry::File(_)) {
                return Err(Error::refused(format!(
                    "{}: an earlier change was interrupted, and must be recovered first",
                    handle.name
                )));
            }
            let mut share =
                Share { handle, journal: Journal::new(&id, self, "", &[]), writes: by_node[&*handle.name].clone() };
            share.confirm()?;
            planned.get(&*handle.name).into_iter().try_for_each(|node| share.confirm_others(node))?;
            let mut journal = Journal::new(&id, self, &handle.name, &share.writes);
            (journal.nodes, journal.folders) = (nodes.clone(), share.missing_folders()?);
            for (_, restart) in restarts.iter().filter(|(node, _)| **node == *handle.name) {
                journal.add_restart(restart.clone());
            }
            Ok((journal, share.writes))
        };
        let prepared = sources.each(&handles, share).into_iter().collect::<Result<Vec<_>>>()?;
        let shares: Vec<_> =
            handles.iter().zip(prepared).map(|(handle, (journal, writes))| Share { handle, journal, writes }).collect();
        if let Err(failure) =
            all(sources, &shares, |share| share.prepare()).and_then(|()| all(sources, &shares, |share| share.commit()))
        {
            return Err(match undo(sources, &shares) {
                Ok(()) => Error::new(failure.kind(), format!("{failure}; nothing was changed")),
                Err(_) => {
                    Error::new(failure.kind(), format!("{failure}; the next --apply will finish or undo this change"))
                        .after_writing()
                }
            });
        }
        all(sources, &shares, |share| share.close()).map_err(|error| {
            error.within("the files are changed, and the next --apply will close the journal").after_writing()
        })
    }

    fn writes_by_node(&self) -> BTreeMap<&str, Vec<Write>> {
        let mut by_node: BTreeMap<&str, Vec<Write>> = BTreeMap::new();
        self.writes.iter().for_each(|write| by_node.entry(&write.node).or_default().push(write.clone()));
        by_node
    }
}

/// Every node is tried, whatever happens on the others.
fn all(sources: &Sources, shares: &[Share], step: impl Fn(&Share) -> Result<()> + Sync) -> Result<()> {
    sources.each(shares, step).into_iter().collect()
}

fn undo(sources: &Sources, shares: &[Share]) -> Result<()> {
    all(sources, shares, |share| share.settle(false)).and_then(|()| all(sources, shares, |share| share.forget()))
}

/// Later than every earlier one on these nodes, even if a clock was wrong.
fn next_id(sources: &Sources, handles: &[&Handle]) -> Result<String> {
    let last = |handle: &&Handle| {
        let names = handle.fetch(&[Want::Folder(HISTORY.into())])?.folders.remove(HISTORY).unwrap_or_default();
        Ok(names.iter().filter_map(|name| name.split('-').next()?.parse::<u64>().ok()).max().unwrap_or(0))
    };
    let latest = sources.each(handles, last).into_iter().collect::<Result<Vec<_>>>()?.into_iter().max().unwrap_or(0);
    let micros = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64);
    Ok(format!("{:018}-{}", micros.max(latest.saturating_add(1)), Time::now().civil().strftime("%Y%m%d")))
}
