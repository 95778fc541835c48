//! The order of a report's findings.

use std::cmp::Reverse;

use super::report::Finding;
use super::rules::clock;

/// Gravest first, but a doubt about the clock before all, since every date depends on it.
pub(crate) fn sort_findings(findings: &mut [Finding]) {
    findings.sort_by_key(|finding| (!clock::is_doubt(finding), Reverse(finding.severity)));
}
