//! The changes that were made, and undoing the last.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use serde::Serialize;

use super::journal::Journal;
use crate::config::path;
use crate::error::{Error, ErrorKind, Result};
use crate::home::HISTORY;
use crate::plan::{Operation, Plan, Undoing, Write};
use crate::snapshot::{Entry, Want};
use crate::source::Handle;
use crate::{CheckOptions, Report, Sources, Time, text};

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

pub(super) fn read_journal(handle: &Handle, path: &str, entry: &Entry) -> Result<Option<Journal>> {
    let place = format!("{}:{path}", handle.name);
    match entry {
        Entry::File(_) if handle.withholds_keys() => Err(Error::refused(format!(
            "{place} holds private keys, so it was not read; reading journals needs the keys, so leave out --no-keys"
        ))),
        Entry::File(file) => match Journal::parse(file.content.bytes()) {
            Ok(journal) => Ok(Some(journal)),
            Err(error) => Err(damaged(error.within(place), path)),
        },
        Entry::Unreadable(why) => Err(unreadable(Error::io(place, why))),
        Entry::Refused(why) => Err(damaged(Error::io(place, why), path)),
        _ => Ok(None),
    }
}

fn unreadable(error: Error) -> Error {
    let advice = "journals are open to root alone, so run as root, or over ssh with --become";
    Error::new(error.kind(), format!("cannot read the journal: {error}; {advice}"))
}

fn damaged(error: Error, journal: &str) -> Error {
    let advice = format!(
        "to go on, move {journal} out of its folder on that node, after which kubepki can neither finish nor undo that change"
    );
    Error::new(error.kind(), format!("{error}; {advice}"))
}

/// How to get past a change that cannot be undone, and at what price.
fn giving_up(shares: &[(&Handle, Journal)]) -> String {
    format!(
        "move {} out of its folder on {}: that change then stays for good, and rollback goes on to the one before it",
        shares[0].1.archive_path(),
        text::join(shares.iter().map(|(handle, _)| &handle.name), ", ")
    )
}

type Changes<'a> = BTreeMap<String, Vec<(&'a Handle, Journal)>>;

fn changes(sources: &Sources) -> Result<Changes<'_>> {
    // Each journal lists all nodes of its change, and one copy of that list is enough.
    let lists = Mutex::new(BTreeMap::new());
    let sharing = |mut journal: Journal| {
        journal.nodes = lists
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(journal.id.clone())
            .or_insert(journal.nodes)
            .clone();
        journal
    };
    let of_node = |handle: &Handle| {
        // A node that cannot be reached fails here, so the advice below is given only for a closed folder.
        handle.entry(HISTORY)?;
        let listing = handle.fetch(&[Want::Folder(HISTORY.into())]).map_err(unreadable)?;
        let names = listing.folders.get(HISTORY).into_iter().flatten().filter(|name| name.ends_with(".json"));
        let node = handle.fetch(&names.map(|name| Want::File(path::join(HISTORY, name).into())).collect::<Vec<_>>())?;
        let own = node.files.iter().filter(|(path, _)| path::parent(path) == HISTORY);
        own.filter_map(|(path, entry)| Some(read_journal(handle, path, entry).transpose()?.map(sharing)))
            .collect::<Result<Vec<_>>>()
    };
    let mut found = Changes::new();
    for (handle, journals) in sources.handles.iter().zip(sources.each(&sources.handles, of_node)) {
        journals?.into_iter().for_each(|journal| found.entry(journal.id.clone()).or_default().push((handle, journal)));
    }
    Ok(found)
}

/// The changes that the nodes' journals tell of, oldest first.
///
/// # Errors
/// If a node or a journal cannot be read.
pub fn history(sources: &Sources) -> Result<Vec<HistoryEntry>> {
    let (mut all, mut interrupted) = (changes(sources)?, Vec::new());
    for (handle, journal) in super::recover::pending(sources)? {
        interrupted.push(journal.id.clone());
        all.entry(journal.id.clone()).or_default().push((handle, journal));
    }
    let record = |(id, shares): (&String, &Vec<(&Handle, Journal)>)| HistoryEntry {
        id: id.clone(),
        title: shares[0].1.title.clone(),
        time: shares[0].1.time,
        files: shares
            .iter()
            .map(|(handle, journal)| (handle.name.to_string(), journal.paths().map(String::from).collect()))
            .collect(),
        undone: is_undone(&all, id),
        interrupted: interrupted.contains(id),
    };
    Ok(all.iter().map(record).collect())
}

fn is_undone(all: &Changes, id: &str) -> bool {
    all.values().any(|shares| shares[0].1.undoing.undoes.as_deref() == Some(id))
}

/// Plans the undoing of the last change that has not been undone. The plan is empty if there is none.
///
/// ```no_run
/// # let sources = pki_core::Sources::new();
/// pki_core::plan_rollback(&sources)?.apply(&sources)?;
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If a journal cannot be read, one of that change's nodes is not given, something else has changed one of its
/// files since, or it dropped an old CA.
pub fn plan_rollback(sources: &Sources) -> Result<Plan> {
    let (all, snapshot) = (changes(sources)?, sources.read()?);
    let Some((id, shares)) =
        all.iter().rev().find(|(id, shares)| shares[0].1.undoing.undoes.is_none() && !is_undone(&all, id))
    else {
        return Ok(Plan::of_writes(&snapshot, Operation::Rollback, "", Vec::new()));
    };
    let first = &shares[0].1;
    if first.undoing.is_final {
        return Err(Error::refused("the last change completed a CA rotation; the old CA is not brought back"));
    }
    let absent = first.others(shares.iter().map(|(_, journal)| journal));
    if !absent.is_empty() {
        return Err(Error::refused(format!(
            "the last change, {}, also touched {}; give those nodes too. If a node or its journal is gone for good, {}",
            first.title,
            text::some_of(absent),
            giving_up(shares)
        )));
    }
    let mut writes = Vec::new();
    for (handle, journal) in shares {
        let written = journal.writes(&handle.name).map_err(|error| damaged(error, &journal.archive_path()))?;
        let reversed = written.into_iter().rev().map(|write| Write { old: write.new, new: write.old, ..write });
        let mut share = super::transaction::Share { handle, journal: journal.clone(), writes: reversed.collect() };
        share.confirm().map_err(|error| match error.kind() {
            ErrorKind::Refused => {
                Error::refused(format!("{error}. Put back what kubepki wrote there, or {}", giving_up(shares)))
            }
            _ => error,
        })?;
        writes.extend(share.writes);
    }
    let why = format!("undoes {} of {}", first.title, first.time);
    let plan = Plan::of_writes(&snapshot, Operation::Rollback, &why, writes);
    // Undoing a first issue leaves nothing to judge.
    let remaining = crate::check(&plan.after, &CheckOptions::at(Time::now())).map_or(Vec::new(), Report::into_errors);
    Ok(Plan { remaining, undoing: Undoing { undoes: Some(id.clone()), is_final: false }, ..plan })
}
