//! Findings that the operator has chosen to live with.

use std::fmt;
use std::str::FromStr;

use super::order::sort_findings;
use super::report::{Finding, Report};
use super::rules::Rule;
use super::rules::invocation::UnusedIgnore;
use crate::error::Error;

const ANY_NODE: &str = "*";

/// Leaves matching findings out of a report. It is written `RULE[:NODE[:PATH]]`, where `*` stands for any node.
///
/// ```
/// let ignore: pki_core::Ignore = "shared-ca:*:/etc/etcd/ca.pem".parse()?;
/// # Ok::<(), pki_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ignore {
    rule: Rule,
    node: Option<String>,
    path: Option<String>,
}

impl Ignore {
    pub(crate) fn rule(&self) -> Rule {
        self.rule
    }

    fn matches(&self, finding: &Finding) -> bool {
        self.rule == finding.rule
            && self
                .node
                .as_ref()
                .is_none_or(|node| node == ANY_NODE || *node == finding.node)
            && (self.path.is_none() || self.path == finding.path)
    }
}

impl FromStr for Ignore {
    type Err = Error;

    fn from_str(text: &str) -> Result<Ignore, Error> {
        let mut parts = text.trim().splitn(3, ':');
        Ok(Ignore {
            rule: parts.next().unwrap_or("").parse()?,
            node: parts.next().map(String::from),
            path: parts.next().map(String::from),
        })
    }
}

impl fmt::Display for Ignore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.rule)?;
        for part in self.node.iter().chain(&self.path) {
            write!(f, ":{part}")?;
        }
        Ok(())
    }
}

/// Leaves out what matches, and warns of each entry that matches nothing.
pub(crate) fn apply(report: &mut Report, ignores: &[Ignore]) {
    let mut warnings = Vec::new();
    for ignore in ignores {
        if !report
            .findings
            .iter()
            .any(|finding| ignore.matches(finding))
        {
            let node = ignore.node.as_deref().unwrap_or(ANY_NODE);
            let message = format!("the ignore {ignore} matches no finding");
            warnings.push(Finding::warning(UnusedIgnore::Unmatched, node, message));
        }
    }
    report.findings.extend(warnings);
    report
        .findings
        .retain(|finding| !ignores.iter().any(|ignore| ignore.matches(finding)));
    sort_findings(&mut report.findings);
}
