//! Findings that the operator has chosen to live with.

use std::fmt;
use std::str::FromStr;

use super::{Finding, Report};
use crate::{Error, Rule, Severity};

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
    fn matches(&self, finding: &Finding) -> bool {
        self.rule == finding.rule
            && self.node.as_ref().is_none_or(|node| node == "*" || *node == finding.node)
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
        self.node.iter().chain(&self.path).try_for_each(|part| write!(f, ":{part}"))
    }
}

pub(crate) fn apply(report: &mut Report, ignores: &[Ignore]) {
    let unused: Vec<_> =
        ignores.iter().filter(|ignore| !report.findings.iter().any(|finding| ignore.matches(finding))).collect();
    let warnings = unused.into_iter().map(|ignore| Finding {
        severity: Severity::Warning,
        ..Finding::plain(
            Rule::UnusedIgnore,
            "unmatched",
            ignore.node.as_deref().unwrap_or("*"),
            format!("the ignore {ignore} matches no finding"),
        )
    });
    report.findings.extend(warnings.collect::<Vec<_>>());
    report.findings.retain(|finding| !ignores.iter().any(|ignore| ignore.matches(finding)));
    report.sort_findings();
}

impl Finding {
    /// An error that concerns no file.
    pub(crate) fn plain(rule: Rule, detail: &str, node: &str, message: String) -> Finding {
        let (path, named_by, evidence, links, client_logs, server_logs) = Default::default();
        let (detail, node, fix) = (detail.into(), node.into(), rule.remedy().into());
        Finding {
            rule,
            severity: Severity::Error,
            detail,
            node,
            path,
            component: None,
            named_by,
            message,
            evidence,
            links,
            client_logs,
            server_logs,
            repairable: false,
            fix,
        }
    }
}
