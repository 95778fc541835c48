//! Kubernetes objects as `kubectl get` prints them, held in memory, to break and mend at will.

use serde_json::{Value, json};

use crate::config::objects::{json, values};
use crate::x509::{Certificate, PrivateKey, pem};

#[derive(Clone, Debug, Default)]
pub struct SampleObjects {
    pub items: Vec<Value>,
}

impl SampleObjects {
    /// `fields` are all but the kind and the metadata. The namespace is empty for an object of the whole cluster.
    pub fn add(
        &mut self,
        version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
        mut fields: Value,
    ) {
        fields["apiVersion"] = version.into();
        fields["kind"] = kind.into();
        fields["metadata"] = json!({"name": name, "uid": format!("sample-{}", self.items.len())});
        if !namespace.is_empty() {
            fields["metadata"]["namespace"] = namespace.into();
        }
        self.items.push(fields);
    }

    pub fn add_tls_secret(
        &mut self,
        namespace: &str,
        name: &str,
        ca: &Certificate,
        (cert, key): &(Certificate, PrivateKey),
    ) {
        let data = json!({
            "ca.crt": encoded(&ca.to_pem()),
            "tls.crt": encoded(&cert.to_pem()),
            "tls.key": encoded(&key.expose_pem()),
        });
        self.add(
            "v1",
            "Secret",
            namespace,
            name,
            json!({"type": "kubernetes.io/tls", "data": data}),
        );
    }

    /// A Deployment and a Service, both called `webhook`, that serve the Secret `webhook-tls`.
    pub fn add_server(&mut self, namespace: &str) {
        let labels = json!({"app": "webhook"});
        let container = json!({
            "name": "webhook",
            "image": "registry.example/webhook:1",
            "args": ["--tls-cert-file=/certs/tls.crt", "--tls-private-key-file=/certs/tls.key"],
            "ports": [{"name": "https", "containerPort": 8443}],
            "volumeMounts": [{"name": "certs", "mountPath": "/certs"}],
        });
        let pod = json!({"containers": [container], "volumes": [{"name": "certs", "secret": {"secretName": "webhook-tls"}}]});
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        self.add(
            "apps/v1",
            "Deployment",
            namespace,
            "webhook",
            json!({"spec": spec}),
        );
        let spec = json!({"selector": labels, "ports": [{"port": 443, "targetPort": "https"}]});
        self.add("v1", "Service", namespace, "webhook", json!({"spec": spec}));
    }

    /// Has that server validate the namespace's new pods. The configuration is named after the namespace.
    pub fn add_webhook(&mut self, namespace: &str, trusted: &Certificate) {
        let webhook = json!({
            "name": format!("pods.{namespace}.example"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
            "clientConfig": {"service": {"namespace": namespace, "name": "webhook"}, "caBundle": encoded(&trusted.to_pem())},
        });
        let kind = "ValidatingWebhookConfiguration";
        self.add(
            "admissionregistration.k8s.io/v1",
            kind,
            "",
            namespace,
            json!({"webhooks": [webhook]}),
        );
    }

    /// The last one of this kind and name.
    pub fn find(&mut self, kind: &str, name: &str) -> Option<&mut Value> {
        self.items
            .iter_mut()
            .rfind(|object| object["kind"] == kind && object["metadata"]["name"] == name)
    }

    /// Sets a key of its data, or a `caBundle`, as findings name it.
    pub fn put(&mut self, kind: &str, name: &str, key: &str, value: &str) -> Option<()> {
        let object = self.find(kind, name)?;
        values::set(json::kind(object)?, object, key, Some(value.as_bytes()))
    }

    pub fn to_json(&self) -> String {
        format!(
            "{:#}\n",
            json!({"apiVersion": "v1", "kind": "List", "items": self.items})
        )
    }
}

fn encoded(text: &str) -> String {
    pem::to_base64(text.as_bytes())
}
