//! What an explanation hands to its caller.

use serde::Serialize;

use crate::check::{Fact, Finding, Rule};
use crate::model::ObjectRef;

/// What went wrong in a log, and why.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Explanation {
    /// Whether the evidence settles the first cause.
    pub decided: bool,
    /// The causes that the evidence allows, likeliest first. None means that nothing went wrong.
    pub causes: Vec<Cause>,
    /// What failed, with repeats folded.
    pub failures: Vec<LoggedFailure>,
}

/// One possible cause of a failure.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Cause {
    /// The kind of fault.
    pub rule: Rule,
    /// For a log, the index into [`Explanation::failures`] of what it would explain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<usize>,
    /// The node at fault, if a cluster's files tell.
    pub node: Option<String>,
    /// The file at fault, if known.
    pub path: Option<String>,
    /// The object at fault, if a cluster's objects tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    /// What to do about it, given who dialled whom. There is none if `finding` says, or for a mere candidate about
    /// which there is only [`Rule::remedy`] to say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// All that the cluster's files say about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finding: Option<Finding>,
}

impl Cause {
    pub(crate) fn new(rule: Rule) -> Cause {
        Cause {
            rule,
            failure: None,
            node: None,
            path: None,
            object: None,
            fix: None,
            finding: None,
        }
    }

    pub(super) fn from_finding(finding: Finding) -> Cause {
        Cause {
            rule: finding.rule,
            failure: None,
            node: Some(finding.node.clone()),
            path: finding.path.clone(),
            object: finding.object.clone(),
            fix: None,
            finding: Some(finding),
        }
    }
}

/// One failure in a log.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct LoggedFailure {
    /// Who refused whom, or what else happened. Its wording may change.
    pub summary: String,
    /// The program that dialled, if the log shows it. Its wording may change.
    pub client: Option<String>,
    /// The kind of server that it dialled, likewise.
    pub server: Option<String>,
    /// How many lines tell of it.
    pub count: u64,
    /// A few of those lines.
    pub quotes: Vec<Quote>,
    /// The values that the log gives.
    pub facts: Vec<Fact>,
    /// Which programs write this message.
    pub known_from: Option<String>,
    /// The command that would settle it.
    pub next: Option<String>,
}

/// Part of a line of a log, with tokens and keys masked.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Quote {
    /// The name under which the log was given.
    pub file: String,
    /// The line's number, from 1.
    pub line: u64,
    /// The text.
    pub text: String,
}
