//! Whether a cluster is well enough to be touched while nobody watches.

use std::time::Duration;

use serde_json::Value;

use crate::check::rules::files::FileMalformed;
use crate::check::{CheckOptions, Finding, Report};
use crate::cluster::Cluster;
use crate::config::objects::json::{items, name, text};
use crate::config::url::Url;
use crate::error::Result;
use crate::live::admin_api::AdminApi;
use crate::live::check::cluster::check;
use crate::live::dial::connector::Connector;
use crate::live::dial::dialler::Dialler;
use crate::live::health::roll_call::RollCall;
use crate::live::options::LiveOptions;
use crate::model::Severity;
use crate::snapshot::Snapshot;
use crate::source::Sources;
use crate::store::api::Query;
use crate::text::some_of;
use crate::time::Time;
use crate::x509::Host;

const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";

/// What is wrong, if anything. It looks beyond the nodes given, since those are usually one.
pub(super) fn ailment(
    sources: &Sources,
    snapshot: &Snapshot,
    live: &LiveOptions,
) -> Result<Option<String>> {
    let report = check(sources, snapshot, &CheckOptions::at(Time::now()), live)?;
    if let Some(error) = first_error(&report) {
        return Ok(Some(error));
    }
    let cluster = Cluster::derive(snapshot);
    let connector = Connector::new(sources, &cluster, live.timeout);
    let silent = RollCall::take(&connector).silent;
    if !silent.is_empty() {
        return Ok(Some(format!("etcd does not serve on {}", some_of(silent))));
    }
    Ok(match unready_api_servers(&connector) {
        Ok(nodes) if nodes.is_empty() => None,
        Ok(nodes) => Some(format!("the API server is not ready on {}", some_of(nodes))),
        Err(error) => Some(error.to_string()),
    })
}

/// A user's own broken kubeconfig is none of the cluster's.
pub(super) fn first_error(report: &Report) -> Option<String> {
    let is_of_cluster = |finding: &&Finding| {
        finding.severity == Severity::Error && !finding.is(FileMalformed::UsersKubeconfig)
    };
    let error = report.findings.iter().find(is_of_cluster)?;
    Some(format!(
        "{} on {}: {}",
        error.rule, error.node, error.message
    ))
}

/// No file of a node names the other API servers, so the Nodes' labels do.
fn unready_api_servers(connector: &Connector) -> Result<Vec<String>> {
    let mut machines = connector.cluster.machines.iter();
    let own =
        machines.find_map(|machine| connector.for_server_as_client(&machine.api.as_ref()?.server));
    let Some(own) = own else {
        return Ok(Vec::new());
    };
    let Some(api) = AdminApi::connect(connector, Duration::ZERO)? else {
        return Ok(Vec::new());
    };
    let mut unready = Vec::new();
    api.list(
        Query::at("/api/v1/nodes").with_labels(CONTROL_PLANE_LABEL),
        |node| {
            if let Some(address) = internal_address(node) {
                let url = Url::https(address, own.url.port);
                let dialler = Dialler::new(own.via, url, own.timeout).presenting(own.cert.clone());
                // A refusal proves that it runs.
                if !(200..500).contains(&dialler.get("/readyz").status) {
                    unready.push(name(node));
                }
            }
        },
    )?;
    Ok(unready)
}

fn internal_address(node: &Value) -> Option<Host> {
    let mut addresses = items(&node["status"]["addresses"]).iter();
    let internal = addresses.find(|address| address["type"] == "InternalIP")?;
    Some(Host::parse(text(&internal["address"])))
}
