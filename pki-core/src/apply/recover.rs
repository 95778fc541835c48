//! Finishes or undoes what an interrupted run left behind.

use std::collections::BTreeMap;
use std::fmt;

use super::history::read_journal;
use super::journal::Journal;
use super::transaction::Share;
use super::{all, transaction, undo};
use crate::Sources;
use crate::error::{Error, Result};
use crate::home::{HOME, PARKED, PENDING_JOURNAL};
use crate::snapshot::{Entry, Want};
use crate::source::{Handle, Op};
use crate::text::some_of;

/// What became of an interrupted change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recovery {
    /// The change was finished.
    #[non_exhaustive]
    Finished {
        /// The change's [title](crate::Plan::title).
        title: String,
    },
    /// The change was undone.
    #[non_exhaustive]
    Undone {
        /// The change's [title](crate::Plan::title).
        title: String,
    },
    /// A manifest that was moved away for a restart was put back.
    #[non_exhaustive]
    ManifestRestored {
        /// Its node.
        node: String,
    },
}

impl fmt::Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Recovery::Finished { title } => write!(f, "an interrupted {title} was finished"),
            Recovery::Undone { title } => write!(f, "an interrupted {title} was undone"),
            Recovery::ManifestRestored { node } => {
                write!(f, "a manifest on {node} was put back after an interrupted restart")
            }
        }
    }
}

pub(super) fn pending(sources: &Sources) -> Result<Vec<(&Handle, Journal)>> {
    // A node that cannot be reached is reported when the snapshot is read.
    let read = |handle: &Handle| {
        handle.entry(PENDING_JOURNAL).map_or(Ok(None), |entry| read_journal(handle, PENDING_JOURNAL, &entry))
    };
    let found = sources.handles.iter().zip(sources.each(&sources.handles, read));
    found.filter_map(|(handle, journal)| journal.map(|journal| Some((handle, journal?))).transpose()).collect()
}

/// Finishes or undoes whatever an earlier run left half done, and says which.
///
/// # Errors
/// If a node of that change is not given or cannot be written, or something else has changed its files since.
pub fn recover(sources: &Sources) -> Result<Vec<Recovery>> {
    let mut done: Vec<_> = sources
        .each(&sources.handles, |handle| unpark(sources, handle))
        .into_iter()
        .filter_map(Result::transpose)
        .collect::<Result<_>>()?;
    let interrupted = pending(sources)?;
    let _locks = transaction::Locks::take(sources, interrupted.iter().map(|(handle, _)| *handle).collect())?;
    let mut changes: BTreeMap<String, Vec<Share>> = BTreeMap::new();
    // Read again under the lock: the first look may have seen a run that was still alive.
    for (handle, _) in interrupted {
        if let Some(journal) = read_journal(handle, PENDING_JOURNAL, &handle.entry(PENDING_JOURNAL)?)? {
            changes.entry(journal.id.clone()).or_default().push(Share {
                handle,
                writes: journal.writes(&handle.name)?,
                journal,
            });
        }
    }
    for shares in changes.into_values() {
        let first = &shares[0].journal;
        let others = first.others(shares.iter().map(|share| &share.journal));
        let need = |_| {
            Error::refused(format!(
                "an interrupted {} also touched {}; give those nodes too",
                first.title,
                some_of(&others)
            ))
        };
        let mut closed = 0;
        for node in &others {
            closed += usize::from(matches!(
                sources.handle(node).map_err(need)?.entry(&first.archive_path())?,
                Entry::File(_)
            ));
        }
        all(sources, &shares, |share| share.require_untouched())?;
        let forward = if others.is_empty() || closed > 0 {
            Some(all(sources, &shares, |share| share.settle(true)))
        } else {
            None
        };
        done.push(match forward {
            Some(Ok(())) => all(sources, &shares, |share| share.close())
                .map(|()| Recovery::Finished { title: first.title.clone() })?,
            Some(Err(error)) if closed > 0 => return Err(error),
            _ => undo(sources, &shares).map(|()| Recovery::Undone { title: first.title.clone() })?,
        });
    }
    Ok(done)
}

/// Shell functions that move a manifest away and back.
pub(crate) const PARKING: &str = include_str!("parking.sh");

fn unpark(sources: &Sources, handle: &Handle) -> Result<Option<Recovery>> {
    let Some(names) = handle
        .fetch(&[Want::Folder(PARKED.into())])
        .ok()
        .and_then(|mut node| node.folders.remove(PARKED))
        .filter(|names| !names.is_empty())
    else {
        return Ok(None);
    };
    let _lock = transaction::Locks::take(sources, vec![handle])?;
    if handle.facts.is_live {
        let (is_done, printed) = handle.shell(&format!("{PARKING}\nk_unpark"))?;
        return if is_done {
            Ok(Some(Recovery::ManifestRestored { node: handle.name.to_string() }))
        } else {
            Err(Error::io(format_args!("{}:{PARKED}", handle.name), printed))
        };
    }
    for name in
        names.iter().filter_map(|name| name.strip_suffix(".home")).filter(|name| names.iter().any(|own| own == name))
    {
        if let Entry::File(home) = handle.entry(&format!("{PARKED}/{name}.home"))? {
            handle.perform(&[
                Op::Rename(format!("{PARKED}/{name}"), home.content.text().trim().into()),
                Op::Remove(format!("{PARKED}/{name}.home")),
                Op::SyncFolder(HOME.into()),
            ])?;
        }
    }
    Ok(Some(Recovery::ManifestRestored { node: handle.name.to_string() }))
}
