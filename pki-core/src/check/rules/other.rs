//! Failures in a log or a live cluster that fall under no other rule.

use strum::IntoStaticStr;

use super::definition::RuleDefinition;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[cfg_attr(
    not(feature = "live"),
    allow(dead_code, reason = "a live check raises some")
)]
pub(crate) enum NotPki {
    /// An etcd member belongs to another cluster than its peers.
    ClusterId,
}

impl RuleDefinition for NotPki {
    const ID: &str = "not-pki";
    const MEANING: &str =
        "Something failed that has nothing to do with TLS, credentials or a connection.";
    const LOGS: &str = "the quoted line";
    const FIX: &str = "Leave the certificates alone, and follow the quoted line.";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[cfg_attr(
    not(feature = "live"),
    allow(dead_code, reason = "a live check raises some")
)]
pub(crate) enum Unrecognised {
    /// A connection fails, though the files say that it works.
    Disagreement,
}

impl RuleDefinition for Unrecognised {
    const ID: &str = "unrecognised";
    const MEANING: &str =
        "A failure about TLS, credentials or a connection that matches nothing that kubepki knows.";
    const LOGS: &str = "the quoted line";
    const FIX: &str = "`kubepki check` the nodes at both ends.";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum TokenRejected {
    /// A legacy token went unused for so long that the API server refuses it.
    Invalidated,
}

impl RuleDefinition for TokenRejected {
    const ID: &str = "token-rejected";
    const MEANING: &str = "A bearer token was refused, and not a certificate: it has expired, its account or pod is gone, or it is \
        meant for another audience.";
    const LOGS: &str =
        "API server: invalid bearer token, service account token has expired\nclient: Unauthorized";
    const FIX: &str = "Give the client a new token: restart its pod, or sign in again. A token that was copied into a file does not \
        renew itself. The API server's log gives the reason.";
}
