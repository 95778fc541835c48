//! The stored format of a bundle: an index, `nodes/N.json` for each node, and its files under `nodes/N/`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::config::kubeadm::Topology;
use crate::model::Omission;
use crate::snapshot::objects::Objects;
use crate::snapshot::setup::Setup;
use crate::snapshot::{Facts, Snapshot, Stat};
use crate::time::Time;
use crate::x509::Host;

pub(super) const INDEX_PATH: &str = "kubepki-bundle.json";
pub(super) const VERSION: u32 = 2;

/// Where the [`StoredNode`] of the index's node `number` is.
pub(super) fn node_path(number: usize) -> String {
    format!("nodes/{number}.json")
}

/// Where that node's file is, given its real path.
pub(super) fn file_path(number: usize, real: &str) -> String {
    format!("nodes/{number}{real}")
}

#[derive(Serialize, Deserialize)]
pub(super) struct BundleIndex {
    version: u32,
    pub nodes: Vec<String>,
    etcd_members: Vec<(String, String)>,
    #[serde(default)]
    member_aliases: Vec<(String, String)>,
    api_names: Vec<String>,
    service_range: Option<String>,
    dns_domain: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omissions: Vec<Omission>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredNode {
    pub facts: Facts,
    /// The path on the node, then the path that the user had.
    pub mounts: Vec<(String, String)>,
    pub folders: BTreeMap<Arc<str>, Vec<String>>,
    #[serde(default)]
    pub unlisted: BTreeMap<Arc<str>, String>,
    pub files: BTreeMap<Arc<str>, StoredEntry>,
    /// Version 1 has none, and holds the configuration's text.
    pub setup: Option<Arc<Setup>>,
    /// Set for the last node, if that is the cluster's objects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objects: Option<Arc<Objects>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum StoredEntry {
    File(StoredFile),
    Dangling(Arc<str>),
    Unreadable(String),
    Refused(String),
    Unseen,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredFile {
    pub real: Arc<str>,
    pub stat: Stat,
    pub modified: Option<Time>,
    /// The detail and the message, if it is named as a kubeconfig and is not a sound one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flaw: Option<(String, String)>,
}

impl BundleIndex {
    pub fn of(snapshot: &Snapshot) -> BundleIndex {
        let topology = &snapshot.topology;
        BundleIndex {
            version: VERSION,
            nodes: snapshot
                .nodes
                .iter()
                .chain(&snapshot.objects)
                .map(|node| node.name.to_string())
                .collect(),
            etcd_members: stored_hosts(&topology.etcd_members),
            member_aliases: stored_hosts(&topology.member_aliases),
            api_names: topology.api_names.iter().map(Host::to_string).collect(),
            service_range: topology.service_range.clone(),
            dns_domain: topology.dns_domain.clone(),
            omissions: snapshot.omissions.clone(),
        }
    }

    pub fn into_topology(self) -> Topology {
        let api_names = self.api_names.iter().map(|name| Host::parse(name));
        Topology {
            etcd_members: parsed_hosts(self.etcd_members),
            member_aliases: parsed_hosts(self.member_aliases),
            api_names: api_names.collect(),
            service_range: self.service_range,
            dns_domain: self.dns_domain,
            ..Topology::default()
        }
    }
}

fn stored_hosts(members: &[(String, Host)]) -> Vec<(String, String)> {
    members
        .iter()
        .map(|(name, host)| (name.clone(), host.to_string()))
        .collect()
}

fn parsed_hosts(members: Vec<(String, String)>) -> Vec<(String, Host)> {
    members
        .into_iter()
        .map(|(name, host)| (name, Host::parse(&host)))
        .collect()
}
