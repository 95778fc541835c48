//! The changes that were made, and undoing the last.

use std::collections::BTreeMap;

use serde::Serialize;

use super::journal::{HISTORY, Journal};
use crate::config::path;
use crate::error::{Error, Result};
use crate::plan::{Plan, Write};
use crate::snapshot::{Entry, Want};
use crate::source::Handle;
use crate::{Sources, Time, text};

/// One change that kubepki made.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Record {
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
        Entry::File(file) => Journal::parse(file.content.bytes()).map(Some).map_err(|error| error.within(place)),
        Entry::Unreadable(why) | Entry::Refused(why) => Err(Error::io(place, why)),
        _ => Ok(None),
    }
}

type Changes<'a> = BTreeMap<String, Vec<(&'a Handle, Journal)>>;

fn changes(sources: &Sources) -> Result<Changes<'_>> {
    let of_node = |handle: &Handle| {
        let listing = handle.fetch(&[Want::Folder(HISTORY.into())])?;
        let names = listing.folders.get(HISTORY).into_iter().flatten().filter(|name| name.ends_with(".json"));
        let node = handle.fetch(&names.map(|name| Want::File(path::join(HISTORY, name).into())).collect::<Vec<_>>())?;
        let own = node.files.iter().filter(|(path, _)| path::parent(path) == HISTORY);
        own.filter_map(|(path, entry)| read_journal(handle, path, entry).transpose()).collect::<Result<Vec<_>>>()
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
pub fn history(sources: &Sources) -> Result<Vec<Record>> {
    let (mut all, mut interrupted) = (changes(sources)?, Vec::new());
    for (handle, journal) in super::pending(sources)? {
        interrupted.push(journal.id.clone());
        all.entry(journal.id.clone()).or_default().push((handle, journal));
    }
    let record = |(id, shares): (&String, &Vec<(&Handle, Journal)>)| Record {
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
    all.values().any(|shares| shares[0].1.undoes.as_deref() == Some(id))
}

/// Plans the undoing of the last change that has not been undone. The plan is empty if there is none.
///
/// # Errors
/// If one of that change's nodes is not given, something else has changed one of its files since, or it dropped an old CA.
pub fn rollback(sources: &Sources) -> Result<Plan> {
    let (all, snapshot) = (changes(sources)?, sources.read()?);
    let Some((id, shares)) = all.iter().rev().find(|(id, shares)| shares[0].1.undoes.is_none() && !is_undone(&all, id))
    else {
        return Ok(Plan::of_writes(&snapshot, "rollback", "", Vec::new()));
    };
    let first = &shares[0].1;
    if first.title.ends_with("drop-old") || first.title.ends_with("finish") {
        return Err(Error::refused("the last change completed a CA rotation; the old CA is not brought back"));
    }
    let absent: Vec<_> =
        first.nodes.iter().filter(|node| shares.iter().all(|(_, journal)| journal.node != **node)).collect();
    if !absent.is_empty() {
        return Err(Error::refused(format!(
            "the last change, {}, also touched {}; give those nodes too",
            first.title,
            text::some_of(absent)
        )));
    }
    let mut writes = Vec::new();
    for (handle, journal) in shares {
        let reversed = journal.writes(&handle.name)?.into_iter().rev().map(|write| Write {
            old: write.new,
            new: write.old,
            ..write
        });
        let mut share = super::transaction::Share { handle, journal: journal.clone(), writes: reversed.collect() };
        share.confirm()?;
        writes.extend(share.writes);
    }
    let why = format!("undoes {} of {}", first.title, first.time);
    Ok(Plan { undoes: Some(id.clone()), ..Plan::of_writes(&snapshot, "rollback", &why, writes) })
}
