//! Refuses a rotation that was not given the whole cluster.

use std::collections::HashSet;

use super::nodes::short_name;
use crate::cluster::Cluster;
use crate::config::objects::json;
use crate::error::{Error, Result};
use crate::live::admin_api::{AdminApi, nodes};

use crate::live::dial::connector::Connector;
use crate::live::health::observer::Observer;
use crate::plan::rotate::Rotation;
use crate::text::{count, join, some_of};
use crate::x509::{Certificate, pem};

/// Each running API server keeps its own address here.
const API_ENDPOINTS: &str = "/api/v1/namespaces/default/endpoints/kubernetes";

/// Not even `--force` goes on without a member, since that may cost etcd its quorum.
pub(super) fn require_all_members(connector: &Connector) -> Result<()> {
    let fresh = || Connector::new(connector.sources, connector.cluster, connector.timeout);
    let observer = Observer {
        connector: fresh(),
        before: fresh(),
    };
    let missing = observer.members_not_given();
    if missing.is_empty() {
        return Ok(());
    }
    Err(Error::refused(format!(
        "a rotation needs every etcd member, and was not given {}; if it is gone for good, `etcdctl member remove` it",
        some_of(missing)
    )))
}

/// No file of an external etcd names the API servers that use it, but their keys show.
pub(super) fn require_no_kubernetes(connector: &Connector) -> Result<()> {
    // `0` follows `/` in ASCII, so this range is every key with the prefix.
    let query = serde_json::json!({
        "key": pem::to_base64(b"/registry/"),
        "range_end": pem::to_base64(b"/registry0"),
        "limit": 1,
        "keys_only": true,
    });
    for member in connector.etcd_members() {
        let Some(dialler) = connector.for_server_as_client(&member.clients) else {
            continue;
        };
        let reply = dialler.post("/v3/kv/range", "", query.to_string().as_bytes());
        if reply.json()["kvs"].is_array() {
            return Err(Error::refused(format!(
                "etcd on {} holds a Kubernetes cluster under /registry, and none of its API servers was given: add \
                 the control planes; --force cuts them off",
                connector.cluster.machines[member.clients.node].name
            )));
        }
    }
    Ok(())
}

/// No file names the workers, so only the API can tell that one was left out.
pub(super) fn require_all_nodes(
    api: &AdminApi,
    cluster: &Cluster,
    rotation: &Rotation,
) -> Result<()> {
    if !replaces_client_ca(cluster, rotation) {
        return Ok(());
    }
    let mut given = HashSet::new();
    for machine in &cluster.machines {
        given.insert(short_name(&machine.name));
        given.insert(short_name(&machine.node_name));
    }
    let mut absent = api.names(nodes())?;
    absent.retain(|node| !given.contains(&short_name(node)));
    if absent.is_empty() {
        return Ok(());
    }
    Err(Error::refused(format!(
        "a rotation needs every node, and was not given {}; --force cuts them off",
        some_of(absent)
    )))
}

/// Whether the rotation touches the CA with which API servers verify their clients, kubelets among them.
fn replaces_client_ca(cluster: &Cluster, rotation: &Rotation) -> bool {
    let is_rotated = |ca: &Certificate| rotation.cas.iter().any(|change| change.concerns(ca));
    let mut ca_files = cluster
        .machines
        .iter()
        .filter_map(|machine| machine.api.as_ref()?.server.trust.file());
    ca_files.any(|file| file.material.certificates().any(is_rotated))
}

/// By number, since a server may advertise an address that none of its files states.
pub(super) fn require_all_api_servers(api: &AdminApi, cluster: &Cluster) -> Result<()> {
    let endpoints = api.get(API_ENDPOINTS)?;
    let mut running = Vec::new();
    for subset in json::items(&endpoints["subsets"]) {
        for address in json::items(&subset["addresses"]) {
            running.push(json::text(&address["ip"]));
        }
    }
    let given = cluster
        .machines
        .iter()
        .filter(|machine| machine.api.is_some())
        .count();
    if running.len() <= given {
        return Ok(());
    }
    Err(Error::refused(format!(
        "the cluster has API servers at {}, and the rotation was given only {}; --force cuts the others off",
        join(running, ", "),
        count(given, "API server")
    )))
}
