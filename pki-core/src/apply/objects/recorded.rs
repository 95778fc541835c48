//! Finds the changes that objects remember, and finishes or undoes them.

use std::collections::BTreeMap;

use serde_json::Value;
use zeroize::Zeroizing;

use super::record::{Record, Records, digest};
use crate::apply::recovery::Recovery;
use crate::config::objects::{json, values};
use crate::error::{Error, Result};
use crate::home::{BACKUP_TYPE, JOURNAL_LABEL};
use crate::model::{ObjectKind, ObjectName};
use crate::plan::{FileState, Write};
use crate::snapshot::{Content, Stat};
use crate::store::api::{Api, ApiError, Query, Request};
use crate::time::Time;
use crate::x509::pem;

type OldValue = Option<Zeroizing<Vec<u8>>>;

/// One change, with each object that has its record.
#[derive(Default)]
pub(in crate::apply) struct RecordedChange {
    parts: BTreeMap<ObjectName, (Record, Value)>,
    pub is_unfinished: bool,
}

/// By their identifiers, and so oldest first.
pub(in crate::apply) fn find(api: &dyn Api) -> Result<BTreeMap<String, RecordedChange>> {
    let objects = changed_objects(api).map_err(|error| error.about("the journals of objects"))?;
    by_change(objects)
}

fn changed_objects(api: &dyn Api) -> Result<Vec<(ObjectName, Value)>, ApiError> {
    let mut objects = Vec::new();
    for kind in ObjectKind::CALLERS
        .into_iter()
        .chain([ObjectKind::ConfigMap, ObjectKind::Secret])
    {
        let query = Query::of(kind, "").with_labels(JOURNAL_LABEL);
        api.list(&query, &mut |object| {
            objects.push((json::object_name(kind, &object), object))
        })?;
    }
    Ok(objects)
}

fn by_change(objects: Vec<(ObjectName, Value)>) -> Result<BTreeMap<String, RecordedChange>> {
    let mut changes: BTreeMap<String, RecordedChange> = BTreeMap::new();
    for (name, object) in objects {
        let records = Records::of(&name, &object)?;
        for record in &records.all {
            let change = changes.entry(record.id.clone()).or_default();
            change.is_unfinished |= records.is_unfinished && records.ends_with(&record.id);
            change
                .parts
                .insert(name.clone(), (record.clone(), object.clone()));
        }
    }
    Ok(changes)
}

/// An API that cannot be read is reported when the snapshot is. A part of the journals would mislead.
pub(in crate::apply) fn recover(api: &dyn Api) -> Result<Vec<Recovery>> {
    let mut recoveries = Vec::new();
    for (id, change) in by_change(changed_objects(api).unwrap_or_default())? {
        if !change.is_unfinished {
            continue;
        }
        let (title, _) = change.title_and_time();
        let recovery = if change.is_whole() {
            finish(api, change.parts.keys(), &id).map(|()| Recovery::Finished {
                title: title.clone(),
            })
        } else {
            undo(api, change.parts.keys(), &id).map(|()| Recovery::Undone {
                title: title.clone(),
            })
        };
        let stuck = format!("an interrupted {title} can be neither finished nor undone");
        recoveries.push(recovery.map_err(|error| error.within(stuck).after_writing())?);
    }
    Ok(recoveries)
}

impl RecordedChange {
    fn records(&self) -> impl Iterator<Item = &Record> {
        self.parts.values().map(|(record, _)| record)
    }

    pub fn title_and_time(&self) -> (String, Time) {
        let first = self.records().next();
        first.map_or((String::new(), Time::from_unix(0)), |record| {
            (record.title.clone(), record.time)
        })
    }

    fn is_whole(&self) -> bool {
        self.records()
            .all(|record| record.objects == self.parts.len())
    }

    /// Those of the keys that it changed.
    pub fn paths(&self) -> Vec<String> {
        let mut paths = Vec::new();
        for (name, (record, _)) in &self.parts {
            paths.extend(
                record
                    .values
                    .iter()
                    .map(|value| name.key_path(&value.key)[1..].to_string()),
            );
        }
        paths
    }

    /// What undoing it would write. `source` is the name under which the objects are known now.
    pub fn reversed_writes(&self, api: &dyn Api, source: &str) -> Result<Vec<Write>> {
        let way_out = format!(
            "to keep that change for good, remove the label and annotation {JOURNAL_LABEL} from its objects"
        );
        if !self.is_whole() {
            let (title, _) = self.title_and_time();
            return Err(Error::refused(format!(
                "an object of the last change, {title}, was replaced or deleted since; {way_out}"
            )));
        }
        let state = |value: OldValue| {
            value.map_or(FileState::Absent, |bytes| {
                FileState::File(Content::new(&bytes[..]), Stat::default())
            })
        };
        let mut writes = Vec::new();
        for (name, (record, object)) in &self.parts {
            if !is_as_written(name, object, record) {
                return Err(Error::refused(format!(
                    "{name} was changed after kubepki wrote it; {way_out}"
                )));
            }
            for (value, old) in record.values.iter().zip(old_values(api, name, record)?) {
                writes.push(Write {
                    node: source.into(),
                    path: name.key_path(&value.key),
                    old: state(values::get(name.kind, object, &value.key)),
                    new: state(old),
                });
            }
        }
        Ok(writes)
    }
}

fn is_as_written(name: &ObjectName, object: &Value, record: &Record) -> bool {
    record.values.iter().all(|value| {
        digest(&values::get(name.kind, object, &value.key).unwrap_or_default()) == value.new
    })
}

/// One for each of the record's values.
fn old_values(api: &dyn Api, name: &ObjectName, record: &Record) -> Result<Vec<OldValue>> {
    let Some(backup) = &record.backup else {
        return Ok(record
            .values
            .iter()
            .map(|value| pem::from_base64(record.old_of(value)?.as_bytes()))
            .collect());
    };
    let backup = name.beside(ObjectKind::Secret, backup);
    let found = api
        .get(&backup.url())
        .map_err(|error| error.about(&backup))?;
    // Whoever may write the annotation must not have some other Secret copied here.
    let Some(saved) = found.filter(|saved| saved["type"] == BACKUP_TYPE) else {
        return Err(Error::refused(format!(
            "{backup}, which held the old values of {name}, is gone"
        )));
    };
    Ok(record
        .values
        .iter()
        .map(|value| values::get(ObjectKind::Secret, &saved, &value.key))
        .collect())
}

pub(super) fn finish<'n>(
    api: &dyn Api,
    names: impl Iterator<Item = &'n ObjectName>,
    id: &str,
) -> Result<()> {
    mark(api, names, id, false)
}

fn mark<'n>(
    api: &dyn Api,
    names: impl Iterator<Item = &'n ObjectName>,
    id: &str,
    is_unfinished: bool,
) -> Result<()> {
    for name in names {
        api.update(name, &mut |object| {
            let records = Records::of(name, object)?;
            if records.ends_with(id) {
                Records {
                    is_unfinished,
                    ..records
                }
                .write_to(object);
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// In the opposite order. All are marked first, so that the next run completes it if this one is interrupted.
pub(super) fn undo<'n>(
    api: &dyn Api,
    names: impl DoubleEndedIterator<Item = &'n ObjectName> + Clone,
    id: &str,
) -> Result<()> {
    mark(api, names.clone(), id, true)?;
    names.rev().try_for_each(|name| undo_on(api, name, id))
}

/// Values that someone else has changed since stay as they are.
pub(super) fn undo_on(api: &dyn Api, name: &ObjectName, id: &str) -> Result<()> {
    let mut backup = None;
    api.update(name, &mut |object| {
        let mut records = Records::of(name, object)?;
        let Some(record) = records.all.pop_if(|last| last.id == id) else {
            return Ok(());
        };
        if is_as_written(name, object, &record) {
            for (value, old) in record.values.iter().zip(old_values(api, name, &record)?) {
                values::set(
                    name.kind,
                    object,
                    &value.key,
                    old.as_ref().map(|old| &old[..]),
                );
            }
            backup = record.backup;
        }
        records.is_unfinished = false;
        records.write_to(object);
        Ok(())
    })?;
    if let Some(backup) = backup {
        // One that stays does no harm.
        let _ = api.send(
            &name.beside(ObjectKind::Secret, &backup).url(),
            Request::Delete,
        );
    }
    Ok(())
}
