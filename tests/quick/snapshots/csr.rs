//! One fixture for each detail of the rules about kubelets' certificate requests.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::fixtures::request;
use super::terminal::Terminal;

/// The pending request of w1 for a client certificate.
fn client_request() -> Value {
    json!({
        "kind": "CertificateSigningRequest",
        "metadata": {"name": "csr-1"},
        "spec": {
            "request": STANDARD.encode(request("w1", "system:nodes", &[])),
            "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
            "usages": ["digital signature", "client auth"],
            "username": "system:node:w1",
        },
    })
}

fn serving_request(names: &[&str]) -> Value {
    let mut object = client_request();
    object["spec"]["request"] = STANDARD.encode(request("w1", "system:nodes", names)).into();
    object["spec"]["signerName"] = "kubernetes.io/kubelet-serving".into();
    object["spec"]["usages"][1] = "server auth".into();
    object
}

fn with_objects(objects: &[Value]) -> Terminal {
    let terminal = Terminal::empty();
    terminal.folder.write(
        "saved.json",
        json!({"kind": "List", "items": objects}).to_string(),
    );
    terminal
}

fn audit(object: Value) -> Terminal {
    with_objects(&[object]).report("kubepki csr saved.json")
}

#[test]
fn issued() {
    let mut object = client_request();
    object["status"] = json!({"conditions": [{"type": "Approved"}], "certificate": "…"});
    assert_transcript!(audit(object));
}

#[test]
fn pending_not_approved() {
    assert_transcript!(audit(client_request()));
}

#[test]
fn pending_not_approved_from_a_bootstrap_token() {
    let mut object = client_request();
    object["spec"]["username"] = "system:bootstrap:abcdef".into();
    assert_transcript!(audit(object));
}

#[test]
fn pending_not_issued() {
    let mut object = client_request();
    object["status"] = json!({"conditions": [{"type": "Approved"}]});
    assert_transcript!(audit(object));
}

#[test]
fn pending_denied() {
    let mut object = client_request();
    object["status"] = json!({"conditions": [{"type": "Denied", "message": "not one of ours"}]});
    assert_transcript!(audit(object));
}

#[test]
fn pending_malformed() {
    let mut object = client_request();
    object["spec"]["request"] = STANDARD
        .encode(request("w1", "system:masters", &["w1"]))
        .into();
    assert_transcript!(audit(object));
}

#[test]
fn pending_serving() {
    assert_transcript!(audit(serving_request(&["w1"])));
}

#[test]
fn pending_serving_for_a_foreign_name() {
    assert_transcript!(audit(serving_request(&["w1", "k8s.test"])));
}

#[test]
fn missing_no_request() {
    assert_transcript!(with_objects(&[]).report("kubepki csr saved.json --expect w1,w2"));
}

#[test]
fn missing_not_ready() {
    assert_transcript!(audit(json!({"kind": "Node", "metadata": {"name": "w1"}})));
}

#[test]
fn missing_other_name() {
    assert_transcript!(
        with_objects(&[client_request()]).report("kubepki csr saved.json --expect w1.test")
    );
}

#[test]
fn as_json() {
    assert_transcript!(
        with_objects(&[client_request()]).run("kubepki csr saved.json --format json")
    );
}
