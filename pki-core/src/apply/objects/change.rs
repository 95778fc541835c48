//! Writes a plan's values into objects.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::record::{Record, Records};
use super::recorded::{self, undo_on};
use crate::cluster::objects::as_kept;
use crate::config::objects::values;
use crate::config::path;
use crate::error::{Error, Result};
use crate::home::BACKUP_TYPE;
use crate::model::{ObjectKind, ObjectName};
use crate::plan::{Plan, Write};
use crate::snapshot::Node;
use crate::source::Sources;
use crate::store::api::{Api, Request};
use crate::x509::pem;

/// Leaves room for a change's number within the 253 characters of a name.
const MAX_BACKUP_PREFIX: usize = 220;

/// The part of a plan that is about objects.
pub(in crate::apply) struct ObjectChange<'a> {
    api: &'a dyn Api,
    plan: &'a Plan,
    /// The objects as the plan leaves them.
    planned: &'a Node,
    /// In the order of their kinds, so that what trusts is written before what is trusted.
    writes: BTreeMap<ObjectName, Vec<&'a Write>>,
}

impl<'a> ObjectChange<'a> {
    /// Confirms that the objects are as they were planned from. `None` if the plan changes none.
    pub fn prepare(plan: &'a Plan, sources: &'a Sources) -> Result<Option<ObjectChange<'a>>> {
        let Some(planned) = plan
            .after
            .objects
            .as_ref()
            .filter(|_| !plan.object_writes.is_empty())
        else {
            return Ok(None);
        };
        let Some((_, api)) = sources.api() else {
            return Err(Error::refused(format!(
                "{} is a copy of objects, which kubepki never changes: give k8s://",
                planned.name
            )));
        };
        let mut writes: BTreeMap<ObjectName, Vec<&Write>> = BTreeMap::new();
        for write in &plan.object_writes {
            if let Some(object) = ObjectName::of(&write.path) {
                writes.entry(object).or_default().push(write);
            }
        }
        let change = ObjectChange {
            api,
            plan,
            planned,
            writes,
        };
        if plan.rollback.undoes.is_none() {
            for name in change.writes.keys() {
                let object = api.get(&name.url()).map_err(|error| error.about(name))?;
                change.confirm(name, &object.unwrap_or_default())?;
            }
        }
        Ok(Some(change))
    }

    /// Its version changes with every status and signature, so its values are compared. The write then names the
    /// version that was compared.
    fn confirm(&self, name: &ObjectName, object: &Value) -> Result<()> {
        if Records::of(name, object)?.is_unfinished {
            return Err(Error::refused(format!(
                "{name}: another change to it is under way, or was interrupted"
            )));
        }
        let mut expected = BTreeMap::new();
        for (path, file) in self.planned.keys_of(name) {
            expected.insert(path, Some(file.content.bytes()));
        }
        for write in &self.writes[name] {
            expected.insert(
                &write.path,
                write.old.content().map(|content| content.bytes()),
            );
        }
        for (path, bytes) in expected {
            let key = path::file_name(path);
            let present = values::get(name.kind, object, key);
            if object.is_null()
                || present.as_ref().and_then(|value| as_kept(name, key, value)) != bytes
            {
                return Err(Error::refused(format!(
                    "{name} has changed since it was read, so nothing is changed; run this again"
                )));
            }
        }
        Ok(())
    }

    pub fn carry_out(&self, id: &str) -> Result<()> {
        if let Some(undone) = &self.plan.rollback.undoes {
            return recorded::undo(self.api, self.writes.keys(), undone)
                .map_err(Error::after_writing);
        }
        let mut begun = Vec::new();
        let written = self.writes.keys().try_for_each(|name| {
            begun.push(name);
            self.write(name, id)
        });
        let Err(error) = written.and_then(|()| self.require_recorded(id)) else {
            return recorded::finish(self.api, self.writes.keys(), id).map_err(|error| {
                error
                    .within(
                        "the objects are changed, and the next --apply will close their journal",
                    )
                    .after_writing()
            });
        };
        // A write that got no answer may have been made, so that object is looked at too.
        Err(
            match begun
                .iter()
                .rev()
                .try_for_each(|name| self.abandon(name, id))
            {
                Ok(()) => error.followed_by("; no object was changed"),
                Err(_) => error
                    .followed_by("; the next --apply will undo this change")
                    .after_writing(),
            },
        )
    }

    fn abandon(&self, name: &ObjectName, id: &str) -> Result<()> {
        undo_on(self.api, name, id)?;
        if name.kind == ObjectKind::Secret {
            // It may never have been made.
            let _ = self.api.send(&backup_of(name, id).url(), Request::Delete);
        }
        Ok(())
    }

    /// Another run may have taken this one for dead, and undone it.
    fn require_recorded(&self, id: &str) -> Result<()> {
        for name in self.writes.keys() {
            let object = self
                .api
                .get(&name.url())
                .map_err(|error| error.about(name))?;
            if !Records::of(name, &object.unwrap_or_default())?.ends_with(id) {
                return Err(Error::refused(format!(
                    "{name} was changed by something else in the meantime"
                )));
            }
        }
        Ok(())
    }

    fn write(&self, name: &ObjectName, id: &str) -> Result<()> {
        let mut has_backup = false;
        self.api.update(name, &mut |object| {
            self.confirm(name, object)?;
            let mut record = Record::new(id, &self.plan.title, self.writes.len());
            let mut old_values = serde_json::Map::new();
            for write in &self.writes[name] {
                let key = path::file_name(&write.path);
                let new = write.new.content().map(|content| content.bytes());
                let mut old = values::get(name.kind, object, key).map(|old| pem::to_base64(&old));
                if name.kind == ObjectKind::Secret {
                    old_values.extend(old.take().map(|old| (key.to_string(), old.into())));
                }
                record.add_value(key, old, new.unwrap_or_default());
                values::set(name.kind, object, key, new)
                    .ok_or_else(|| Error::refused(format!("{name} has no {key}")))?;
            }
            if name.kind == ObjectKind::Secret {
                let backup = backup_of(name, id);
                if !std::mem::replace(&mut has_backup, true) {
                    self.back_up(&backup, object, old_values)?;
                }
                record.backup = Some(backup.name);
            }
            let mut records = Records::of(name, object)?;
            records.all.push(record);
            records.is_unfinished = true;
            records.write_to(object);
            Ok(())
        })
    }

    /// Whoever may read it could read the old values before. It is deleted together with its Secret.
    fn back_up(
        &self,
        backup: &ObjectName,
        secret: &Value,
        old_values: serde_json::Map<String, Value>,
    ) -> Result<()> {
        let metadata = &secret["metadata"];
        let owner = json!({"apiVersion": "v1", "kind": "Secret", "name": metadata["name"], "uid": metadata["uid"]});
        let body = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": backup.name, "ownerReferences": [owner]},
            "type": BACKUP_TYPE,
            "immutable": true,
            "data": old_values,
        });
        let url = ObjectKind::Secret.collection_url(&backup.namespace);
        self.api
            .send(&url, Request::Create(&body))
            .map_err(|error| error.about(backup))?;
        Ok(())
    }
}

fn backup_of(secret: &ObjectName, id: &str) -> ObjectName {
    let prefix: String = secret.name.chars().take(MAX_BACKUP_PREFIX).collect();
    let number = id.split('-').next().unwrap_or(id).trim_start_matches('0');
    secret.beside(
        ObjectKind::Secret,
        &format!("{}-kubepki-{number}", prefix.trim_end_matches(['.', '-'])),
    )
}
