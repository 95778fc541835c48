//! What a bundle holds in place of units, manifests, scripts and balancers' files. These types are its stored format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::Omission;

/// What kubepki read from one node's configuration.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub programs: Vec<StoredProgram>,
    pub problems: Vec<StoredProblem>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omissions: Vec<Omission>,
    /// For each installer that has a supervisor, the variables of its table as they are on this node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub installer_values: BTreeMap<String, BTreeMap<String, String>>,
    pub floating: Vec<String>,
    pub balancers: Vec<StoredBalancer>,
    /// Any number of balancers may share one group.
    pub backend_groups: Vec<Vec<StoredEndpoint>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StoredProgram {
    pub kind: String,
    pub name: Arc<str>,
    pub launch: StoredLaunch,
    /// The namespace, then the name.
    pub pod: Option<(String, String)>,
    pub settings: Vec<StoredSetting>,
    pub mounts: Option<Vec<(String, String)>>,
    pub working_directory: String,
    pub version: Option<(u32, u32, u32)>,
    pub user: Option<String>,
    pub is_assumed: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum StoredLaunch {
    StaticPod(Arc<str>),
    Unit(String),
    Command(String),
    Unmanaged,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StoredSetting {
    pub name: String,
    pub value: String,
    pub origin: StoredOrigin,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum StoredOrigin {
    Written {
        path: Arc<str>,
        line: u32,
        name: String,
    },
    Process {
        pid: u32,
        name: String,
    },
    Default(String),
    Convention(String),
    Found,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StoredProblem {
    pub rule: String,
    pub severity: String,
    pub detail: String,
    pub path: String,
    pub message: String,
    pub origin: StoredOrigin,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StoredBalancer {
    pub listens: StoredEndpoint,
    pub ends_tls: bool,
    pub backend_group: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StoredEndpoint {
    pub host: String,
    pub port: u16,
    pub origin: StoredOrigin,
}
