//! Nodes that do not get to join. Files do not show these: `csr` and `explain` raise them.

use strum::IntoStaticStr;

use super::definition::RuleDefinition;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum CsrPending {
    Denied,
    /// It is approved, and nothing has signed it.
    NotIssued,
    /// It is for a kubelet's own port.
    Serving,
    /// It is not exactly what a kubelet would ask for.
    Malformed,
    NotApproved,
}

impl RuleDefinition for CsrPending {
    const ID: &str = "csr-pending";
    const MEANING: &str =
        "A kubelet has asked for a certificate, and the request is not approved or not signed.";
    const LOGS: &str = "kubelet: no serving certificate available for the kubelet\nclient: remote error: tls: internal error";
    const FIX: &str = "`kubepki csr` says why, and which requests are safe to approve.";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum CsrMissing {
    OtherName,
    NotReady,
    NoRequest,
}

impl RuleDefinition for CsrMissing {
    const ID: &str = "csr-missing";
    const MEANING: &str = "A node that should join has never asked for a certificate, or has asked under another name.";
    const LOGS: &str = "openshift-ansible: Could not find csr for nodes";
    const FIX: &str = "On that node: is the kubelet running, does it reach the API server, is its bootstrap kubeconfig from this \
        cluster, and is its host name the expected one?";
}

/// Only logs and live trials show it, so it has no details of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum BootstrapToken {}

impl RuleDefinition for BootstrapToken {
    const ID: &str = "bootstrap-token";
    const MEANING: &str = "A join token has expired, was deleted, or belongs to another cluster.";
    const LOGS: &str =
        "kubeadm: could not find a JWS signature in the cluster-info ConfigMap for token ID";
    const FIX: &str = "Make a new one: `kubeadm token create --print-join-command`.";
}
