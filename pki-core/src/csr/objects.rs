//! Reads the Nodes and the certificate requests in the output of `kubectl get csr,nodes -o json`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::report::RequestState;
use crate::error::{Error, Result};
use crate::text;
use crate::x509::{Csr, Host, Item, Material, pem};

#[derive(Default)]
pub(super) struct CsrObjects {
    pub nodes: BTreeMap<String, NodeObject>,
    /// Those whose request can be parsed.
    pub requests: Vec<RequestObject>,
}

#[derive(Default)]
pub(super) struct NodeObject {
    pub addresses: Vec<Host>,
    pub is_ready: bool,
}

/// A `CertificateSigningRequest`. Text that it lacks is empty.
pub(super) struct RequestObject {
    pub name: String,
    /// In RFC 3339, which sorts by time.
    pub created: String,
    pub csr: Csr,
    pub requester: String,
    /// `v1beta1` need not have one.
    pub signer: String,
    pub usages: Vec<String>,
    pub state: RequestState,
    /// The message of its last condition.
    pub last_message: String,
}

impl CsrObjects {
    /// Takes objects and lists of them, one document after another.
    pub fn parse(json: &[u8]) -> Result<CsrObjects> {
        let mut objects = CsrObjects::default();
        for document in documents(json)? {
            let kind = string(&document["kind"]);
            // The API leaves the kind out of the items of a `NodeList`, and kubectl's `List` does not.
            let implied_kind = kind.strip_suffix("List").unwrap_or("");
            for item in array(&document["items"]) {
                objects.add(item["kind"].as_str().unwrap_or(implied_kind), item);
            }
            objects.add(kind, &document);
        }
        Ok(objects)
    }

    fn add(&mut self, kind: &str, object: &Value) {
        match kind {
            "Node" => self.add_node(object),
            "CertificateSigningRequest" => self.requests.extend(parse_request(object)),
            _ => {}
        }
    }

    fn add_node(&mut self, object: &Value) {
        let status = &object["status"];
        let name = string(&object["metadata"]["name"]);
        let node = self.nodes.entry(name.into()).or_default();
        let addresses = array(&status["addresses"]).iter();
        node.addresses = addresses
            .map(|entry| Host::parse(string(&entry["address"])))
            .collect();
        node.is_ready |= array(&status["conditions"])
            .iter()
            .any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
    }
}

fn documents(json: &[u8]) -> Result<Vec<Value>> {
    let text = text::decode(json);
    let parsed: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(&text)
        .into_iter()
        .collect();
    let documents = parsed.map_err(|why| {
        Error::input(format!(
            "is not the JSON of `kubectl get csr,nodes -o json`: {why}"
        ))
    })?;
    let is_object = |document: &Value| document["kind"].is_string();
    if documents.is_empty() || !documents.iter().all(is_object) {
        return Err(Error::input(
            "holds no Kubernetes objects; save the output of `kubectl get csr,nodes -o json`",
        ));
    }
    Ok(documents)
}

fn parse_request(object: &Value) -> Option<RequestObject> {
    let spec = &object["spec"];
    let pem = pem::from_base64(string(&spec["request"]).as_bytes())?;
    let (Item::Request(csr), _) = Material::parse(&pem).items.into_iter().next()? else {
        return None;
    };
    let last_message = match array(&object["status"]["conditions"]).last() {
        Some(condition) => string(&condition["message"]),
        None => "",
    };
    Some(RequestObject {
        name: string(&object["metadata"]["name"]).into(),
        created: string(&object["metadata"]["creationTimestamp"]).into(),
        csr: *csr,
        requester: string(&spec["username"]).into(),
        signer: string(&spec["signerName"]).into(),
        usages: array(&spec["usages"])
            .iter()
            .map(|usage| string(usage).into())
            .collect(),
        state: request_state(&object["status"]),
        last_message: last_message.into(),
    })
}

fn request_state(status: &Value) -> RequestState {
    let conditions = array(&status["conditions"]);
    let has = |kind: &str| conditions.iter().any(|condition| condition["type"] == kind);
    if has("Denied") || has("Failed") {
        RequestState::Denied
    } else if status["certificate"].is_string() {
        RequestState::Issued
    } else if has("Approved") {
        RequestState::Approved
    } else {
        RequestState::Pending
    }
}

fn array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nodes_are_found_alone_and_in_both_kinds_of_list() {
        let json = br#"
            {"kind": "Node", "metadata": {"name": "a"}}
            {"kind": "NodeList", "items": [{"metadata": {"name": "b"}}]}
            {"kind": "List", "items": [{"kind": "Node", "metadata": {"name": "c"}}, {"metadata": {"name": "d"}}]}"#;
        let objects = CsrObjects::parse(json).unwrap();
        assert_eq!(objects.nodes.keys().collect::<Vec<_>>(), ["a", "b", "c"]);
    }

    #[test]
    fn a_failure_outweighs_an_approval() {
        let status = json!({"conditions": [{"type": "Approved"}]});
        assert_eq!(request_state(&status), RequestState::Approved);
        let status = json!({"conditions": [{"type": "Approved"}, {"type": "Failed"}]});
        assert_eq!(request_state(&status), RequestState::Denied);
    }
}
