//! The journal that carries a plan out, and undoes it.

mod history;
mod journal;
mod transaction;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

pub use history::{Record, history, rollback};
#[cfg(feature = "live")]
pub(crate) use transaction::Locks;

use self::history::read_journal;
use self::journal::{HISTORY, HOME, Journal};
use self::transaction::Share;
use crate::cluster::PENDING_JOURNAL;
use crate::error::{Error, Result};
use crate::plan::{Plan, Write};
use crate::snapshot::{Entry, Want};
use crate::source::{Handle, Op};
use crate::text::some_of;
use crate::{Sources, Time};

/// While a static pod restarts, its manifest lies in this folder, beside a file that says where it belongs.
const PARKED: &str = "/var/lib/kubepki/parked";

/// What became of an interrupted change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recovery {
    /// The change with this title was finished.
    Finished(String),
    /// The change with this title was undone.
    Undone(String),
    /// On this node, a manifest that was moved away for a restart was put back.
    ManifestRestored(String),
}

impl fmt::Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Recovery::Finished(title) => write!(f, "an interrupted {title} was finished"),
            Recovery::Undone(title) => write!(f, "an interrupted {title} was undone"),
            Recovery::ManifestRestored(node) => {
                write!(f, "a manifest on {node} was put back after an interrupted restart")
            }
        }
    }
}

impl Plan {
    /// Writes the plan to its nodes, as one transaction. Call [`recover`] before you read the snapshot to plan from.
    ///
    /// # Errors
    /// If a node cannot be changed or is busy, a file is no longer the one planned from, or a write fails. The
    /// files are then as they were; if even that could not be ensured, the error says so, and [`recover`] will do it.
    pub fn apply(&self, sources: &Sources) -> Result<()> {
        let mut by_node: BTreeMap<&str, Vec<Write>> = BTreeMap::new();
        self.writes.iter().for_each(|write| by_node.entry(&write.node).or_default().push(write.clone()));
        let handles = by_node.keys().map(|node| sources.handle(node)).collect::<Result<Vec<_>>>()?;
        handles.iter().try_for_each(|handle| handle.require_writable())?;
        let _locks = transaction::Locks::take(sources, handles.clone())?;
        let id = next_id(sources, &handles)?;
        let share = |handle: &&'_ Handle| {
            if matches!(handle.entry(PENDING_JOURNAL)?, Entry::File(_)) {
                return Err(Error::refused(format!(
                    "{}: an earlier change was interrupted, and must be recovered first",
                    handle.name
                )));
            }
            let mut share =
                Share { handle, journal: Journal::new(&id, "", None, "", &[]), writes: by_node[&*handle.name].clone() };
            share.confirm()?;
            let mut journal = Journal::new(&id, &self.title, self.undoes.clone(), &handle.name, &share.writes);
            (journal.nodes, journal.folders) =
                (by_node.keys().map(|node| node.to_string()).collect(), share.missing_folders()?);
            Ok((journal, share.writes))
        };
        let prepared = sources.each(&handles, share).into_iter().collect::<Result<Vec<_>>>()?;
        let shares: Vec<_> =
            handles.iter().zip(prepared).map(|(handle, (journal, writes))| Share { handle, journal, writes }).collect();
        if let Err(failure) =
            all(sources, &shares, |share| share.prepare()).and_then(|()| all(sources, &shares, |share| share.commit()))
        {
            let outcome = if undo(sources, &shares).is_ok() {
                "nothing was changed"
            } else {
                "the next --apply will finish or undo this change"
            };
            return Err(Error::new(failure.kind(), format!("{failure}; {outcome}")));
        }
        all(sources, &shares, |share| share.close())
            .map_err(|error| error.within("the files are changed, and the next --apply will close the journal"))
    }

    /// Each node's part of the plan, for [`Plan::import`] on that node. These hold private keys.
    pub fn expose_exports(&self) -> Vec<(String, Vec<u8>)> {
        let nodes: BTreeSet<&str> = self.writes.iter().map(|write| &*write.node).collect();
        nodes
            .into_iter()
            .map(|node| {
                (node.into(), Journal::new("export", &self.title, None, node, &self.writes).to_bytes().to_vec())
            })
            .collect()
    }

    /// The plan that an export describes, for the one node of `sources`, or else the one of the export's name.
    ///
    /// # Errors
    /// If it is no export, or the node's files are no longer those that were copied.
    pub fn import(export: &[u8], sources: &Sources) -> Result<Plan> {
        let journal = Journal::parse(export)?;
        let handle = if let [only] = &sources.handles[..] { only } else { sources.handle(&journal.node)? };
        let snapshot = sources.read()?;
        let cluster = crate::cluster::Cluster::derive(&snapshot);
        let mut share = Share { handle, writes: journal.writes(&handle.name)?, journal };
        let is_it = |machine: &crate::cluster::Machine| {
            machine.name == handle.name && machine.names.contains(&crate::x509::Host::parse(&share.journal.node))
        };
        if share.writes.iter().all(|write| write.old.content().is_none()) && !cluster.machines.iter().any(is_it) {
            return Err(Error::refused(format!("this export is for {}, not for {}", share.journal.node, handle.name)));
        }
        share.confirm()?;
        Ok(Plan::of_writes(
            &snapshot,
            &share.journal.title,
            &format!("exported for {}", share.journal.node),
            share.writes,
        ))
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

fn pending(sources: &Sources) -> Result<Vec<(&Handle, Journal)>> {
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
        let others: Vec<_> =
            first.nodes.iter().filter(|node| shares.iter().all(|share| share.journal.node != **node)).collect();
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
            Some(Ok(())) => {
                all(sources, &shares, |share| share.close()).map(|()| Recovery::Finished(first.title.clone()))?
            }
            Some(Err(error)) if closed > 0 => return Err(error),
            _ => undo(sources, &shares).map(|()| Recovery::Undone(first.title.clone()))?,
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
            Ok(Some(Recovery::ManifestRestored(handle.name.to_string())))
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
    Ok(Some(Recovery::ManifestRestored(handle.name.to_string())))
}
