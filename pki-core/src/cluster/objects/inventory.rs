//! Takes in objects one at a time, and keeps only what bears on certificates.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashSet;
use serde_json::Value;

use super::kept::{as_kept, may_configure_etcd};
use super::network::{Labels, Service};
use super::ownership::{self, controlling_owner};
use crate::config::objects::json::{self, items, text};
use crate::config::objects::pod_spec::PodSpec;
use crate::config::objects::values::{self, ClientConfig};
use crate::config::token;
use crate::config::url::Url;
use crate::home::{BACKUP_TYPE, JOURNAL_LABEL, UNFINISHED};
use crate::layout::controllers::{INJECT_FROM_SECRET, ISSUER_KIND, ISSUER_NAME};
use crate::model::{ObjectKind, ObjectName, Omission};
use crate::snapshot::objects::{Caller, LegacyToken, Metadata, Reach, Route};
use crate::snapshot::{Entry, File, Interner, Node, Stat};
use crate::text::some_of;

pub(super) const TLS_SECRET: &str = "kubernetes.io/tls";
pub(super) const TOKEN_SECRET: &str = "kubernetes.io/service-account-token";
const HTTPS_PORT: u16 = 443;

#[derive(Default)]
pub(crate) struct Inventory {
    /// Its files are the values.
    pub(super) node: Node,
    pub(super) metadata: BTreeMap<ObjectName, Metadata>,
    /// By the path of the bundle. Where they lead is not known yet.
    pub(super) callers: BTreeMap<Arc<str>, Caller>,
    pub(super) services: BTreeMap<ObjectName, Service>,
    /// By namespace, then by name.
    pub(super) pods: BTreeMap<String, BTreeMap<String, PodDescription>>,
    pub(super) workloads: BTreeMap<ObjectName, Workload>,
    pub(super) routes: BTreeMap<ObjectName, Vec<Route>>,
    /// For each of cert-manager's CA issuers, the name of its Secret.
    pub(super) issuers: BTreeMap<ObjectName, String>,
    /// For each of cert-manager's Secrets, its issuer.
    pub(super) issued_by: BTreeMap<ObjectName, ObjectName>,
    pub(super) tokens: BTreeMap<ObjectName, LegacyToken>,
    /// The kinds of custom resource that the cluster has.
    pub custom_kinds: BTreeSet<ObjectKind>,
    /// The namespaces of which every Service is here.
    pub with_all_services: BTreeSet<String>,
    pub absent: BTreeSet<ObjectName>,
    pub forbidden: BTreeSet<ObjectName>,
    pub knows_every_caller: bool,
    pub token_key_ids: Vec<String>,
    pub verified_by: Vec<String>,
    pub omissions: Vec<Omission>,
    /// A chart leaves the namespace to `helm install`.
    without_namespace: Vec<Value>,
    interner: Interner,
    specs: HashSet<Arc<PodSpec>>,
    labels: HashSet<Arc<Labels>>,
}

/// A pod, or the template of one.
#[derive(Clone)]
pub(super) struct PodDescription {
    pub workload: Option<Arc<ObjectName>>,
    pub labels: Arc<Labels>,
    pub spec: Arc<PodSpec>,
    /// Its `hostname` and `subdomain`, if it has both.
    pub host_name: Option<Box<(String, String)>>,
    pub ip: Option<IpAddr>,
    pub exists: bool,
    pub is_ready: bool,
}

pub(super) struct Workload {
    pub template: PodDescription,
    pub selector: Labels,
    pub replicas: u64,
    /// Of a StatefulSet.
    pub service_name: String,
}

impl Inventory {
    /// Objects of other kinds are passed over.
    pub fn add(&mut self, object: Value) {
        let Some(kind) = json::kind(&object) else {
            return;
        };
        let name = json::object_name(kind, &object);
        if name.name.is_empty() {
            return;
        }
        if kind.is_namespaced() && name.namespace.is_empty() {
            return self.without_namespace.push(object);
        }
        match kind {
            ObjectKind::Secret | ObjectKind::ConfigMap => self.add_data(name, &object),
            ObjectKind::Service => {
                self.services.insert(name, Service::of(&object["spec"]));
            }
            ObjectKind::Pod => self.add_pod(name, &object),
            ObjectKind::Deployment | ObjectKind::StatefulSet | ObjectKind::DaemonSet => {
                self.add_workload(name, &object["spec"])
            }
            ObjectKind::Ingress | ObjectKind::Gateway => {
                self.routes
                    .insert(name.clone(), routes(&name, &object["spec"]));
            }
            ObjectKind::Issuer | ObjectKind::ClusterIssuer => {
                if let Some(secret) = object["spec"]["ca"]["secretName"].as_str() {
                    self.issuers.insert(name, secret.into());
                }
            }
            _ => self.add_callers(name, &object),
        }
    }

    /// Puts the objects that name no namespace into the one that the others speak of.
    pub fn place_the_rest(&mut self) {
        let called = self
            .callers
            .values()
            .filter_map(|caller| caller.service.as_ref());
        let mut named = called
            .chain(self.services.keys())
            .chain(self.workloads.keys());
        let namespace = named
            .next()
            .map_or("default", |object| &object.namespace)
            .to_string();
        for mut object in std::mem::take(&mut self.without_namespace) {
            object["metadata"]["namespace"] = namespace.as_str().into();
            self.add(object);
        }
    }

    fn add_data(&mut self, name: ObjectName, object: &Value) {
        let metadata = &object["metadata"];
        match text(&object["type"]) {
            BACKUP_TYPE => return,
            TOKEN_SECRET => return self.add_token(name, object),
            _ => {}
        }
        if let Some(issuer) = metadata["annotations"][ISSUER_NAME].as_str() {
            let kind = text(&metadata["annotations"][ISSUER_KIND]).parse();
            self.issued_by.insert(
                name.clone(),
                name.beside(kind.unwrap_or(ObjectKind::Issuer), issuer),
            );
        }
        self.add_values(name, object);
    }

    fn add_token(&mut self, secret: ObjectName, object: &Value) {
        let token = values::get(ObjectKind::Secret, object, "token").unwrap_or_default();
        let token = LegacyToken {
            secret: secret.clone(),
            key_id: token::key_id_in(str::from_utf8(&token).unwrap_or("")),
            is_invalidated: object["metadata"]["labels"]
                .get("kubernetes.io/legacy-token-invalid-since")
                .is_some(),
        };
        self.tokens.insert(secret, token);
    }

    fn add_values(&mut self, name: ObjectName, object: &Value) {
        for (key, value) in values::all(name.kind, object) {
            let is_setting = name.kind == ObjectKind::ConfigMap && may_configure_etcd(&key, &value);
            let path = name.key_path(&key);
            let entry = match as_kept(&name, &key, &value).or(is_setting.then_some(&value)) {
                Some(kept) => Entry::File(File {
                    real: path.clone(),
                    content: self.interner.intern(kept.to_vec()),
                    stat: Stat::default(),
                }),
                None => Entry::Unseen,
            };
            self.node.files.insert(path, entry);
        }
        let metadata = &object["metadata"];
        let source = text(&metadata["annotations"][INJECT_FROM_SECRET]).split_once('/');
        let summary = Metadata {
            is_installed: metadata["resourceVersion"].is_string() || metadata["uid"].is_string(),
            is_immutable: object["immutable"] == true,
            is_tls: object["type"] == TLS_SECRET,
            controller: ownership::controller(&name, metadata),
            deployer: ownership::deployer(&name, metadata),
            issuing_ca: None,
            injected_from: source
                .map(|(namespace, name)| ObjectName::new(ObjectKind::Secret, namespace, name)),
            has_unfinished_change: metadata["labels"][JOURNAL_LABEL] == UNFINISHED,
        };
        self.metadata.insert(name, summary);
    }

    fn add_callers(&mut self, name: ObjectName, object: &Value) {
        if name.kind == ObjectKind::CustomResourceDefinition {
            let kind = text(&object["spec"]["names"]["kind"])
                .parse::<ObjectKind>()
                .ok();
            self.custom_kinds
                .extend(kind.filter(|kind| object["spec"]["group"] == kind.group()));
        }
        let configs = values::client_configs(name.kind, object);
        for config in &configs {
            if let Some(caller) = caller(&name, object, config) {
                self.callers.insert(caller.bundle.clone(), caller);
            }
        }
        if !configs.is_empty() {
            self.add_values(name, object);
        }
    }

    fn add_pod(&mut self, name: ObjectName, object: &Value) {
        let (metadata, status) = (&object["metadata"], &object["status"]);
        let owner = controlling_owner(metadata).unwrap_or(&Value::Null);
        let has_ended = matches!(text(&status["phase"]), "Succeeded" | "Failed")
            || metadata["deletionTimestamp"].is_string();
        // A static pod's files lie on its node.
        if has_ended || owner["kind"] == "Node" {
            return;
        }
        let owner_name = text(&owner["name"]);
        let workload = match text(&owner["kind"]) {
            "ReplicaSet" => {
                let suffix = format!("-{}", text(&metadata["labels"]["pod-template-hash"]));
                owner_name
                    .strip_suffix(&suffix)
                    .map(|owner| name.beside(ObjectKind::Deployment, owner))
            }
            "StatefulSet" if owner["apiVersion"] == "apps/v1" => {
                Some(name.beside(ObjectKind::StatefulSet, owner_name))
            }
            "DaemonSet" if owner["apiVersion"] == "apps/v1" => {
                Some(name.beside(ObjectKind::DaemonSet, owner_name))
            }
            _ => None,
        };
        let pod = PodDescription {
            ip: text(&status["podIP"]).parse().ok(),
            exists: metadata["uid"].is_string(),
            is_ready: json::is_ready(object),
            ..self.describe(object, workload)
        };
        self.pods
            .entry(name.namespace)
            .or_default()
            .insert(name.name, pod);
    }

    fn add_workload(&mut self, name: ObjectName, spec: &Value) {
        let workload = Workload {
            template: self.describe(&spec["template"], Some(name.clone())),
            selector: Labels::of(&spec["selector"]["matchLabels"]),
            replicas: spec["replicas"].as_u64().unwrap_or(1),
            service_name: text(&spec["serviceName"]).into(),
        };
        self.workloads.insert(name, workload);
    }

    fn describe(&mut self, pod: &Value, workload: Option<ObjectName>) -> PodDescription {
        let spec = &pod["spec"];
        let names = spec["hostname"].as_str().zip(spec["subdomain"].as_str());
        PodDescription {
            workload: workload.map(Arc::new),
            labels: shared(&mut self.labels, Labels::of(&pod["metadata"]["labels"])),
            spec: shared(&mut self.specs, PodSpec::of(spec)),
            host_name: names.map(|(name, subdomain)| Box::new((name.into(), subdomain.into()))),
            ip: None,
            exists: false,
            is_ready: false,
        }
    }
}

fn shared<T: Hash + Eq>(known: &mut HashSet<Arc<T>>, value: T) -> Arc<T> {
    if let Some(equal) = known.get(&value) {
        return equal.clone();
    }
    let value = Arc::new(value);
    known.insert(value.clone());
    value
}

fn caller(name: &ObjectName, object: &Value, config: &ClientConfig) -> Option<Caller> {
    let named = &config.fields["service"];
    let (host, port, service) = match config.fields["url"].as_str() {
        Some(url) => {
            let url = Url::parse(url)?;
            (url.host.to_string(), url.port, None)
        }
        None => {
            let service = ObjectName::new(
                ObjectKind::Service,
                text(&named["namespace"]),
                text(&named["name"]),
            );
            let host = format!("{}.{}.svc", service.name, service.namespace);
            (
                host,
                json::port(&named["port"]).unwrap_or(HTTPS_PORT),
                Some(service),
            )
        }
    };
    Some(Caller {
        bundle: name.key_path(&config.key),
        host,
        port,
        service,
        skips_verification: config.fields["insecureSkipTLSVerify"] == true,
        blocks: blocked(name, object, config.webhook),
        reach: Reach::Pods(Vec::new()),
    })
}

fn blocked(name: &ObjectName, object: &Value, webhook: &Value) -> String {
    match name.kind {
        ObjectKind::CustomResourceDefinition => {
            format!("reading and writing {} across their versions", name.name)
        }
        ObjectKind::ApiService => format!(
            "every request for {}, and deleting namespaces",
            text(&object["spec"]["group"])
        ),
        _ => {
            let mut requests = BTreeSet::new();
            for rule in items(&webhook["rules"]) {
                let operations = json::texts(&rule["operations"]).join(" and ");
                requests.insert(format!(
                    "{operations} of {}",
                    some_of(json::texts(&rule["resources"]))
                ));
            }
            let requests = if requests.is_empty() {
                "what it is registered for".into()
            } else {
                some_of(requests)
            };
            match text(&webhook["failurePolicy"]) {
                "Ignore" => format!(
                    "nothing, since failurePolicy is Ignore; but it no longer sees {requests}"
                ),
                _ => format!("{requests}, since failurePolicy is Fail"),
            }
        }
    }
}

fn routes(object: &ObjectName, spec: &Value) -> Vec<Route> {
    let mut routes = Vec::new();
    let mut add = |namespace: &str, secret: &Value, hosts, port| {
        if let Some(secret) = secret.as_str().filter(|name| !name.is_empty()) {
            let secret = ObjectName::new(ObjectKind::Secret, namespace, secret);
            routes.push(Route {
                object: object.clone(),
                secret,
                hosts,
                port,
            });
        }
    };
    for entry in items(&spec["tls"]) {
        add(
            &object.namespace,
            &entry["secretName"],
            json::texts(&entry["hosts"]),
            HTTPS_PORT,
        );
    }
    for listener in items(&spec["listeners"])
        .iter()
        .filter(|listener| listener["tls"]["mode"] != "Passthrough")
    {
        let references = items(&listener["tls"]["certificateRefs"]);
        // Of several certificates, any may be the one for the name.
        let host = listener["hostname"]
            .as_str()
            .filter(|_| references.len() == 1);
        for reference in references
            .iter()
            .filter(|it| matches!(text(&it["kind"]), "" | "Secret"))
        {
            let namespace = reference["namespace"].as_str().unwrap_or(&object.namespace);
            let port = json::port(&listener["port"]).unwrap_or(HTTPS_PORT);
            add(
                namespace,
                &reference["name"],
                Vec::from_iter(host.map(String::from)),
                port,
            );
        }
    }
    routes
}
