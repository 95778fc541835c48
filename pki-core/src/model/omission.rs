//! What kubepki saw, and left out.

use serde::{Deserialize, Serialize};

/// A unit, file, folder, context or host that is not judged. Bundles store it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Omission {
    /// For what lies on a node, its path there. For anything else, what the user calls it.
    pub place: String,
    /// It follows the place, as in "it starts a script that kubepki cannot follow".
    pub reason: String,
    /// It may be an etcd or an API server, so a report without errors is no all-clear.
    pub may_hide_server: bool,
}

impl Omission {
    pub fn new(place: &str, reason: impl Into<String>) -> Omission {
        Omission {
            place: place.into(),
            reason: reason.into(),
            may_hide_server: false,
        }
    }

    pub fn of_server(place: &str, reason: impl Into<String>) -> Omission {
        Omission {
            may_hide_server: true,
            ..Omission::new(place, reason)
        }
    }
}
