//! What the nodes' files tell about the objects, if both are of one cluster.

use super::system::root_cas;
use crate::cluster::derive::Cluster;
use crate::cluster::machine::{ApiServer, Machine};
use crate::config::token;
use crate::snapshot::Node;
use crate::snapshot::objects::{ApiServerFiles, ControlPlane};
use crate::x509::{Certificate, anchor, leads_to};

/// `None` unless an API server of `nodes` trusts a CA that the objects' cluster hands to its pods, or by which
/// kubepki has reached it. A kubeconfig's current context is often another cluster.
pub(crate) fn control_plane_of(nodes: &Cluster, objects: &Node) -> Option<ControlPlane> {
    let mut found = ControlPlane::default();
    for machine in &nodes.machines {
        if let Some(api) = &machine.api
            && shares_ca(machine, objects)
        {
            found.api_servers.push(files_of(machine, api));
            let keys = api
                .server
                .token_keys
                .iter()
                .flat_map(|file| file.public_keys());
            found
                .token_key_ids
                .extend(keys.map(|key| token::key_id(&key)));
        }
    }
    (!found.api_servers.is_empty()).then_some(found)
}

/// Objects that name no CA of their cluster, as a chart's, may be of any.
pub(crate) fn may_be_of_nodes(machines: &[Machine], objects: &Node) -> bool {
    root_cas(objects).is_empty() || machines.iter().any(|machine| shares_ca(machine, objects))
}

fn shares_ca(machine: &Machine, objects: &Node) -> bool {
    let roots = root_cas(objects);
    let handed_out: Vec<&Certificate> = roots
        .iter()
        .take(1)
        .flat_map(|(_, content)| content.material().certificates())
        .collect();
    let verified_by = objects
        .objects
        .as_ref()
        .map_or(&[][..], |objects| &objects.system.verified_by);
    let pools = machine.pools().filter(|pool| !pool.is_optional);
    pools
        .flat_map(|pool| pool.material.certificates())
        .any(|ca| {
            handed_out.iter().any(|root| root.is_same_authority(ca))
                || verified_by.contains(&ca.fingerprint())
        })
}

fn files_of(machine: &Machine, api: &ApiServer) -> ApiServerFiles {
    let mut chain = api
        .server
        .credential
        .as_ref()
        .map(|pair| pair.chain())
        .unwrap_or_default();
    let mut pools = machine.pod_trust.iter().chain(machine.pools());
    let ca = pools.find_map(|pool| anchor(&pool.certificates(), &chain).cloned());
    if ca.is_none() {
        chain.clear();
    }
    let proxy_chain = api.front_proxy.as_ref().and_then(|proxy| {
        let chain = proxy.client.credential.as_ref()?.chain();
        leads_to(&proxy.server.trust.file()?.certificates(), &chain).then_some(chain)
    });
    ApiServerFiles {
        node: machine.name.clone(),
        chain,
        ca,
        own_names: machine.names.clone(),
        proxy_chain: proxy_chain.unwrap_or_default(),
    }
}
