//! What an object remembers of the changes that kubepki has made to it. These types are a stored format.
//!
//! The record is an annotation of the object itself, written together with the change. A broken webhook may refuse every
//! new object in the cluster, but never a change to a webhook's configuration.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::home::{JOURNAL_LABEL, UNFINISHED};
use crate::model::ObjectName;
use crate::text::hex;
use crate::time::Time;
use crate::x509::sha256;

const VERSION: u32 = 1;
const FINISHED: &str = "finished";
/// All annotations of an object share 256 KiB.
const MAX_RECORDS: usize = 5;
const MAX_BYTES: usize = 64 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    version: u32,
    /// The same on every object and node of the change.
    pub id: String,
    pub title: String,
    pub time: Time,
    /// How many objects the change has.
    pub objects: usize,
    pub values: Vec<RecordedValue>,
    /// For a Secret, the one beside it that holds the old values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RecordedValue {
    pub key: String,
    /// In base64. There is none if the key was absent, or if the backup or an earlier value has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    old: Option<String>,
    /// The index of that earlier value. The webhooks of one configuration mostly share a bundle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    old_as_in: Option<usize>,
    /// The [digest] of what was written.
    pub new: String,
}

pub(super) fn digest(value: &[u8]) -> String {
    hex(&sha256(value), "")
}

impl Record {
    pub fn new(id: &str, title: &str, objects: usize) -> Record {
        Record {
            version: VERSION,
            id: id.into(),
            title: title.into(),
            time: Time::now(),
            objects,
            values: Vec::new(),
            backup: None,
        }
    }

    /// `old` is in base64.
    pub fn add_value(&mut self, key: &str, old: Option<String>, new: &[u8]) {
        let mut earlier = self.values.iter();
        let old_as_in = earlier.position(|value| old.is_some() && value.old == old);
        self.values.push(RecordedValue {
            key: key.into(),
            old: old.filter(|_| old_as_in.is_none()),
            old_as_in,
            new: digest(new),
        });
    }

    /// In base64.
    pub fn old_of<'r>(&'r self, value: &'r RecordedValue) -> Option<&'r str> {
        match value.old_as_in {
            Some(index) => self.values.get(index)?.old.as_deref(),
            None => value.old.as_deref(),
        }
    }
}

/// The records of an object, oldest first.
pub(super) struct Records {
    pub all: Vec<Record>,
    /// The last one's change may not have reached all its objects.
    pub is_unfinished: bool,
}

impl Records {
    pub fn of(name: &ObjectName, object: &Value) -> Result<Records> {
        let metadata = &object["metadata"];
        let text = metadata["annotations"][JOURNAL_LABEL]
            .as_str()
            .unwrap_or("[]");
        let all = serde_json::from_str::<Vec<Record>>(text).ok();
        match all.filter(|all| all.iter().all(|record| record.version <= VERSION)) {
            Some(all) => Ok(Records {
                all,
                is_unfinished: metadata["labels"][JOURNAL_LABEL] == UNFINISHED,
            }),
            None => Err(Error::input(format!(
                "the journal of {name} is damaged, or is from a later kubepki; to go on, remove its annotation and \
                 label {JOURNAL_LABEL}"
            ))),
        }
    }

    pub fn ends_with(&self, id: &str) -> bool {
        self.all.last().is_some_and(|last| last.id == id)
    }

    pub fn write_to(mut self, object: &mut Value) {
        let text = |all: &[Record]| serde_json::to_string(all).unwrap_or_default();
        while self.all.len() > MAX_RECORDS
            || self.all.len() > 1 && text(&self.all).len() > MAX_BYTES
        {
            self.all.remove(0);
        }
        let state = if self.is_unfinished {
            UNFINISHED
        } else {
            FINISHED
        };
        for (field, value) in [
            ("labels", state.to_string()),
            ("annotations", text(&self.all)),
        ] {
            let entries = &mut object["metadata"][field];
            if !self.all.is_empty() {
                entries[JOURNAL_LABEL] = value.into();
            } else if let Some(entries) = entries.as_object_mut() {
                entries.remove(JOURNAL_LABEL);
            }
        }
    }
}
