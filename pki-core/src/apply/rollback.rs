//! Plans the undoing of the last change, from its journals.

use super::confirm;
use super::journal::missing_nodes;
use super::journal_files::{self, NodeJournal, RecordedChanges};
use super::objects;
use crate::check::{CheckOptions, check};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::{Operation, Plan, RollbackInfo, Write};
use crate::source::Sources;
use crate::text;
use crate::time::Time;

/// Plans the undoing of the last change that has not been undone. The plan is empty if there is none.
///
/// If [`recover`](crate::recover) has just [undone](crate::Recovery::Undone) a change, this plans to undo the one before.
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
    plan_rollback_of(sources, None)
}

/// The id of the change that an interrupted run was making, or was rolling back. Ask before [`recover`](crate::recover),
/// which may undo that change. Under `with_restarts`, a rollback is interrupted until its restarts are done.
#[cfg(feature = "unstable")]
pub fn interrupted_change(sources: &Sources, with_restarts: bool) -> Result<Option<String>> {
    if let Some(NodeJournal { journal, .. }) = journal_files::pending(sources)?.pop() {
        return Ok(Some(journal.rollback.undoes.unwrap_or(journal.id)));
    }
    if let Some((_, api)) = sources.api() {
        // An API that cannot be read is reported when the rollback is planned.
        let mut changes = objects::find(api).unwrap_or_default().into_iter();
        if let Some((id, _)) = changes.rfind(|(_, change)| change.is_unfinished) {
            return Ok(Some(id));
        }
    }
    if with_restarts && let Some((_, journals)) = journal_files::finished(sources)?.0.pop_last() {
        for NodeJournal { store, journal } in journals {
            if !journal.restarts().is_empty() && !store.list(crate::home::DUE)?.is_empty() {
                return Ok(journal.rollback.undoes);
            }
        }
    }
    Ok(None)
}

/// As [`plan_rollback`]. If `only` names a change that is undone already, the plan is empty.
pub fn plan_rollback_of(sources: &Sources, only: Option<&str>) -> Result<Plan> {
    let changes = journal_files::finished(sources)?;
    let snapshot = sources.read()?;
    let mut of_nodes = last_standing(&changes);
    let mut of_objects = None;
    if let Some((source, api)) = sources.api() {
        of_objects = objects::find(api)?
            .pop_last()
            .map(|(id, change)| (id, change, source, api));
    }
    let node_id = of_nodes.map(|journals| journals[0].journal.id.clone());
    let object_id = of_objects.as_ref().map(|(id, ..)| id.clone());
    let last_id = node_id.clone().max(object_id.clone());
    if only.is_some() && last_id.is_some() && last_id.as_deref() != only {
        let mut plan = Plan::of_writes(&snapshot, Operation::Rollback, "", Vec::new());
        plan.notes.push(
            "the interrupted change is undone; another rollback would undo the one before it"
                .into(),
        );
        return Ok(plan);
    }
    of_nodes = of_nodes.filter(|_| node_id == last_id);
    of_objects = of_objects.filter(|_| object_id == last_id);

    let mut writes = Vec::new();
    let mut why = String::new();
    if let Some(journals) = of_nodes {
        require_undoable(journals)?;
        writes = reversed_writes(journals)?;
        why = format!(
            "undoes {} of {}",
            journals[0].journal.title, journals[0].journal.time
        );
    }
    let mut plan = Plan::of_writes(&snapshot, Operation::Rollback, &why, writes);
    if let Some((_, change, source, api)) = of_objects {
        let (title, time) = change.title_and_time();
        plan.add_recorded_objects(
            &format!("undoes {title} of {time}"),
            change.reversed_writes(api, source)?,
        );
    }
    if last_id.is_none() {
        return Ok(plan);
    }
    plan.rollback = RollbackInfo {
        undoes: last_id,
        is_final: false,
        moved: of_nodes.and_then(|journals| Some(journals[0].journal.rollback.moved?.reversed())),
    };
    if plan.rollback.moved.is_some() {
        plan.notes.push("etcd's member list and the cluster's ConfigMaps return to the old address only under --restart".into());
    }
    plan.remaining = match check(&plan.after, &CheckOptions::at(Time::now())) {
        Ok(report) => report.into_errors(),
        // Undoing a first issue leaves nothing to judge.
        Err(_) => Vec::new(),
    };
    Ok(plan)
}

/// The journals of the last change that is neither a rollback nor undone by one.
fn last_standing<'c, 's>(changes: &'c RecordedChanges<'s>) -> Option<&'c [NodeJournal<'s>]> {
    for (id, journals) in changes.0.iter().rev() {
        let is_rollback = journals[0].journal.rollback.undoes.is_some();
        if !is_rollback && !changes.is_undone(id) {
            return Some(journals);
        }
    }
    None
}

fn require_undoable(journals: &[NodeJournal]) -> Result<()> {
    let change = &journals[0].journal;
    if change.rollback.is_final {
        return Err(Error::refused(
            "the last change completed a CA rotation; the old CA is not brought back",
        ));
    }
    let missing = missing_nodes(journals.iter().map(|found| &found.journal));
    if !missing.is_empty() {
        return Err(Error::refused(format!(
            "the last change, {}, also touched {}; give those nodes too. If a node or its journal is gone for good, {}",
            change.title,
            text::some_of(missing),
            how_to_give_up(journals)
        )));
    }
    Ok(())
}

/// The writes that undo the change, each confirmed against its node.
fn reversed_writes(journals: &[NodeJournal]) -> Result<Vec<Write>> {
    let mut all_writes = Vec::new();
    for NodeJournal { store, journal } in journals {
        let mut writes = journal
            .writes(&store.name)
            .map_err(|error| journal_files::advise_moving(error, &journal.history_path()))?;
        writes.reverse();
        for write in &mut writes {
            std::mem::swap(&mut write.old, &mut write.new);
        }
        match confirm::written_files(store, &mut writes) {
            Ok(()) => all_writes.extend(writes),
            Err(error) if error.kind() == ErrorKind::Refused => {
                return Err(error.followed_by(format!(
                    ". Put back what kubepki wrote there, or {}",
                    how_to_give_up(journals)
                )));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(all_writes)
}

/// How to get past a change that cannot be undone, and at what price.
fn how_to_give_up(journals: &[NodeJournal]) -> String {
    format!(
        "move {} out of its folder on {}: that change then stays for good, and rollback goes on to the one before it",
        journals[0].journal.history_path(),
        text::join(journals.iter().map(|found| &found.store.name), ", ")
    )
}
