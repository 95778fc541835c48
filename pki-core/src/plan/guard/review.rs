//! What the guard says.

use std::collections::BTreeSet;

use crate::config::path;
use crate::home::REQUESTS;
use crate::plan::data::{RefusedEdit, SigningRequest};
use crate::plan::edit::{Action, Edit};

/// What the guard made of a proposal. A working copy takes nothing else.
#[derive(Debug, Default)]
pub(in crate::plan) struct Review {
    pub(super) approved: Vec<Edit>,
    pub requests: Vec<SigningRequest>,
    pub refused: Vec<RefusedEdit>,
    pub notes: BTreeSet<String>,
}

impl Review {
    /// A rollback puts back the very bytes that a journal recorded, however wrong they were.
    pub fn of_recorded(edits: Vec<Edit>) -> Review {
        Review {
            approved: edits,
            ..Review::default()
        }
    }

    pub fn approved(&self) -> &[Edit] {
        &self.approved
    }

    pub fn append(&mut self, other: Review) {
        self.approved.extend(other.approved);
        self.requests.extend(other.requests);
        self.refused.extend(other.refused);
        self.notes.extend(other.notes);
    }
}

/// Why one edit is refused, and what a person should do.
pub(super) struct Objection {
    pub reason: String,
    pub fix: String,
}

impl Objection {
    pub fn new(reason: impl Into<String>, fix: impl Into<String>) -> Objection {
        Objection {
            reason: reason.into(),
            fix: fix.into(),
        }
    }
}

impl Review {
    /// Its requests, and the keys that wait for them.
    pub fn into_requests(mut self) -> Review {
        self.approved.retain(|edit| {
            matches!(edit.action, Action::SetKey(_))
                && path::below(&edit.location.path, REQUESTS).is_some()
        });
        self
    }
}
