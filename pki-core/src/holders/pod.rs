//! What a rotation needs to know of a pod that the API lists.

use serde_json::Value;

use super::object::{ObjectKind, items, name, text, time};
use crate::Time;
use crate::config::container::{self, Container};
use crate::config::yaml;

/// The API's default for a projected token.
const TOKEN_SECONDS: i64 = 3600;

#[derive(Debug)]
pub(crate) struct Pod {
    /// With its namespace.
    pub name: String,
    /// Empty until it is scheduled.
    pub node: String,
    /// It mirrors a static pod.
    pub is_static: bool,
    /// When a kubelet took it up, or else when it was made. `None` while it has no node.
    pub scheduled: Option<Time>,
    /// Whether its kubelet has reported on its containers.
    pub has_status: bool,
    /// When the oldest of its running containers started.
    pub running_since: Option<Time>,
    /// The Secrets and ConfigMaps that it mounts or takes variables from, with their namespace.
    pub objects: Vec<(ObjectKind, String)>,
    /// Empty unless it mounts something of its node.
    pub host_containers: Vec<Container>,
    pub tokens: Vec<ProjectedToken>,
}

#[derive(Debug)]
pub(crate) struct ProjectedToken {
    /// Below the kubelet's `pods` folder.
    pub path: String,
    pub seconds: i64,
}

impl Pod {
    pub fn parse(pod: &Value) -> Pod {
        let (metadata, spec, status) = (&pod["metadata"], &pod["spec"], &pod["status"]);
        let node = text(&spec["nodeName"]);
        let statuses = items(&status["containerStatuses"]);
        let scheduled = time(&status["startTime"]).or(time(&metadata["creationTimestamp"]));
        let mut objects = Vec::new();
        find_objects(spec, text(&metadata["namespace"]), &mut objects);
        Pod {
            name: name(pod),
            node: node.into(),
            is_static: metadata["annotations"]["kubernetes.io/config.mirror"].is_string(),
            scheduled: if node.is_empty() { None } else { scheduled },
            has_status: !statuses.is_empty(),
            running_since: statuses.iter().filter_map(|status| time(&status["state"]["running"]["startedAt"])).min(),
            objects,
            host_containers: host_containers(spec),
            tokens: projected_tokens(text(&metadata["uid"]), spec),
        }
    }
}

fn find_objects(value: &Value, namespace: &str, found: &mut Vec<(ObjectKind, String)>) {
    for item in items(value) {
        find_objects(item, namespace, found);
    }
    for (key, inner) in value.as_object().into_iter().flatten() {
        let kind = match key.as_str() {
            "secret" | "secretRef" | "secretKeyRef" => ObjectKind::Secret,
            "configMap" | "configMapRef" | "configMapKeyRef" => ObjectKind::ConfigMap,
            _ => {
                find_objects(inner, namespace, found);
                continue;
            }
        };
        if let Some(name) = inner["secretName"].as_str().or(inner["name"].as_str()) {
            let object = (kind, format!("{namespace}/{name}"));
            if !found.contains(&object) {
                found.push(object);
            }
        }
    }
}

fn host_containers(spec: &Value) -> Vec<Container> {
    if !items(&spec["volumes"]).iter().any(|volume| volume["hostPath"].is_object()) {
        return Vec::new();
    }
    let manifest = serde_json::json!({ "spec": spec }).to_string();
    match yaml::documents(manifest.as_bytes()).as_deref() {
        Ok([pod]) => container::of_pod(pod, &"".into()),
        _ => Vec::new(),
    }
}

fn projected_tokens(uid: &str, spec: &Value) -> Vec<ProjectedToken> {
    let mut tokens = Vec::new();
    for volume in items(&spec["volumes"]) {
        for source in items(&volume["projected"]["sources"]) {
            let token = &source["serviceAccountToken"];
            if let Some(file) = token["path"].as_str() {
                tokens.push(ProjectedToken {
                    path: format!("{uid}/volumes/kubernetes.io~projected/{}/{file}", text(&volume["name"])),
                    seconds: token["expirationSeconds"].as_i64().unwrap_or(TOKEN_SECONDS),
                });
            }
        }
    }
    tokens
}
