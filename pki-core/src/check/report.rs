//! What `check` returns. The fields are those of its JSON.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::rules::{Code, Rule};
use crate::error::{Error, Result};
use crate::json;
use crate::layout::Role;
use crate::model::{LinkKind, ObjectRef, Realm, Severity};
use crate::time::Time;

/// The verdict on a cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Report {
    /// The time for which dates were judged.
    pub at: Time,
    /// Whether every node and every needed file could be read, no server was left out, and anything was judged.
    pub complete: bool,
    /// Whether running servers were asked. If not, nothing is known about reachability.
    pub live: bool,
    /// Root causes, gravest first.
    pub findings: Vec<Finding>,
    /// Every connection.
    pub links: Vec<Link>,
    /// Every node.
    pub nodes: Vec<NodeSummary>,
    /// etcd's own list of members, if running servers were asked.
    pub members: Vec<Member>,
    /// What the files did not say, and was taken for granted.
    pub assumptions: Vec<String>,
    /// What was seen and left out.
    #[serde(default)]
    pub not_judged: Vec<NotJudged>,
    /// The certificate in use that ends next.
    pub next_expiry: Option<Expiry>,
    /// Only in an [`audit`](crate::audit): every certificate that a server would admit as a client.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credentials: Option<Vec<ClientCredential>>,
}

impl Report {
    /// Reads what `kubepki check --format json` wrote, in this release or an earlier one.
    ///
    /// # Errors
    /// If it is no such report, or names a rule or a kind of link that only a later release has.
    pub fn from_json(json: &[u8]) -> Result<Report> {
        let report: Report = json::printed(json, "report")?;
        let mut indices = report.findings.iter().flat_map(|finding| &finding.links);
        if indices.any(|index| *index >= report.links.len()) {
            return Err(Error::input("a finding of the report points at no link"));
        }
        Ok(report)
    }

    /// How many findings have this severity.
    pub fn count_findings(&self, severity: Severity) -> usize {
        self.findings
            .iter()
            .filter(|finding| finding.severity == severity)
            .count()
    }

    /// Without their links, which mean nothing outside the report.
    pub(crate) fn into_errors(mut self) -> Vec<Finding> {
        self.findings
            .retain(|finding| finding.severity == Severity::Error);
        for finding in &mut self.findings {
            finding.links.clear();
        }
        self.findings
    }

    /// How many links have this verdict.
    pub fn count_links(&self, verdict: Verdict) -> usize {
        self.links
            .iter()
            .filter(|link| link.verdict == verdict)
            .count()
    }
}

/// One root cause, placed on the node and file to change, however many links it breaks.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Finding {
    /// The kind of fault.
    pub rule: Rule,
    /// How much it matters.
    pub severity: Severity,
    /// A word that refines the rule, such as `cut` for `file-malformed`. New ones may appear.
    pub detail: String,
    /// The node.
    pub node: String,
    /// The file, as that node sees it. For a certificate inside a kubeconfig, the kubeconfig.
    pub path: Option<String>,
    /// The object and key, if the fault lies in one. `node` is then the source's name, and `path` is `KIND/NAMESPACE/NAME/KEY`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    /// The running component that it is about, if it was observed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub component: Option<String>,
    /// The setting that named the file, or that is itself at fault.
    pub named_by: Option<Setting>,
    /// One sentence for people. Its wording may change.
    pub message: String,
    /// What was expected and what was found.
    pub evidence: Vec<Fact>,
    /// Indices into [`Report::links`] of the links that it affects.
    pub links: Vec<usize>,
    /// What the client of the first such link logs.
    pub client_logs: Option<String>,
    /// What its server logs.
    pub server_logs: Option<String>,
    /// Whether [`repair`](crate::repair) has a remedy.
    pub repairable: bool,
    /// What that remedy does, or else what a person must do.
    pub fix: String,
}

impl Finding {
    /// An error that concerns no file.
    pub(crate) fn new(code: impl Into<Code>, node: &str, message: String) -> Finding {
        let code = code.into();
        Finding {
            rule: code.rule(),
            severity: Severity::Error,
            detail: code.detail().into(),
            node: node.into(),
            path: None,
            object: None,
            component: None,
            named_by: None,
            message,
            evidence: Vec::new(),
            links: Vec::new(),
            client_logs: None,
            server_logs: None,
            repairable: false,
            fix: code.rule().remedy().into(),
        }
    }

    pub(crate) fn warning(code: impl Into<Code>, node: &str, message: String) -> Finding {
        Finding {
            severity: Severity::Warning,
            ..Finding::new(code, node, message)
        }
    }

    pub(crate) fn is(&self, code: impl Into<Code>) -> bool {
        let code = code.into();
        self.rule == code.rule() && self.detail == code.detail()
    }
}

/// The place where a setting is written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Setting {
    /// The file. There is none for an installer's convention or a running process.
    pub path: Option<String>,
    /// The line in it.
    pub line: Option<u32>,
    /// The flag, variable or key.
    pub name: String,
}

/// One line of evidence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Fact {
    /// What it is, such as "issued by".
    pub label: String,
    /// Its value.
    pub value: String,
}

impl Fact {
    pub(crate) fn new(label: &str, value: impl Into<String>) -> Fact {
        Fact {
            label: label.into(),
            value: value.into(),
        }
    }
}

/// Whether a connection works. There will never be a fourth answer, and the three are ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// TLS succeeds and the client is who it should be, given that both ends run.
    Ok,
    /// The material at hand cannot tell.
    Unknown,
    /// It does not work.
    Fails,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Verdict::Ok => "ok",
            Verdict::Unknown => "unknown",
            Verdict::Fails => "fails",
        })
    }
}

/// One connection: who dials whom.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Link {
    /// Its kind.
    pub kind: LinkKind,
    /// The end that dials.
    pub client: Arc<End>,
    /// The end that answers.
    pub server: Arc<End>,
    /// The URL dialled, if known.
    pub url: Option<Arc<str>>,
    /// The verdict: from the files, unless the link was observed.
    pub verdict: Verdict,
    /// For an unknown verdict, what would settle it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<String>,
    /// For a link that does not fail, the end of the first certificate that it depends on.
    pub works_until: Option<Time>,
    /// What the files predicted, where the link was also observed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predicted: Option<Verdict>,
    /// What happened when it was tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed: Option<Verdict>,
}

/// One end of a [`Link`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct End {
    /// The node; for one that was not given, the best name known.
    pub node: String,
    /// The component, or the file name of a kubeconfig.
    pub name: String,
    /// The file of the certificate or key that it presents.
    pub presents: Option<String>,
    /// The file that it trusts.
    pub trusts: Option<String>,
    /// The object that stands for it, if any does. `node` is then the source's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
}

/// A unit, file, host, folder or context that was seen and left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct NotJudged {
    /// Where it is: `NODE:PATH`, a node, or a source.
    pub place: String,
    /// Why it was left out. Its wording may change.
    pub reason: String,
}

/// What a node runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct NodeSummary {
    /// Its name.
    pub name: String,
    /// The installer that set it up, if one was recognised.
    pub installer: Option<String>,
    /// Its components. None means that it is not installed yet, or could not be read.
    pub components: Vec<String>,
    /// Whether it could be read.
    pub reachable: bool,
}

/// The end of a certificate.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Expiry {
    /// The node.
    pub node: String,
    /// The file.
    pub path: String,
    /// The object and key, if it lies in one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    /// Which of the file's certificates it is. Empty if it has no common name, or the first release wrote the report.
    #[serde(default)]
    pub common_name: String,
    /// The last instant at which it is valid.
    pub not_after: Time,
}

/// An etcd member, as the running cluster knows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Member {
    /// Its name; empty if it was added and has never started.
    pub name: String,
    /// Its identifier, in hexadecimal.
    pub id: String,
    /// Its cluster's identifier, in hexadecimal.
    pub cluster_id: String,
    /// The URLs that the other members really dial.
    pub peer_urls: Vec<String>,
    /// The URLs that it advertises to clients.
    pub client_urls: Vec<String>,
    /// Its version, if it answered.
    pub version: Option<String>,
    /// Whether it leads the cluster.
    pub is_leader: bool,
}

/// A certificate with which someone can sign in.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ClientCredential {
    /// The node.
    pub node: String,
    /// The file.
    pub path: String,
    /// The object and key, if it lies in one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    /// Its common name.
    pub user: String,
    /// Its organizations, which Kubernetes takes for groups.
    pub groups: Vec<String>,
    /// Who admits it. Through the front proxy, its holder can act as any user.
    pub opens: Vec<Realm>,
    /// The last instant at which it is valid.
    pub not_after: Time,
    /// What the node uses it for, if anything.
    pub role: Option<Role>,
    /// Whether its key was found on the same node.
    pub has_key: bool,
}
