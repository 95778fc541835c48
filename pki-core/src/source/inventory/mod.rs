//! Ansible inventories: which hosts there are, and how ssh reaches each.

mod files;
mod host;
mod ini;
mod limit;
mod model;
mod nesting;
mod range;
mod yaml;

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use self::host::InventoryHost;
use self::limit::HostLimit;
use self::nesting::Nesting;
use super::local;
use crate::error::{Error, Result};
use crate::snapshot::Facts;
use crate::store::{DiskStore, NodeStore, SshOptions, SshStore};

/// Those of kubespray, kubeadm-ha, kubeasz and openshift-ansible, with `_` for `-`.
const CLUSTER_GROUPS: &[&str] = &[
    "etcd",
    "kube_control_plane",
    "kube_master",
    "kube_node",
    "kube_worker",
    "calico_rr",
    "k8s_cluster",
    "lb",
    "new_master",
    "new_worker",
    "new_etcd",
    "masters",
    "nodes",
    "new_masters",
    "new_nodes",
];

/// The hosts that `limit` names. Without one, those of the cluster's groups; or all, if there are no such groups.
pub(super) fn stores(
    path: &Path,
    limit: Option<&str>,
    options: &SshOptions,
) -> Result<Vec<NodeStore>> {
    let mut hosts = hosts(path)?;
    let selection = HostLimit::parse(limit.unwrap_or(""))?;
    // A limit that only takes hosts away does not bring in those outside the cluster.
    if !selection.names_hosts() && hosts.iter().any(is_in_cluster) {
        hosts.retain(is_in_cluster);
    }
    hosts.retain(|host| selection.selects(host));
    if hosts.is_empty() {
        return Err(Error::usage(match limit {
            Some(limit) => format!("no host matches {limit:?}"),
            None => "lists no host".into(),
        }));
    }
    hosts.iter().map(|host| store_of(host, options)).collect()
}

fn is_in_cluster(host: &InventoryHost) -> bool {
    host.groups
        .iter()
        .any(|group| CLUSTER_GROUPS.contains(&group.replace('-', "_").as_str()))
}

fn store_of(host: &InventoryHost, options: &SshOptions) -> Result<NodeStore> {
    let addresses = host.addresses();
    if host.is_local()? {
        let facts = Facts {
            addresses,
            ..local::facts()
        };
        return Ok(NodeStore::new(&host.name, facts, DiskStore::new("/")));
    }
    let facts = Facts {
        addresses,
        is_live: true,
        ..Facts::default()
    };
    let store = SshStore::new(host.ssh_target()?, options);
    Ok(NodeStore::new(&host.name, facts, store))
}

/// Every host with its variables, in Ansible's order of precedence.
pub(crate) fn hosts(path: &Path) -> Result<Vec<InventoryHost>> {
    let inventory = files::read_inventory(path)?;
    let nesting = Nesting::of(&inventory)?;
    let folder = if path.is_dir() {
        path
    } else {
        path.parent().unwrap_or(path)
    };

    let mut inline_variables = BTreeMap::new();
    let mut file_variables = BTreeMap::new();
    for name in nesting.all_groups() {
        if let Some(group) = inventory.groups.get(name) {
            inline_variables.insert(name, Rc::new(group.variables.clone()));
        }
        let variables = files::read_variables(&folder.join("group_vars"), name)?;
        file_variables.insert(name, Rc::new(variables));
    }

    let mut hosts = Vec::new();
    for name in &inventory.order {
        let groups = nesting.groups_of(name);
        let mut layers = Vec::new();
        for by_group in [&inline_variables, &file_variables] {
            for group in &groups {
                layers.extend(by_group.get(group).cloned());
            }
        }
        layers.extend(inventory.host_variables[name].iter().cloned());
        let variables = files::read_variables(&folder.join("host_vars"), name)?;
        layers.push(Rc::new(variables));
        hosts.push(InventoryHost {
            name: name.clone(),
            groups: groups.into_iter().map(String::from).collect(),
            layers,
        });
    }
    Ok(hosts)
}
