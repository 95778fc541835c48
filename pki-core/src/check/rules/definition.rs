//! What every rule provides.

use crate::check::context::{CheckContext, NodeContext};
use crate::check::diagnostic::Diagnostic;
use crate::check::judge::Judge;

/// A rule is an enum of its details. In kebab case, a variant's name is the `detail` of a finding.
pub(crate) trait RuleDefinition: Copy + Into<&'static str> {
    /// The enum's name in kebab case. It never changes.
    const ID: &str;
    const MEANING: &str;
    /// What each end logs, one line each.
    const LOGS: &str;
    /// What to do, unless a finding has a remedy, or a fix of its own.
    const FIX: &str;
    /// If `FIX` names `kubepki repair`, what to do where that cannot help.
    const BY_HAND: Option<&str> = None;

    /// Finds faults that one node shows.
    fn check_node(_node: &NodeContext) -> Vec<Diagnostic> {
        Vec::new()
    }

    /// Finds faults that only all nodes together show.
    fn check_cluster(_context: &CheckContext) -> Vec<Diagnostic> {
        Vec::new()
    }

    /// Finds faults of one link, after the steps of its handshake. A step of that is called from `handshake.rs`.
    fn check_link(_judge: &mut Judge) {}
}
