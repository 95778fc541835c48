//! Finishes or undoes what an interrupted run left behind.

use std::collections::BTreeMap;
use std::fmt;

use super::history::read_journal;
use super::journal::Journal;
use super::transaction::Share;
use super::{all, transaction, undo};
use crate::Sources;
use crate::config::path;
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
    /// Someone had changed one of its files on a node since, so that node's files were left as they are.
    #[non_exhaustive]
    NodeLeftAlone {
        /// The node.
        node: String,
        /// The file that was changed.
        path: String,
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
            Recovery::NodeLeftAlone { node, path } => write!(
                f,
                "{node}:{path} was changed after a change was interrupted, so the files of {node} stay as they are; `kubepki repair` mends what is left"
            ),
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
/// If a node of that change is not given or cannot be written. The message says how to go on without it.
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
        done.extend(recover_change(sources, shares)?);
    }
    Ok(done)
}

fn recover_change(sources: &Sources, shares: Vec<Share>) -> Result<Vec<Recovery>> {
    let first = shares[0].journal.clone();
    let way_out = format!(
        "to go on with the files as they are, move {PENDING_JOURNAL} out of its folder on {}",
        some_of(shares.iter().map(|share| &share.handle.name))
    );
    let others = first.others(shares.iter().map(|share| &share.journal));
    let mut is_closed_somewhere = false;
    for node in &others {
        let Ok(handle) = sources.handle(node) else {
            return Err(Error::refused(format!(
                "an interrupted {} also touched {}; give those nodes too, or {way_out}",
                first.title,
                some_of(&others)
            )));
        };
        is_closed_somewhere |= matches!(handle.entry(&first.archive_path())?, Entry::File(_));
    }
    let (mut done, mut untouched, mut touched) = (Vec::new(), Vec::new(), Vec::new());
    for share in shares {
        match share.changed_by_hand()? {
            Some(path) => {
                done.push(Recovery::NodeLeftAlone { node: share.handle.name.to_string(), path: path.to_string() });
                touched.push(share);
            }
            None => untouched.push(share),
        }
    }
    let settle = || {
        all(sources, &touched, |share| share.abandon())?;
        if others.is_empty() || is_closed_somewhere {
            match all(sources, &untouched, |share| share.settle(true)) {
                Ok(()) => {
                    all(sources, &untouched, |share| share.close())?;
                    all(sources, &touched, |share| share.close())?;
                    return Ok(Recovery::Finished { title: first.title.clone() });
                }
                Err(error) if is_closed_somewhere => return Err(error),
                Err(_) => {}
            }
        }
        undo(sources, &untouched)?;
        all(sources, &touched, |share| share.forget())?;
        Ok(Recovery::Undone { title: first.title.clone() })
    };
    let stuck = |error: Error| {
        Error::new(
            error.kind(),
            format!("an interrupted {} can be neither finished nor undone: {error}; {way_out}", first.title),
        )
        .after_writing()
    };
    done.insert(0, settle().map_err(stuck)?);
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
    for name in names.iter().filter_map(|name| name.strip_suffix(".home")) {
        let mark = format!("{PARKED}/{name}.home");
        let Entry::File(home) = handle.entry(&mark)? else { continue };
        let home = home.content.text().trim().to_string();
        let exists = |path: &str| handle.entry(path).map(|entry| !matches!(entry, Entry::Absent));
        for parked in [format!("{}/.{name}.parked", path::parent(&home)), format!("{PARKED}/{name}")] {
            if exists(&parked)? {
                handle.perform(&[if exists(&home)? {
                    Op::Remove(parked)
                } else {
                    Op::Rename(parked, home.clone())
                }])?;
            }
        }
        handle.perform(&[Op::Remove(mark), Op::SyncFolder(HOME.into())])?;
    }
    Ok(Some(Recovery::ManifestRestored { node: handle.name.to_string() }))
}
