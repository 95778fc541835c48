//! Audits the certificate requests of kubelets.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::text::{self, shell_word, some_of};
use crate::x509::{Csr, Host, Item, Material, pem};
use crate::{Fact, Finding, Rule, Severity};

const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const SERVING_SIGNER: &str = "kubernetes.io/kubelet-serving";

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

type Nodes = BTreeMap<String, Vec<Host>>;

/// Audits the output of `kubectl get csr,nodes -o json`, in `certificates.k8s.io/v1` or `v1beta1`. `expected` are the
/// nodes that should join; without any, those in the Node list that are not Ready.
///
/// ```
/// let audit = pki_core::audit_requests(br#"{"kind": "List", "items": []}"#, &["worker1"])?;
/// assert_eq!(audit.findings[0].rule, pki_core::Rule::CsrMissing);
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If the input is not such JSON.
pub fn audit_requests(json: &[u8], expected: &[&str]) -> Result<Audit> {
    let text = text::decode(json);
    let documents = serde_json::Deserializer::from_str(&text).into_iter::<Value>().collect::<Result<Vec<_>, _>>();
    let documents =
        documents.map_err(|why| Error::input(format!("is not the JSON of `kubectl get csr,nodes -o json`: {why}")))?;
    if documents.is_empty() || documents.iter().any(|document| !document["kind"].is_string()) {
        return Err(Error::input("holds no Kubernetes objects; save the output of `kubectl get csr,nodes -o json`"));
    }
    let of_kind = |kind: &str| {
        let objects = documents
            .iter()
            .flat_map(|document| array(&document["items"]).iter().chain([document]).map(move |item| (document, item)));
        objects
            .filter(|(list, item)| {
                item["kind"] == kind || item["kind"].is_null() && list["kind"] == format!("{kind}List")
            })
            .map(|(_, item)| item)
            .collect::<Vec<_>>()
    };
    let listed = of_kind("Node");
    let addresses = |node: &Value| {
        array(&node["status"]["addresses"]).iter().map(|entry| Host::parse(string(&entry["address"]))).collect()
    };
    let nodes: Nodes = listed.iter().map(|node| (string(&node["metadata"]["name"]).into(), addresses(node))).collect();
    let is_ready = |node: &Value| {
        array(&node["status"]["conditions"]).iter().any(|own| own["type"] == "Ready" && own["status"] == "True")
    };
    let ready: BTreeSet<_> =
        listed.iter().filter(|node| is_ready(node)).map(|node| string(&node["metadata"]["name"])).collect();
    let mut requests: Vec<_> = of_kind("CertificateSigningRequest")
        .into_iter()
        .filter_map(|object| Some((judge(object, &nodes, expected)?, object)))
        .collect();
    requests.sort_by_key(|(request, object)| (request.node.clone(), string(&object["metadata"]["creationTimestamp"])));

    let mut findings: Vec<_> = requests.chunk_by(|a, b| a.0.node == b.0.node).flat_map(of_node).collect();
    let wanted: Vec<&str> =
        if expected.is_empty() { nodes.keys().map(String::as_str).collect() } else { expected.into() };
    for node in wanted.into_iter().filter(|node| {
        !ready.contains(node) && requests.binary_search_by_key(node, |(request, _)| &request.node).is_err()
    }) {
        let known = requests.iter().map(|(request, _)| &request.node).chain(nodes.keys());
        findings.push(missing(
            node,
            known.into_iter().find(|other| *other != node && is_namesake(other, node)),
            nodes.contains_key(node),
        ));
    }
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    let requests: Vec<_> = requests.into_iter().map(|(request, _)| request).collect();
    let safe = requests.iter().filter(|request| {
        request.state == RequestState::Pending && request.objections.is_empty() && !request.name.starts_with('-')
    });
    let safe = text::join(safe.map(|request| shell_word(&request.name)), " ");
    Ok(Audit { findings, approve: (!safe.is_empty()).then(|| format!("kubectl certificate approve {safe}")), requests })
}

fn array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

fn is_namesake(one: &str, other: &str) -> bool {
    one.split('.').next().zip(other.split('.').next()).is_some_and(|(one, other)| one.eq_ignore_ascii_case(other))
}

/// `None` for a request that is not a kubelet's.
fn judge(object: &Value, nodes: &Nodes, expected: &[&str]) -> Option<AuditedRequest> {
    let spec = &object["spec"];
    let material = Material::parse(&pem::from_base64(string(&spec["request"]).as_bytes())?);
    let (Item::Request(csr), _) = material.items.first()? else { return None };
    let (signer, name) = (string(&spec["signerName"]), csr.subject.common_name());
    if !name.starts_with("system:node:") && signer != CLIENT_SIGNER && signer != SERVING_SIGNER {
        return None;
    }
    let has = |condition: &str| array(&object["status"]["conditions"]).iter().any(|own| own["type"] == condition);
    let state = match () {
        () if has("Denied") || has("Failed") => RequestState::Denied,
        () if object["status"]["certificate"].is_string() => RequestState::Issued,
        () if has("Approved") => RequestState::Approved,
        () => RequestState::Pending,
    };
    let is_serving = signer == SERVING_SIGNER
        || signer != CLIENT_SIGNER && array(&spec["usages"]).iter().any(|usage| usage == "server auth");
    let node = name.trim_start_matches("system:node:").to_string();
    let objections = objections(spec, csr, &node, is_serving, nodes, expected);
    Some(AuditedRequest {
        name: string(&object["metadata"]["name"]).into(),
        node,
        requester: string(&spec["username"]).into(),
        is_serving,
        state,
        objections,
    })
}

fn objections(spec: &Value, csr: &Csr, node: &str, is_serving: bool, nodes: &Nodes, expected: &[&str]) -> Vec<String> {
    let (requester, signer) = (string(&spec["username"]), string(&spec["signerName"]));
    let (own_usage, own_signer) =
        if is_serving { ("server auth", SERVING_SIGNER) } else { ("client auth", CLIENT_SIGNER) };
    let usages: Vec<_> = array(&spec["usages"]).iter().map(string).collect();
    let is_by_itself = requester == csr.subject.common_name();
    let is_bootstrap = requester.starts_with("system:bootstrap:") || requester.ends_with(":node-bootstrapper");
    let is_own = |host: &&Host| {
        **host == Host::parse(node)
            || **host == Host::parse("")
            || nodes.get(node).is_some_and(|own| own.contains(host))
    };
    let foreign: Vec<_> = csr.hosts.iter().filter(|host| !is_own(host)).collect();
    let checks = [
        (!csr.is_signed, "it is not signed by its own key".into()),
        (
            !csr.subject.common_name().starts_with("system:node:"),
            "its common name does not start with system:node:".into(),
        ),
        (!csr.subject.organizations().eq(["system:nodes"]), "its groups are not exactly system:nodes".into()),
        (!signer.is_empty() && signer != own_signer, format!("it asks the signer {signer}, not {own_signer}")),
        (
            !usages.contains(&own_usage)
                || !usages.contains(&"digital signature")
                || usages.iter().any(|usage| ![own_usage, "digital signature", "key encipherment"].contains(usage)),
            format!("its usages are {}", some_of(&usages)),
        ),
        (
            csr.has_other_names || !is_serving && !csr.hosts.is_empty(),
            "it asks for alternative names that a kubelet has no use for".into(),
        ),
        (is_serving && csr.hosts.is_empty(), "it asks for no host name or address".into()),
        (
            is_serving && !foreign.is_empty(),
            format!("it names {}, which the Node does not list among its addresses", some_of(&foreign)),
        ),
        (!is_by_itself && (is_serving || !is_bootstrap), format!("it was submitted by {requester}, not by the node")),
        (
            is_bootstrap && !expected.contains(&node),
            format!("a bootstrap token can ask for any name: confirm with --expect {}", shell_word(node)),
        ),
    ];
    checks.into_iter().filter(|(holds, _)| *holds).map(|(_, why)| why).collect()
}

/// Only a node's latest request of each kind matters: a kubelet that restarts asks again.
fn of_node(requests: &[(AuditedRequest, &Value)]) -> Vec<Finding> {
    let latest = [false, true]
        .into_iter()
        .filter_map(|is_serving| requests.iter().rev().find(|(request, _)| request.is_serving == is_serving));
    let finding = |(request, object): &(AuditedRequest, &Value)| {
        let is_malformed = request.objections.iter().any(|why| why.starts_with("its ") || why.starts_with("it asks"));
        let (detail, what, why) = match request.state {
            RequestState::Issued => return None,
            RequestState::Denied => (
                "denied",
                "was denied",
                array(&object["status"]["conditions"]).last().map_or("", |last| string(&last["message"])),
            ),
            RequestState::Approved => (
                "not-issued",
                "is approved and not signed",
                "the controller manager is down, or lacks a single valid CA in --cluster-signing-cert-file",
            ),
            _ if request.is_serving => {
                ("serving", "is pending", "Kubernetes never approves serving requests by itself")
            }
            _ if is_malformed => {
                ("malformed", "is pending", "the approver passes over a request that is not exactly a kubelet's")
            }
            _ if request.requester.starts_with("system:node:") => (
                "not-approved",
                "is pending",
                "the controller manager is down, or system:nodes may not create certificatesigningrequests/selfnodeclient",
            ),
            _ => (
                "not-approved",
                "is pending",
                "the controller manager is down, or the requester may not create certificatesigningrequests/nodeclient",
            ),
        };
        let kind = if request.is_serving { "serving" } else { "client" };
        let mut finding = Finding::plain(
            Rule::CsrPending,
            detail,
            &request.node,
            format!("the {kind} request {} of {} {what}", request.name, request.node),
        );
        finding.evidence = [Fact::new("why", why)]
            .into_iter()
            .chain(request.objections.iter().map(|why| Fact::new("not safe", why)))
            .collect();
        finding.fix = match (request.state, request.objections.is_empty()) {
            (RequestState::Pending, true) => "approve it, with the command below",
            (RequestState::Pending, false) => "settle each objection first; deny the request if you cannot",
            _ => "mend the cause; the kubelet asks again by itself",
        }
        .into();
        Some(finding)
    };
    latest.filter_map(finding).collect()
}

fn missing(node: &str, namesake: Option<&String>, is_registered: bool) -> Finding {
    match namesake {
        Some(other) => Finding {
            fix: "make the host name and the inventory agree, or set the kubelet's --hostname-override".into(),
            ..Finding::plain(
                Rule::CsrMissing,
                "other-name",
                node,
                format!("{node} has no request, but {other} is known: a short name against a full one"),
            )
        },
        // The cleaner deletes answered requests after an hour.
        None if is_registered => Finding {
            severity: Severity::Warning,
            ..Finding::plain(
                Rule::CsrMissing,
                "not-ready",
                node,
                format!("{node} is not Ready and has no recent request"),
            )
        },
        None => {
            Finding::plain(Rule::CsrMissing, "no-request", node, format!("{node} has never asked for a certificate"))
        }
    }
}
