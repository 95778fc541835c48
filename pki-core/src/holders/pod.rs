//! What a rotation needs to know of a pod that the API lists.

use serde_json::Value;

use super::hit::{Consumer, Workload};
use crate::config::container::{self, Container};
use crate::config::objects::json::{entries, items, name, text, time};
use crate::config::yaml;
use crate::model::{ObjectKind, ObjectName};
use crate::time::Time;

/// The API's default for a projected token.
const TOKEN_SECONDS: i64 = 3600;
const ACCOUNT_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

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
    /// The Secrets and ConfigMaps that it mounts or takes variables from.
    pub objects: Vec<ObjectName>,
    /// Empty unless it mounts something of its node.
    pub host_containers: Vec<Container>,
    pub tokens: Vec<ProjectedToken>,
}

#[derive(Debug)]
pub(crate) struct ProjectedToken {
    /// Below the kubelet's `pods` folder.
    pub path: String,
    pub lifetime_seconds: i64,
}

impl Pod {
    pub fn parse(pod: &Value) -> Pod {
        let metadata = &pod["metadata"];
        let spec = &pod["spec"];
        let node = text(&spec["nodeName"]);
        let mut objects = Vec::new();
        find_objects(spec, text(&metadata["namespace"]), &mut objects);
        Pod {
            name: name(pod),
            node: node.into(),
            is_static: is_mirror(pod),
            scheduled: if node.is_empty() {
                None
            } else {
                start_or_creation(pod)
            },
            has_status: !container_statuses(pod).is_empty(),
            running_since: running_since(pod),
            objects,
            host_containers: host_containers(spec),
            tokens: projected_tokens(text(&metadata["uid"]), spec),
        }
    }

    pub(super) fn as_consumer(&self) -> Consumer {
        Consumer {
            workload: Workload::Pod(self.name.clone()),
            started: self.running_since,
        }
    }
}

/// Whether the pod is handed `kube-root-ca.crt`, and may have read it before `changed`.
pub(crate) fn read_root_ca_before(pod: &Value, changed: Time) -> bool {
    let spec = &pod["spec"];
    // Admission has weighed the settings of the pod and its account, and added a mount or not.
    let gets_root_ca = spec["containers"].to_string().contains(ACCOUNT_FOLDER)
        || spec["volumes"].to_string().contains("kube-root-ca.crt");
    let started = running_since(pod).or(start_or_creation(pod));
    gets_root_ca
        && !is_mirror(pod)
        && !is_ending(pod)
        && started.is_some_and(|started| started < changed)
}

/// Whether it has been told to stop.
pub(crate) fn is_ending(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

fn is_mirror(pod: &Value) -> bool {
    pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_string()
}

fn container_statuses(pod: &Value) -> &[Value] {
    items(&pod["status"]["containerStatuses"])
}

fn running_since(pod: &Value) -> Option<Time> {
    // A sidecar is an init container that keeps running.
    let sidecars = items(&pod["status"]["initContainerStatuses"]);
    let statuses = container_statuses(pod).iter().chain(sidecars);
    statuses
        .filter_map(|status| time(&status["state"]["running"]["startedAt"]))
        .min()
}

fn start_or_creation(pod: &Value) -> Option<Time> {
    time(&pod["status"]["startTime"]).or(time(&pod["metadata"]["creationTimestamp"]))
}

/// Walks the whole spec, since volumes, projections and variables each name objects in their own place.
fn find_objects(value: &Value, namespace: &str, found: &mut Vec<ObjectName>) {
    for item in items(value) {
        find_objects(item, namespace, found);
    }
    for (key, inner) in entries(value) {
        let kind = match key.as_str() {
            "secret" | "secretRef" | "secretKeyRef" => ObjectKind::Secret,
            "configMap" | "configMapRef" | "configMapKeyRef" => ObjectKind::ConfigMap,
            _ => {
                find_objects(inner, namespace, found);
                continue;
            }
        };
        if let Some(name) = inner["secretName"].as_str().or(inner["name"].as_str()) {
            let object = ObjectName {
                kind,
                namespace: namespace.into(),
                name: name.into(),
            };
            if !found.contains(&object) {
                found.push(object);
            }
        }
    }
}

fn host_containers(spec: &Value) -> Vec<Container> {
    let has_host_path = items(&spec["volumes"])
        .iter()
        .any(|volume| volume["hostPath"].is_object());
    if !has_host_path {
        return Vec::new();
    }
    // JSON is YAML, so the parser of manifests reads it.
    let manifest = serde_json::json!({ "spec": spec }).to_string();
    match yaml::documents(manifest.as_bytes()).as_deref() {
        Ok([pod]) => container::of_pod(pod, &"".into()),
        _ => Vec::new(),
    }
}

fn projected_tokens(uid: &str, spec: &Value) -> Vec<ProjectedToken> {
    let mut tokens = Vec::new();
    for volume in items(&spec["volumes"]) {
        let volume_name = text(&volume["name"]);
        for source in items(&volume["projected"]["sources"]) {
            let token = &source["serviceAccountToken"];
            if let Some(file) = token["path"].as_str() {
                tokens.push(ProjectedToken {
                    path: format!("{uid}/volumes/kubernetes.io~projected/{volume_name}/{file}"),
                    lifetime_seconds: token["expirationSeconds"].as_i64().unwrap_or(TOKEN_SECONDS),
                });
            }
        }
    }
    tokens
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_object_that_a_pod_uses_is_listed_once() {
        let variable = json!({"valueFrom": {"secretKeyRef": {"name": "tls"}}});
        let spec = json!({
            "containers": [{"env": [variable]}],
            "volumes": [
                {"secret": {"secretName": "tls"}},
                {"projected": {"sources": [{"configMap": {"name": "roots"}}]}},
            ],
        });
        let pod = Pod::parse(&json!({"metadata": {"namespace": "net"}, "spec": spec}));
        let used: Vec<_> = pod.objects.iter().map(ObjectName::to_string).collect();
        assert_eq!(used, ["Secret net/tls", "ConfigMap net/roots"]);
    }

    #[test]
    fn a_pod_has_the_old_root_ca_if_it_gets_one_and_started_earlier() {
        let changed: Time = "2030-01-02T00:00:00Z".parse().unwrap();
        let mut pod = json!({"metadata": {"creationTimestamp": "2030-01-01T00:00:00Z"}});
        assert!(!read_root_ca_before(&pod, changed));
        pod["spec"] = json!({"containers": [{"volumeMounts": [{"mountPath": ACCOUNT_FOLDER}]}]});
        assert!(read_root_ca_before(&pod, changed));
        pod["spec"] = json!({"volumes": [{"configMap": {"name": "kube-root-ca.crt"}}]});
        assert!(read_root_ca_before(&pod, changed));
        let restarted = json!({"state": {"running": {"startedAt": "2030-01-03T00:00:00Z"}}});
        pod["status"] = json!({"containerStatuses": [restarted]});
        assert!(!read_root_ca_before(&pod, changed));
        let sidecar = json!({"state": {"running": {"startedAt": "2030-01-01T00:00:00Z"}}});
        pod["status"]["initContainerStatuses"] = json!([sidecar]);
        assert!(read_root_ca_before(&pod, changed));
    }
}
