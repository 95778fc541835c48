//! `make-objects json|yaml|etcd NAMESPACES [FAULT]` prints the objects of a large cluster.
//!
//! Each namespace has 150 pods in 5 Deployments, 10 TLS Secrets and 10 others, and an Ingress. One in 20 has a webhook.
//! With a fault, each has only a webhook, which has that fault. The fault `ingress` is of one namespace: it has that
//! many Ingresses, and the certificate of each has expired.
//! `etcd` prints a transaction on each line, for etcd's gateway, that stores objects where an API server looks for them.

use std::error::Error;
use std::io::{BufWriter, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pki_core::unstable::{Sample, SampleObjects};
use pki_core::{KeyAlgorithm, PrivateKey, Time, Usage};
use serde_json::{Value, json};

/// etcd's default limit.
const PUTS_PER_TRANSACTION: usize = 128;

fn pod_spec(app: &str, secret: &str) -> Value {
    let variables: Vec<_> = (0..8)
        .map(|n| json!({"name": format!("SETTING_{n}"), "value": format!("{app}-{n}")}))
        .collect();
    json!({
        "containers": [{
            "name": app,
            "image": format!("registry.example/{app}:1.2.3"),
            "args": ["--listen=:8080", "--log-format=json"],
            "env": variables,
            "ports": [{"containerPort": 8080, "name": "http", "protocol": "TCP"}],
            "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10},
            "resources": {"limits": {"memory": "256Mi"}, "requests": {"cpu": "100m", "memory": "128Mi"}},
            "volumeMounts": [{"name": "tls", "mountPath": "/tls", "readOnly": true}],
        }],
        "volumes": [{"name": "tls", "secret": {"secretName": secret, "defaultMode": 420}}],
    })
}

fn add_deployment(objects: &mut SampleObjects, namespace: &str, number: usize) {
    let app = format!("app-{number}");
    let spec = pod_spec(&app, &format!("tls-{number}"));
    let template = json!({"metadata": {"labels": {"app": app}}, "spec": spec});
    let fields = json!({"spec": {"replicas": 30, "selector": {"matchLabels": {"app": app}}, "template": template}});
    objects.add("apps/v1", "Deployment", namespace, &app, fields);
    let conditions = ["Initialized", "Ready", "ContainersReady", "PodScheduled"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}));
    for replica in 0..30 {
        let status = json!({"phase": "Running", "podIP": format!("10.1.{number}.{replica}"), "conditions": conditions});
        objects.add(
            "v1",
            "Pod",
            namespace,
            &format!("{app}-5d8f-{replica}"),
            json!({"spec": spec, "status": status}),
        );
        let last = objects.items.len() - 1;
        let metadata = &mut objects.items[last]["metadata"];
        metadata["labels"] = json!({"app": app, "pod-template-hash": "5d8f"});
        metadata["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-5d8f"), "uid": "1", "controller": true}]);
    }
}

fn broken_webhook(number: usize, fault: &str) -> Result<Vec<Value>, Box<dyn Error>> {
    let namespace = &format!("team-{number}");
    let mut keys = Sample::empty(Time::now(), KeyAlgorithm::EcdsaP256);
    let (ca, _) = keys.new_authority("team-ca")?;
    let host = format!("webhook.{namespace}.svc");
    let leaf_for =
        |keys: &Sample, host: &str| keys.leaf(&ca, ("app", &[]), &[Usage::Server], &[host]);
    let mut trusted = ca.certificate().clone();
    let mut pair = leaf_for(&keys, &host)?;
    match fault {
        "old-bundle" => trusted = keys.new_authority("team-ca")?.0.certificate().clone(),
        "wrong-key" => pair.1 = PrivateKey::generate(keys.algorithm)?,
        "wrong-name" => pair = leaf_for(&keys, "webhook.example")?,
        "expired" => {
            keys.now = keys.now.plus_days(-400);
            pair = leaf_for(&keys, &host)?;
        }
        _ => return Err(format!("no fault is called {fault}").into()),
    }
    let mut objects = SampleObjects::default();
    objects.add_tls_secret(namespace, "webhook-tls", ca.certificate(), &pair);
    objects.add_server(namespace);
    objects.add_webhook(namespace, &trusted);
    Ok(objects.items)
}

fn expired_ingress(number: usize) -> Result<Vec<Value>, pki_core::Error> {
    let mut keys = Sample::empty(Time::now().plus_days(-400), KeyAlgorithm::EcdsaP256);
    let (ca, _) = keys.new_authority("site-ca")?;
    let name = format!("site-{number}");
    let host = format!("{name}.example");
    let pair = keys.leaf(&ca, (&name, &[]), &[Usage::Server], &[&host])?;
    let mut objects = SampleObjects::default();
    objects.add_tls_secret("sites", &name, ca.certificate(), &pair);
    let fields = json!({"spec": {"tls": [{"secretName": name, "hosts": [host]}]}});
    objects.add("networking.k8s.io/v1", "Ingress", "sites", &name, fields);
    Ok(objects.items)
}

fn objects_of(number: usize) -> Result<Vec<Value>, pki_core::Error> {
    let namespace = &format!("team-{number}");
    let mut keys = Sample::empty(Time::now(), KeyAlgorithm::EcdsaP256);
    let (ca, _) = keys.new_authority("team-ca")?;
    let mut objects = SampleObjects::default();
    let host = format!("webhook.{namespace}.svc");
    for n in 0..10 {
        let pair = keys.leaf(&ca, ("app", &[]), &[Usage::Server], &[&host])?;
        let name = if n == 9 {
            "webhook-tls".into()
        } else {
            format!("tls-{n}")
        };
        objects.add_tls_secret(namespace, &name, ca.certificate(), &pair);
        let fields = json!({"type": "Opaque", "data": {"value": STANDARD.encode([n; 900])}});
        objects.add("v1", "Secret", namespace, &format!("other-{n}"), fields);
    }
    for n in 0..5 {
        add_deployment(&mut objects, namespace, n);
    }
    let fields = json!({"spec": {"tls": [{"secretName": "tls-0", "hosts": [host]}]}});
    objects.add("networking.k8s.io/v1", "Ingress", namespace, "web", fields);
    if number.is_multiple_of(20) {
        objects.add_server(namespace);
        objects.add_webhook(namespace, ca.certificate());
    }
    Ok(objects.items)
}

fn put(object: &Value) -> Value {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let resource = match text("/kind").unwrap_or("") {
        "Service" => "services/specs".into(),
        "Ingress" => "ingress".into(),
        kind => format!("{}s", kind.to_lowercase()),
    };
    let parts = [
        Some("/registry"),
        Some(&resource),
        text("/metadata/namespace"),
        text("/metadata/name"),
    ];
    let key = parts.into_iter().flatten().collect::<Vec<_>>().join("/");
    json!({"requestPut": {"key": STANDARD.encode(key), "value": STANDARD.encode(object.to_string())}})
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, form, namespaces, fault @ ..] = &arguments[..] else {
        return Err("usage: make-objects json|yaml|etcd NAMESPACES [FAULT]".into());
    };
    let mut out = BufWriter::new(std::io::stdout().lock());
    let (mut lead, end) = match form.as_str() {
        "json" => (
            r#"{"apiVersion": "v1", "items": ["#,
            r#"], "kind": "List"}"#,
        ),
        "yaml" => ("apiVersion: v1\nitems:\n", "kind: List\n"),
        _ => ("", ""),
    };
    for number in 0..namespaces.parse()? {
        let objects = match fault.first().map(String::as_str) {
            Some("ingress") => expired_ingress(number)?,
            Some(fault) => broken_webhook(number, fault)?,
            None => objects_of(number)?,
        };
        match form.as_str() {
            "json" => {
                for object in objects {
                    write!(out, "{}{object:#}", std::mem::replace(&mut lead, ",\n"))?;
                }
            }
            "yaml" => write!(
                out,
                "{}{}",
                std::mem::take(&mut lead),
                serde_saphyr::to_string(&objects)?
            )?,
            _ => {
                for some in objects.chunks(PUTS_PER_TRANSACTION) {
                    writeln!(
                        out,
                        "{}",
                        json!({"success": some.iter().map(put).collect::<Vec<_>>()})
                    )?;
                }
            }
        }
    }
    write!(out, "{end}")?;
    Ok(out.flush()?)
}
