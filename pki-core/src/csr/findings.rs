//! The findings of an audit: requests that are stuck, and nodes that have made none.

use std::collections::{BTreeMap, BTreeSet};

use super::objects::NodeObject;
use super::report::RequestState;
use super::request::{KubeletRequest, NODE_PREFIX, RequestKind, RequestObjection};
use crate::check::rules::joining::{CsrMissing, CsrPending};
use crate::check::{Fact, Finding};

/// `requests` are sorted by node, then by age with the oldest first.
pub(super) fn stuck_requests(requests: &[KubeletRequest]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for of_one_node in requests.chunk_by(|a, b| a.node == b.node) {
        for kind in [RequestKind::Client, RequestKind::Serving] {
            // A kubelet that restarts asks again, so only its latest request matters.
            if let Some(latest) = of_one_node.iter().rfind(|request| request.kind == kind) {
                findings.extend(stuck_request(latest));
            }
        }
    }
    findings
}

/// `None` if it has been issued.
fn stuck_request(request: &KubeletRequest) -> Option<Finding> {
    let KubeletRequest { object, node, .. } = request;
    let finding = |detail: CsrPending, state: &str, why: &str| {
        let kind = match request.kind {
            RequestKind::Client => "client",
            RequestKind::Serving => "serving",
        };
        let message = format!("the {kind} request {} of {node} {state}", object.name);
        let mut finding = Finding::new(detail, node, message);
        finding.evidence = vec![Fact::new("why", why)];
        for objection in &request.objections {
            finding
                .evidence
                .push(Fact::new("not safe", objection.to_string()));
        }
        finding.fix = fix(request).into();
        Some(finding)
    };
    match object.state {
        RequestState::Issued => None,
        RequestState::Denied => finding(CsrPending::Denied, "was denied", &object.last_message),
        RequestState::Approved => finding(
            CsrPending::NotIssued,
            "is approved and not signed",
            "the controller manager is down, or lacks a single valid CA in --cluster-signing-cert-file",
        ),
        RequestState::Pending if request.kind == RequestKind::Serving => finding(
            CsrPending::Serving,
            "is pending",
            "Kubernetes never approves serving requests by itself",
        ),
        RequestState::Pending if request.objections.iter().any(RequestObjection::is_of_form) => {
            finding(
                CsrPending::Malformed,
                "is pending",
                "the approver passes over a request that is not exactly a kubelet's",
            )
        }
        RequestState::Pending if object.requester.starts_with(NODE_PREFIX) => finding(
            CsrPending::NotApproved,
            "is pending",
            "the controller manager is down, or system:nodes may not create certificatesigningrequests/selfnodeclient",
        ),
        RequestState::Pending => finding(
            CsrPending::NotApproved,
            "is pending",
            "the controller manager is down, or the requester may not create certificatesigningrequests/nodeclient",
        ),
    }
}

fn fix(request: &KubeletRequest) -> &'static str {
    if request.is_safe_to_approve() {
        "approve it, with the command below"
    } else if request.object.state == RequestState::Pending {
        "settle each objection first; deny the request if you cannot"
    } else {
        "mend the cause; the kubelet asks again by itself"
    }
}

/// Those of the `expected` nodes, or else of all Nodes, that are not Ready and have no request.
pub(super) fn missing_requests(
    requests: &[KubeletRequest],
    nodes: &BTreeMap<String, NodeObject>,
    expected: &[&str],
) -> Vec<Finding> {
    let requesters: BTreeSet<&str> = requests
        .iter()
        .map(|request| request.node.as_str())
        .collect();
    let registered: Vec<&str> = nodes.keys().map(String::as_str).collect();
    let wanted = if expected.is_empty() {
        &registered
    } else {
        expected
    };
    let mut findings = Vec::new();
    for &name in wanted {
        let is_ready = nodes.get(name).is_some_and(|node| node.is_ready);
        if is_ready || requesters.contains(name) {
            continue;
        }
        let mut known = requesters.iter().chain(&registered);
        if let Some(other) = known.find(|other| is_other_form_of(other, name)) {
            findings.push(known_by_other_name(name, other));
        } else if nodes.contains_key(name) {
            findings.push(not_ready(name));
        } else {
            let message = format!("{name} has never asked for a certificate");
            findings.push(Finding::new(CsrMissing::NoRequest, name, message));
        }
    }
    findings
}

/// Whether two different names have the same first label.
fn is_other_form_of(one: &str, other: &str) -> bool {
    fn first_label(name: &str) -> &str {
        name.split('.').next().unwrap_or(name)
    }
    one != other && first_label(one).eq_ignore_ascii_case(first_label(other))
}

fn known_by_other_name(node: &str, other: &str) -> Finding {
    let message =
        format!("{node} has no request, but {other} is known: a short name against a full one");
    let fix =
        "make the host name and the inventory agree, or set the kubelet's --hostname-override";
    Finding {
        fix: fix.into(),
        ..Finding::new(CsrMissing::OtherName, node, message)
    }
}

/// Only a warning: Kubernetes deletes answered requests after an hour, so the node may have made one.
fn not_ready(node: &str) -> Finding {
    let message = format!("{node} is not Ready and has no recent request");
    Finding::warning(CsrMissing::NotReady, node, message)
}
