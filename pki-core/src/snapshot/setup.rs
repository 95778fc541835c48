//! What a bundle holds in place of units, manifests, scripts and balancers' files. These types are its stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// What kubepki read from one node's configuration.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub programs: Vec<Program>,
    pub problems: Vec<Problem>,
    pub floating: Vec<String>,
    pub balancers: Vec<Balancer>,
    /// Any number of balancers may share one group.
    pub backend_groups: Vec<Vec<Endpoint>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Program {
    pub kind: String,
    pub name: Arc<str>,
    pub launch: Launch,
    /// The namespace, then the name.
    pub pod: Option<(String, String)>,
    pub settings: Vec<Setting>,
    pub mounts: Option<Vec<(String, String)>>,
    pub working_directory: String,
    pub version: Option<(u32, u32, u32)>,
    pub user: Option<String>,
    pub is_assumed: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Launch {
    StaticPod(Arc<str>),
    Unit(String),
    Command(String),
    Unmanaged,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Setting {
    pub name: String,
    pub value: String,
    pub origin: Origin,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Origin {
    Written { path: Arc<str>, line: u32, name: String },
    Process { pid: u32, name: String },
    Default(String),
    Convention(String),
    Found,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Problem {
    pub rule: String,
    pub severity: String,
    pub detail: String,
    pub path: String,
    pub message: String,
    pub origin: Origin,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Balancer {
    pub listens: Endpoint,
    pub ends_tls: bool,
    pub backend_group: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Endpoint {
    pub host: String,
    pub port: u16,
    pub origin: Origin,
}

/// Every detail that a fault of a configuration file or a kubeconfig can have.
const DETAILS: [&str; 14] = [
    "ambiguous",
    "by-kubepki",
    "corrupt",
    "dangling",
    "duplicate-pod",
    "empty",
    "encoding",
    "flags",
    "ignored-line",
    "invalid",
    "missing",
    "not-a-file",
    "not-given",
    "shadowed-variable",
];

/// A later kubepki may store a detail that this one does not know. The fault still counts.
pub(crate) fn detail(stored: &str) -> &'static str {
    DETAILS.into_iter().find(|detail| *detail == stored).unwrap_or("other")
}
