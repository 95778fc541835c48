//! What a rotation returns.

use crate::holders::Holder;
use crate::plan::Plan;
use crate::text::join;

/// How far a rotation has got.
#[derive(Clone, Debug, Default, serde::Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RotationReport {
    /// The steps that were planned, or carried out.
    pub steps: Vec<Plan>,
    /// Whether the old CAs are gone.
    pub finished: bool,
    /// Pods that know only the old CA, if they stopped the rotation.
    pub old_pods: Vec<String>,
    /// Token Secrets that only the old service-account key verifies, if they stopped the rotation.
    pub old_tokens: Vec<String>,
    /// Whatever else the next step would cut off, if it stopped the rotation.
    pub holders: Vec<Holder>,
    /// What else a person should know or do.
    pub notes: Vec<String>,
}

impl RotationReport {
    /// Whether the rotation waits for a person to update what `old_pods`, `old_tokens` or `holders` list.
    pub fn is_stopped(&self) -> bool {
        !self.old_pods.is_empty() || !self.old_tokens.is_empty() || !self.holders.is_empty()
    }

    pub(super) fn add_note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(super) fn add_list(&mut self, what: &str, names: &[String]) {
        if !names.is_empty() {
            self.add_note(format!("{what}: {}", join(names, ", ")));
        }
    }
}
