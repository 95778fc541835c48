//! Applications inside a cluster, sound and broken. Each has a namespace of its own.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pki_core::unstable::SampleObjects;
use pki_core::{
    Authority, Certificate, CheckOptions, KeyAlgorithm, Plan, PrivateKey, RepairOptions, Report,
    Severity, Snapshot, Sources, Template, Time, Usage,
};
use serde_json::{Value, json};

use super::Sample;

pub const WEBHOOK: &str = "ValidatingWebhookConfiguration";

/// Each fault of a webhook's certificates, with the rule and the kind of object that its finding has.
pub const WEBHOOK_FAULTS: [(&str, Option<(&str, &str)>); 13] = [
    ("sound", None),
    ("two-cas", None),
    ("self-signed", None),
    ("intermediate", None),
    ("old-bundle", Some(("ca-mismatch", WEBHOOK))),
    ("no-bundle", Some(("unknown-authority", WEBHOOK))),
    ("placeholder", Some(("file-malformed", WEBHOOK))),
    ("foreign-leaf", Some(("unknown-authority", "Secret"))),
    ("whole-name", Some(("san-missing", "Secret"))),
    ("common-name", Some(("cn-only", "Secret"))),
    ("expired", Some(("expired", "Secret"))),
    ("client-only", Some(("eku-missing", "Secret"))),
    ("wrong-key", Some(("key-mismatch", "Secret"))),
];

pub struct Apps {
    pub objects: SampleObjects,
    pub now: Time,
    keys: Sample,
}

pub fn encoded(text: &str) -> String {
    STANDARD.encode(text)
}

impl Apps {
    pub fn at(now: Time) -> Apps {
        Apps {
            objects: SampleObjects::default(),
            now,
            keys: Sample::empty(now, KeyAlgorithm::EcdsaP256),
        }
    }

    pub fn new_ca(&mut self, name: &str) -> (Authority, PrivateKey) {
        self.keys.new_authority(name).unwrap()
    }

    /// For servers and clients.
    pub fn pair(&self, ca: &Authority, names: &[&str]) -> (Certificate, PrivateKey) {
        self.keys
            .leaf(ca, ("app", &[]), &[Usage::Server, Usage::Client], names)
            .unwrap()
    }

    pub fn object(&mut self, kind: &str, name: &str) -> &mut Value {
        self.objects.find(kind, name).unwrap()
    }

    /// The last Deployment or StatefulSet of this name.
    pub fn pod_spec(&mut self, kind: &str, name: &str) -> &mut Value {
        &mut self.object(kind, name)["spec"]["template"]["spec"]
    }

    pub fn add_ca_secret(&mut self, namespace: &str, (ca, key): &(Authority, PrivateKey)) {
        let cert = ca.certificate();
        self.objects
            .add_tls_secret(namespace, "ca", cert, &(cert.clone(), key.clone()));
    }

    /// A webhook with one of the [`WEBHOOK_FAULTS`], in a namespace of that name. Returns its CA.
    pub fn add_webhook(&mut self, fault: &str) -> (Authority, PrivateKey) {
        let (ca, ca_key) = self.new_ca("app-ca");
        let (other, _) = self.new_ca("app-ca");
        let name = format!("webhook.{fault}.svc");
        let key = PrivateKey::generate(KeyAlgorithm::EcdsaP256).unwrap();
        let start = if fault == "expired" {
            self.now.plus_days(-400)
        } else {
            self.now
        };
        let bare = Template::new(&name, &[], start, 365);
        let template = match fault {
            "whole-name" => bare.with_name(&format!("{name}.cluster.local")),
            "common-name" => bare,
            "client-only" => bare.with_name(&name).with_usage(Usage::Client),
            _ => bare.with_name(&name).with_usage(Usage::Server),
        };
        let signer = if fault == "foreign-leaf" { &other } else { &ca };
        let cert = signer.issue(&template, key.public_key()).unwrap();
        self.objects
            .add_tls_secret(fault, "webhook-tls", ca.certificate(), &(cert, key.clone()));
        self.objects.add_server(fault);
        self.objects.add_webhook(fault, ca.certificate());

        let own = ca.certificate().to_pem();
        let mut put =
            |kind, name, key: &str, value: &str| self.objects.put(kind, name, key, value).unwrap();
        let bundle = &format!("caBundle of pods.{fault}.example");
        match fault {
            "two-cas" => put(
                WEBHOOK,
                fault,
                bundle,
                &(other.certificate().to_pem() + &own),
            ),
            "old-bundle" => put(WEBHOOK, fault, bundle, &other.certificate().to_pem()),
            "no-bundle" => put(WEBHOOK, fault, bundle, ""),
            "placeholder" => put(WEBHOOK, fault, bundle, "\n"),
            "wrong-key" => put(
                "Secret",
                "webhook-tls",
                "tls.key",
                &PrivateKey::generate(KeyAlgorithm::EcdsaP256)
                    .unwrap()
                    .expose_pem(),
            ),
            "self-signed" => {
                let pem = Authority::self_signed(&template, key)
                    .unwrap()
                    .certificate()
                    .to_pem();
                put("Secret", "webhook-tls", "tls.crt", &pem);
                put("Secret", "webhook-tls", "ca.crt", &pem);
                put(WEBHOOK, fault, bundle, &pem);
            }
            "intermediate" => {
                let middle_key = PrivateKey::generate(KeyAlgorithm::EcdsaP256).unwrap();
                let root = Authority::self_signed(
                    &Template::new("middle", &[], start, 999),
                    middle_key.clone(),
                )
                .unwrap();
                let middle = ca
                    .issue(
                        &Template::renewing(root.certificate(), start, 999),
                        middle_key.public_key(),
                    )
                    .unwrap();
                let leaf = Authority::new(middle.clone(), middle_key)
                    .issue(&template, key.public_key())
                    .unwrap();
                put(
                    "Secret",
                    "webhook-tls",
                    "tls.crt",
                    &(leaf.to_pem() + &middle.to_pem()),
                );
            }
            _ => {}
        }
        (ca, ca_key)
    }

    /// An APIService and a CRD that call the namespace's webhook, with its bundle.
    pub fn add_other_callers(&mut self, namespace: &str) {
        let config = self.object(WEBHOOK, namespace)["webhooks"][0]["clientConfig"].clone();
        let group = format!("api.{namespace}.example");
        let mut spec = json!({"group": group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1});
        spec["service"] = config["service"].clone();
        spec["caBundle"] = config["caBundle"].clone();
        self.objects.add(
            "apiregistration.k8s.io/v1",
            "APIService",
            "",
            &format!("v1.{group}"),
            json!({"spec": spec}),
        );

        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let version = |name, storage| json!({"name": name, "served": true, "storage": storage, "schema": schema});
        let spec = json!({
            "group": format!("{namespace}.example"),
            "scope": "Cluster",
            "names": {"kind": "Thing", "plural": "things"},
            "versions": [version("v1", true), version("v2", false)],
            "conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": config}},
        });
        let name = format!("things.{namespace}.example");
        self.objects.add(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "",
            &name,
            json!({"spec": spec}),
        );
    }

    /// Three members that share one certificate for `names`, with the key of its CA beside it.
    pub fn add_etcd(&mut self, namespace: &str, names: &[&str]) {
        let ca = self.new_ca("etcd-ca");
        let pair = self.pair(&ca.0, names);
        self.objects
            .add_tls_secret(namespace, "etcd-tls", ca.0.certificate(), &pair);
        self.add_ca_secret(namespace, &ca);
        let url = |pod: &str| format!("https://{pod}.peers.{namespace}.svc:2380");
        let members: Vec<_> = (0..3)
            .map(|n| format!("etcd-{n}={}", url(&format!("etcd-{n}"))))
            .collect();
        let container = json!({
            "name": "etcd",
            "image": "registry.example/etcd:3.5.21",
            "command": [
                "etcd", "--name=$(POD)", "--data-dir=/data",
                "--listen-client-urls=http://127.0.0.1:2379", "--advertise-client-urls=http://127.0.0.1:2379",
                "--listen-peer-urls=https://0.0.0.0:2380",
                format!("--initial-advertise-peer-urls={}", url("$(POD)")),
                format!("--initial-cluster={}", members.join(",")),
                "--peer-cert-file=/certs/tls.crt", "--peer-key-file=/certs/tls.key",
                "--peer-trusted-ca-file=/certs/ca.crt", "--peer-client-cert-auth=true",
            ],
            "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
            "volumeMounts": [{"name": "certs", "mountPath": "/certs"}, {"name": "data", "mountPath": "/data"}],
        });
        let volumes = json!([{"name": "certs", "secret": {"secretName": "etcd-tls"}}]);
        let labels = json!({"app": "etcd"});
        let spec = json!({
            "replicas": 3,
            "serviceName": "peers",
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container], "volumes": volumes}},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
        });
        self.objects.add(
            "apps/v1",
            "StatefulSet",
            namespace,
            "etcd",
            json!({"spec": spec}),
        );
        let spec = json!({"clusterIP": "None", "selector": labels, "ports": [{"port": 2380}]});
        self.objects
            .add("v1", "Service", namespace, "peers", json!({"spec": spec}));
    }

    /// kubeadm's ConfigMaps for `cluster`, with `announced` as the CA in `cluster-info`.
    pub fn add_copies(&mut self, cluster: &Sample, announced: &str) {
        let mut add = |namespace, name, data: Value| {
            self.objects
                .add("v1", "ConfigMap", namespace, name, json!({"data": data}))
        };
        for namespace in ["default", "kube-system"] {
            add(
                namespace,
                "kube-root-ca.crt",
                json!({"ca.crt": cluster.text("cp1", &super::pki("ca.crt"))}),
            );
        }
        let info = format!(
            "clusters:\n- cluster:\n    certificate-authority-data: {}\n    server: https://k8s.test:6443\n  name: \"\"\n",
            encoded(announced)
        );
        add("kube-public", "cluster-info", json!({"kubeconfig": info}));
        let config = "apiServer: {}\napiVersion: kubeadm.k8s.io/v1beta4\ncontrolPlaneEndpoint: k8s.test:6443\nkind: ClusterConfiguration\n";
        add(
            "kube-system",
            "kubeadm-config",
            json!({"ClusterConfiguration": config}),
        );
        let proxy = json!({
            "requestheader-client-ca-file": cluster.text("cp1", &super::pki("front-proxy-ca.crt")),
            "requestheader-allowed-names": "[\"front-proxy-client\"]",
        });
        add("kube-system", "extension-apiserver-authentication", proxy);
    }

    /// Together with the nodes that `sources` has.
    pub fn read_with(&self, mut sources: Sources) -> Snapshot {
        sources
            .add_objects("dump", self.objects.to_json().as_bytes())
            .unwrap();
        sources.read().unwrap()
    }

    pub fn report(&self) -> Report {
        pki_core::check(&self.read_with(Sources::new()), &CheckOptions::at(self.now)).unwrap()
    }

    pub fn repair(&self) -> Plan {
        pki_core::repair(
            &self.read_with(Sources::new()),
            &RepairOptions::at(self.now),
        )
        .unwrap()
    }
}

/// Each as `rule Kind namespace/name, key`.
pub fn at_objects(report: &Report, severity: Severity) -> Vec<String> {
    let mut found = Vec::new();
    for finding in report
        .findings
        .iter()
        .filter(|finding| finding.severity == severity)
    {
        let place = finding
            .object
            .as_ref()
            .map_or(finding.node.clone(), ToString::to_string);
        found.push(format!("{} {place}", finding.rule));
    }
    found
}

/// Each as `Kind namespace/name, key`, in the order in which they are written.
pub fn changed_keys(plan: &Plan) -> Vec<String> {
    plan.changes()
        .iter()
        .flat_map(|change| &change.object)
        .map(ToString::to_string)
        .collect()
}
