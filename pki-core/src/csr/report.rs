//! What an audit hands to its caller.

use serde::Serialize;

use crate::check::Finding;

/// The state of a cluster's kubelet certificate requests.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Audit {
    /// What is wrong, gravest first.
    pub findings: Vec<Finding>,
    /// Every request of a kubelet.
    pub requests: Vec<AuditedRequest>,
    /// The command that approves the pending requests that are safe, if there are any.
    pub approve: Option<String>,
}

/// One request.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct AuditedRequest {
    /// The object's name.
    pub name: String,
    /// The node whose identity it asks for.
    pub node: String,
    /// The user who submitted it.
    pub requester: String,
    /// Whether it is for a serving certificate, and not for a client's.
    pub is_serving: bool,
    /// How far it has got.
    pub state: RequestState,
    /// Why it must not be approved as it is. None means that it is safe.
    pub objections: Vec<String>,
}

/// How far a request has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RequestState {
    /// Nobody has decided.
    Pending,
    /// Approved, and not signed.
    Approved,
    /// Signed.
    Issued,
    /// Denied, or the signer failed.
    Denied,
}
