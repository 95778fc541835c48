//! What depends on a CA from inside Kubernetes: pods, ConfigMaps and token Secrets.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::exchange::Dialler;
use super::reach::Reach;
use crate::Time;
use crate::config::kubeconfig::{self, Field};
use crate::config::yaml;
use crate::error::{Error, Result};
use crate::layout::Role;
use crate::x509::{Certificate, Material, pem};

const ROOT_CA: &str = "/api/v1/namespaces/kube-system/configmaps/kube-root-ca.crt";
const CLUSTER_INFO: &str = "/api/v1/namespaces/kube-public/configmaps/cluster-info";
const AUTHENTICATION: &str = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
/// So that the content of Secrets never leaves the API server.
const NAMES_ONLY: &str = "Accept: application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1\r\n";

/// The API, as the cluster's own administrator, through the nodes.
pub(super) struct Api<'a>(Dialler<'a>);

impl<'a> Api<'a> {
    /// `None` if no kubeconfig on the nodes may read what a rotation must know. Silence is not taken for that.
    pub fn connect(reach: &Reach<'a>, patience: Duration) -> Result<Option<Api<'a>>> {
        let is_admin = |link: &&crate::cluster::Link| {
            link.client.credential.as_ref().is_some_and(|own| matches!(own.role, Role::Admin | Role::SuperAdmin))
        };
        let diallers: Vec<_> =
            reach.cluster.links.iter().filter(is_admin).filter_map(|link| reach.link(link)).collect();
        let deadline = Instant::now() + patience;
        loop {
            let mut is_settled = true;
            for dialler in diallers.iter().map(|dialler| Dialler { timeout: dialler.timeout * 6, ..dialler.clone() }) {
                match dialler.request("GET", "/api/v1/namespaces/kube-system/secrets?limit=1", NAMES_ONLY, b"").status {
                    200 => return Ok(Some(Api(dialler))),
                    status => is_settled &= matches!(status, 401 | 403),
                }
            }
            if is_settled {
                return Ok(None);
            }
            if Instant::now() > deadline {
                return Err(Error::io(
                    "the Kubernetes API",
                    "does not answer, so the rotation cannot see what depends on the old CA",
                ));
            }
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    /// Null if there is no such object.
    fn get(&self, path: &str, headers: &str) -> Result<Value> {
        let reply = self.0.request("GET", path, headers, b"");
        match reply.status {
            200 if reply.works() && reply.json().is_object() => Ok(reply.json()),
            404 => Ok(Value::Null),
            status => Err(Error::io(path, format!("the API server answers with status {status}"))),
        }
    }

    fn list(&self, path: &str, headers: &str, mut visit: impl FnMut(&Value)) -> Result<()> {
        let mut next = String::new();
        loop {
            let page = self.get(&format!("{path}&limit=500&continue={next}"), headers)?;
            page["items"].as_array().into_iter().flatten().for_each(&mut visit);
            match page["metadata"]["continue"].as_str().filter(|token| !token.is_empty()) {
                Some(token) => next = token.bytes().map(|byte| format!("%{byte:02x}")).collect(),
                None => return Ok(()),
            }
        }
    }

    pub fn names(&self, path: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        self.list(path, NAMES_ONLY, |item| names.push(name(item)))?;
        Ok(names)
    }

    /// Waits until pods are handed the `new` CA, and returns those that started before.
    pub fn pods_without(&self, new: &Certificate, patience: Duration) -> Result<Vec<String>> {
        let deadline = Instant::now() + patience;
        let map = loop {
            let map = self.get(ROOT_CA, "")?;
            if Material::parse(map["data"]["ca.crt"].as_str().unwrap_or("").as_bytes())
                .certificates()
                .any(|ca| ca == new)
            {
                break map;
            }
            if Instant::now() > deadline {
                return Err(Error::refused(
                    "kube-root-ca.crt does not hold the new CA yet, so pods would not trust the API server; is a controller manager at work? --force goes on",
                ));
            }
            std::thread::sleep(Duration::from_secs(1));
        };
        let time = |value: &Value| value.as_str()?.parse::<Time>().ok();
        let published = map["metadata"]["managedFields"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|entry| time(&entry["time"]))
            .max()
            .unwrap_or_else(Time::now);
        let mut older = Vec::new();
        self.list("/api/v1/pods?fieldSelector=status.phase!=Succeeded,status.phase!=Failed", "", |pod| {
            let is_static = pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_string();
            let starts = pod["status"]["containerStatuses"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|own| time(&own["state"]["running"]["startedAt"]));
            let started =
                starts.min().or(time(&pod["status"]["startTime"])).or(time(&pod["metadata"]["creationTimestamp"]));
            let reads_ca = pod["spec"]["volumes"].to_string().contains("kube-root-ca.crt")
                || pod["spec"]["automountServiceAccountToken"] != false;
            older.extend(
                (!is_static && reads_ca && started.is_some_and(|started| started < published)).then(|| name(pod)),
            );
        })?;
        Ok(older)
    }

    /// Joining nodes take their CA from here.
    pub fn publish(&self, pool: &[Certificate]) -> Result<()> {
        let bundle = pem::to_base64(pool.iter().map(Certificate::to_pem).collect::<String>().as_bytes());
        self.update(CLUSTER_INFO, &["kubeconfig"], |text| {
            let document = yaml::documents(text.as_bytes()).unwrap_or_default().into_iter().next().unwrap_or_default();
            let values =
                kubeconfig::embedded_values(&document).into_iter().filter(|(field, ..)| *field == Field::Authority);
            String::from_utf8_lossy(&yaml::replace(
                text.as_bytes(),
                &values.map(|(.., value)| (value, bundle.as_str())).collect::<Vec<_>>(),
            ))
            .into_owned()
        })
    }

    /// API servers only ever add to this ConfigMap, so aggregated APIs would trust an old CA until it expires.
    pub fn prune(&self, old: &[&Certificate]) -> Result<()> {
        self.update(AUTHENTICATION, &["client-ca-file", "requestheader-client-ca-file"], |text| {
            Material::parse(text.as_bytes())
                .certificates()
                .filter(|ca| !old.iter().any(|gone| gone.is_same_authority(ca)))
                .map(Certificate::to_pem)
                .collect()
        })
    }

    fn update(&self, path: &str, keys: &[&str], change: impl Fn(&str) -> String) -> Result<()> {
        let mut status = 0;
        // A conflict means that a controller wrote in between.
        for _ in 0..5 {
            let old = self.get(path, "")?;
            let mut new = old.clone();
            for (key, text) in keys.iter().filter_map(|key| Some((key, old["data"][key].as_str()?))) {
                new["data"][key] = change(text).into();
            }
            status = if new == old {
                200
            } else {
                self.0.request("PUT", path, "Content-Type: application/json\r\n", new.to_string().as_bytes()).status
            };
            if status == 200 {
                return Ok(());
            }
        }
        Err(Error::io(path, format!("the API server refuses the update with status {status}")))
    }
}

fn name(object: &Value) -> String {
    crate::text::join(["namespace", "name"].iter().filter_map(|key| object["metadata"][key].as_str()), "/")
}
