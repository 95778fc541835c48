//! What a cluster's Kubernetes objects say, apart from the values that hold certificates and keys.
//!
//! It holds no secret and no command line, so bundles store it as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::setup::Setup;
use crate::model::{ObjectKind, ObjectName, Omission};
use crate::x509::{Certificate, Host};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Objects {
    /// Those whose values the node has as files.
    pub metadata: BTreeMap<ObjectName, Metadata>,
    /// The API has said that these do not exist. A dump proves no such thing.
    pub absent: BTreeSet<ObjectName>,
    /// The API has refused to show these.
    pub forbidden: BTreeSet<ObjectName>,
    /// If not, some webhook may trust a Secret without kubepki knowing.
    pub knows_every_caller: bool,
    pub callers: Vec<Caller>,
    /// Those that serve a caller, or run etcd or an API server.
    pub pods: Vec<Pod>,
    pub routes: Vec<Route>,
    /// The workloads that mount each object.
    pub mounted_by: BTreeMap<ObjectName, Vec<ObjectName>>,
    pub metrics_servers: Vec<MetricsServer>,
    pub system: SystemSettings,
    pub tokens: Vec<LegacyToken>,
    pub omissions: Vec<Omission>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Metadata {
    /// It came from a cluster, and not from a chart. Until then, a job or a controller may still fill it in.
    pub is_installed: bool,
    pub is_immutable: bool,
    /// It is a Secret of the type `kubernetes.io/tls`.
    pub is_tls: bool,
    /// What would undo a change at once.
    pub controller: Option<Ownership>,
    /// What would undo it at its next run.
    pub deployer: Option<Ownership>,
    /// The Secret of the CA that cert-manager would issue it from now.
    pub issuing_ca: Option<ObjectName>,
    /// The Secret whose `ca.crt` cert-manager copies into its bundles.
    pub injected_from: Option<ObjectName>,
    pub has_unfinished_change: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ownership {
    pub owner: String,
    pub advice: String,
}

/// A webhook, a conversion webhook or an APIService.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Caller {
    /// The path of its `caBundle`.
    pub bundle: Arc<str>,
    /// As the API server verifies it.
    pub host: String,
    pub port: u16,
    /// There is none if it is called by URL.
    pub service: Option<ObjectName>,
    pub skips_verification: bool,
    /// What stops working when a call fails.
    pub blocks: String,
    pub reach: Reach,
}

/// Where a call ends up.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Reach {
    Pods(Vec<Backend>),
    /// The API server cannot even connect. It goes on from the Service's name.
    Nowhere(String),
    /// With what would show it.
    Unknown(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Backend {
    /// An index into [`Objects::pods`].
    pub pod: usize,
    pub port: u16,
    /// `None` if no Secret is seen to hold what it serves.
    pub pair: Option<Pair>,
}

/// The paths of a certificate and its key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Pair {
    pub cert: String,
    pub key: String,
    /// The flag or field that leads to them.
    pub setting: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Pod {
    pub name: ObjectName,
    pub workload: Option<ObjectName>,
    /// If not, it is what its workload's template would give.
    pub exists: bool,
    pub is_ready: bool,
    pub address: PodAddress,
    /// Its etcd or API server.
    pub setup: Option<Setup>,
    /// The paths of the keys that it mounts with `subPath`, and so never sees change.
    pub frozen: Vec<String>,
    /// Whether etcd's data outlives it.
    pub keeps_data: bool,
}

impl Pod {
    /// The object in which a person would change its settings.
    pub fn written_in(&self) -> &ObjectName {
        self.workload.as_ref().unwrap_or(&self.name)
    }
}

/// How a pod is known on the cluster's network. Names end before the cluster's domain, as in `a.peers.shop.svc`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PodAddress {
    pub ip: Option<IpAddr>,
    /// These lead to its own address.
    pub names: Vec<String>,
    /// Its address leads to these.
    pub reverse_names: Vec<String>,
    /// The Services that pass connections on to it: a name, its port, and the pod's port.
    pub behind: Vec<(String, u16, u16)>,
    /// If not, a Service that was not given may add names.
    pub is_complete: bool,
}

/// One certificate of an Ingress or a Gateway.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Route {
    pub object: ObjectName,
    pub secret: ObjectName,
    pub hosts: Vec<String>,
    pub port: u16,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct MetricsServer {
    pub workload: ObjectName,
    pub trust: KubeletTrust,
    /// Whether it dials a node's address, and not its name.
    pub prefers_address: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum KubeletTrust {
    Anything,
    ClusterCa,
    OtherFile,
}

/// From the ConfigMaps of kubeadm and the API server.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SystemSettings {
    pub dns_domain: Option<String>,
    /// The names that kubeadm gives a new API server, apart from its node's own. `None` without `kubeadm-config`.
    pub api_names: Option<Vec<String>>,
    /// Each kubeconfig's path, and the host that it dials.
    pub endpoints: Vec<(Arc<str>, String)>,
    /// Aggregated APIs take the front proxy under these. If there are none, they take any.
    pub proxy_names: Vec<String>,
    /// The `kid` of each key with which the API server verifies tokens, if it has said.
    pub token_key_ids: Vec<String>,
    /// The fingerprints of the CAs by which kubepki itself verified the API server.
    pub verified_by: Vec<String>,
}

/// A Secret of the type `kubernetes.io/service-account-token`. The token is not kept.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LegacyToken {
    pub secret: ObjectName,
    pub key_id: Option<String>,
    /// The API server refuses it, since it went unused for too long.
    pub is_invalidated: bool,
}

/// What the nodes' files say, if they were given and are of the same cluster as the objects.
#[derive(Debug, Default)]
pub(crate) struct ControlPlane {
    pub api_servers: Vec<ApiServerFiles>,
    /// The `kid` of each key with which they verify tokens.
    pub token_key_ids: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct ApiServerFiles {
    pub node: Arc<str>,
    /// What it serves. It is empty if that cannot be loaded, or is not from a CA that the node trusts.
    pub chain: Vec<Certificate>,
    /// The CA of that chain.
    pub ca: Option<Certificate>,
    /// Those of the node, which kubeadm adds by itself.
    pub own_names: Vec<Host>,
    /// What it presents to aggregated APIs, if its own settings accept that.
    pub proxy_chain: Vec<Certificate>,
}

impl Objects {
    /// Whether every index leads somewhere. Only a damaged bundle's do not.
    pub fn is_consistent(&self) -> bool {
        self.callers.iter().all(|caller| match &caller.reach {
            Reach::Pods(backends) => backends.iter().all(|backend| backend.pod < self.pods.len()),
            Reach::Nowhere(_) | Reach::Unknown(_) => true,
        })
    }

    pub fn metadata_at(&self, path: &str) -> Option<&Metadata> {
        self.metadata.get(&ObjectName::of(path)?)
    }

    pub fn secrets_in(
        &self,
        namespace: &str,
    ) -> impl Iterator<Item = (&ObjectName, &Metadata)> + use<'_> {
        let first = ObjectName::new(ObjectKind::Secret, namespace, "");
        let following = self.metadata.range(first.clone()..);
        following.take_while(move |(name, _)| {
            name.kind == first.kind && name.namespace == first.namespace
        })
    }

    /// Whether a key that the node lacks is lacking in the cluster too.
    pub fn is_known_to_lack(&self, path: &str) -> bool {
        let Some(object) = ObjectName::of(path) else {
            return false;
        };
        match self.metadata.get(&object) {
            Some(metadata) => metadata.is_installed,
            None => self.absent.contains(&object),
        }
    }

    /// Why the key at `path` was not seen. It goes on from the key's name.
    pub fn why_unseen(&self, path: &str) -> String {
        match ObjectName::of(path) {
            Some(object) if self.forbidden.contains(&object) => format!(
                "may not be read; that needs the verb get on {} in the namespace {}",
                object.kind.resource(),
                object.namespace
            ),
            Some(object) if self.metadata.contains_key(&object) => {
                "has a value that is left out, or not filled in yet".into()
            }
            Some(_) => "is not among the objects given".into(),
            None => "lies in a volume that kubepki cannot read".into(),
        }
    }
}
