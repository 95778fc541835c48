//! What a caller can choose about a repair.

use crate::check::CheckOptions;
use crate::model::{LeafPolicy, Realm};
use crate::time::Time;
use crate::x509::Certificate;

/// How to [`repair`](crate::repair).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RepairOptions {
    /// The present time.
    pub at: Time,
    /// The node that is right where the others are evenly split.
    pub trust: Option<String>,
    /// Build these CAs anew. That needs every node, and stops the cluster until all have restarted.
    pub new_cas: Vec<Realm>,
    /// Answers to [`Plan::requests`](crate::Plan::requests), each a leaf followed by any intermediates.
    pub signed: Vec<Vec<Certificate>>,
    /// Go on even if the files suggest that `at` is wrong.
    pub trust_clock: bool,
    /// New leaves follow this.
    pub policy: LeafPolicy,
}

impl RepairOptions {
    /// Repairs as of the time `at`.
    pub fn at(at: Time) -> RepairOptions {
        RepairOptions {
            at,
            trust: None,
            new_cas: Vec::new(),
            signed: Vec::new(),
            trust_clock: false,
            policy: LeafPolicy::default(),
        }
    }

    pub(super) fn check(&self) -> CheckOptions {
        CheckOptions {
            trust_clock: self.trust_clock,
            policy: self.policy,
            ..CheckOptions::at(self.at)
        }
    }
}
