//! What depends on a CA from inside Kubernetes: pods, ConfigMaps and Secrets.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::exchange::Dialler;
use super::reach::Reach;
use crate::config::kubeconfig::{self, Field};
use crate::config::yaml;
use crate::error::{Error, Result};
use crate::holders::object::{self, ObjectKind, items, name, text, time};
use crate::holders::pod::Pod;
use crate::holders::{Stored, token};
use crate::layout::{MANAGERS, Manager, Role};
use crate::plan::rotate::Rotation;
use crate::x509::{Certificate, Material, pem};
use crate::{PublicKey, Time};

const ROOT_CA: &str = "/api/v1/namespaces/kube-system/configmaps/kube-root-ca.crt";
const CLUSTER_INFO: &str = "/api/v1/namespaces/kube-public/configmaps/cluster-info";
const AUTHENTICATION: &str = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
const API_SERVERS: &str = "/api/v1/namespaces/default/endpoints/kubernetes";
const PODS: &str = "/api/v1/pods?fieldSelector=status.phase!=Succeeded,status.phase!=Failed";
const TOKEN_SECRETS: &str = "/api/v1/secrets?fieldSelector=type=kubernetes.io/service-account-token";
/// The controller manager corrects the CA in token Secrets, and Helm's are compressed records of past releases.
const OTHER_SECRETS: &str =
    "/api/v1/secrets?fieldSelector=type!=kubernetes.io/service-account-token,type!=helm.sh/release.v1";
/// A Secret may hold 1 MiB, and a page of such must fit into one reply.
const PAGE_SIZE: usize = 100;
const PAUSE: Duration = Duration::from_secs(1);
/// Where names are enough, the content of Secrets stays on the API server.
const NAMES_ONLY: &str = "Accept: application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1\r\n";

/// The API, as the cluster's own administrator, through the nodes.
pub(super) struct Api<'a> {
    dialler: Dialler<'a>,
    /// The limit of each wait.
    patience: Duration,
}

impl<'a> Api<'a> {
    /// `None` if no kubeconfig on the nodes may read what a rotation must know. Silence is not taken for that.
    pub fn connect(reach: &Reach<'a>, patience: Duration) -> Result<Option<Api<'a>>> {
        let is_admin = |link: &&crate::cluster::Link| {
            link.client.credential.as_ref().is_some_and(|own| matches!(own.role, Role::Admin | Role::SuperAdmin))
        };
        let diallers: Vec<_> =
            reach.cluster.links.iter().filter(is_admin).filter_map(|link| reach.link(link)).collect();
        let started = Instant::now();
        loop {
            let mut is_settled = true;
            for dialler in diallers.iter().map(|dialler| Dialler { timeout: dialler.timeout * 6, ..dialler.clone() }) {
                match dialler.request("GET", "/api/v1/namespaces/kube-system/secrets?limit=1", NAMES_ONLY, b"").status {
                    200 => return Ok(Some(Api { dialler, patience })),
                    status => is_settled &= matches!(status, 401 | 403),
                }
            }
            if is_settled {
                return Ok(None);
            }
            if started.elapsed() >= patience {
                return Err(Error::io(
                    "the Kubernetes API",
                    "does not answer, so the rotation cannot see what depends on the old CA",
                ));
            }
            std::thread::sleep(PAUSE);
        }
    }

    /// Null if there is no such object.
    fn get(&self, path: &str, headers: &str) -> Result<Value> {
        let started = Instant::now();
        let mut reply = self.dialler.request("GET", path, headers, b"");
        // A server that has just restarted refuses lists until it has filled its caches.
        while matches!(reply.status, 0 | 429 | 500..) && started.elapsed() < self.patience {
            std::thread::sleep(PAUSE);
            reply = self.dialler.request("GET", path, headers, b"");
        }
        match reply.status {
            200 if reply.stop.is_none() && reply.rejections.is_empty() => match reply.json() {
                object @ Value::Object(_) => Ok(object),
                _ => Err(Error::io(path, "the API server's answer is cut short, or is not JSON")),
            },
            404 => Ok(Value::Null),
            0 => Err(Error::io(path, "the API server does not answer")),
            status => Err(Error::io(path, format!("the API server answers with status {status}"))),
        }
    }

    fn list(&self, path: &str, headers: &str, mut visit: impl FnMut(&Value)) -> Result<()> {
        let mut next = String::new();
        loop {
            let page = self.get(&format!("{path}&limit={PAGE_SIZE}&continue={next}"), headers)?;
            items(&page["items"]).iter().for_each(&mut visit);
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

    /// What Secrets and ConfigMaps hold of the rotation. Each page is dropped before the next is read.
    pub fn stored(&self, rotation: &Rotation) -> Result<Vec<Stored>> {
        let mut found = Vec::new();
        for (kind, path) in [(ObjectKind::Secret, OTHER_SECRETS), (ObjectKind::ConfigMap, "/api/v1/configmaps?")] {
            self.list(path, "", |item| found.extend(object::stored_in(kind, item, rotation, Time::now())))?;
        }
        Ok(found)
    }

    /// Those that have not ended.
    pub fn pods(&self) -> Result<Vec<Pod>> {
        let mut pods = Vec::new();
        self.list(PODS, "", |pod| pods.push(Pod::parse(pod)))?;
        Ok(pods)
    }

    /// The token Secrets whose token some other key signed.
    pub fn token_secrets_without(&self, key: &PublicKey) -> Result<Vec<String>> {
        let mut names = Vec::new();
        self.list(TOKEN_SECRETS, "", |secret| {
            let token = pem::from_base64(text(&secret["data"]["token"]).as_bytes()).unwrap_or_default();
            if !token.is_empty() && !token::is_signed_by(&String::from_utf8_lossy(&token), key) {
                names.push(name(secret));
            }
        })?;
        Ok(names)
    }

    /// The system that owns the cluster's CAs, and a Node that shows it.
    pub fn manager(&self) -> Result<Option<(&'static Manager, String)>> {
        let mut found = None;
        self.list("/api/v1/nodes?", NAMES_ONLY, |node| {
            let annotations = &node["metadata"]["annotations"];
            if let Some(manager) = MANAGERS.iter().find(|manager| annotations[manager.annotation].is_string()) {
                found.get_or_insert((manager, name(node)));
            }
        })?;
        Ok(found)
    }

    /// Each running API server keeps its own address in the `kubernetes` Service.
    pub fn server_addresses(&self) -> Result<Vec<String>> {
        let endpoints = self.get(API_SERVERS, "")?;
        let addresses = items(&endpoints["subsets"]).iter().flat_map(|subset| items(&subset["addresses"]));
        Ok(addresses.map(|address| text(&address["ip"]).into()).collect())
    }

    /// Waits until pods are handed the `new` CA, and returns those that started before.
    pub fn pods_without(&self, new: &Certificate) -> Result<Vec<String>> {
        let started = Instant::now();
        let map = loop {
            let map = self.get(ROOT_CA, "")?;
            if Material::parse(map["data"]["ca.crt"].as_str().unwrap_or("").as_bytes())
                .certificates()
                .any(|ca| ca == new)
            {
                break map;
            }
            if started.elapsed() >= self.patience {
                return Err(Error::refused(
                    "kube-root-ca.crt does not hold the new CA yet, so pods would not trust the API server; is a controller manager at work? --force goes on",
                ));
            }
            std::thread::sleep(PAUSE);
        };
        let published = object::last_change(&map).unwrap_or_else(Time::now);
        let mut older = Vec::new();
        self.list(PODS, "", |pod| {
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
                self.dialler
                    .request("PUT", path, "Content-Type: application/json\r\n", new.to_string().as_bytes())
                    .status
            };
            if status == 200 {
                return Ok(());
            }
        }
        Err(Error::io(path, format!("the API server refuses the update with status {status}")))
    }
}
