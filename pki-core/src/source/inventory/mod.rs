//! Ansible inventories: which hosts there are, and how ssh reaches each.

mod files;
mod host;
mod ini;
mod limit;
mod model;
mod nesting;
mod range;
mod selection;
mod yaml;

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use self::host::InventoryHost;
use self::model::Inventory;
use self::nesting::Nesting;
use self::selection::Selection;
use super::local;
use crate::error::Result;
use crate::model::Omission;
use crate::snapshot::Facts;
use crate::store::{DiskStore, NodeStore, SshOptions, SshStore};

/// What an inventory adds to the sources.
pub(super) struct InventoryNodes {
    pub stores: Vec<NodeStore>,
    pub omissions: Vec<Omission>,
    /// The hosts that were left out without the user's asking, since they are in no group of a cluster.
    pub unrelated: Vec<String>,
}

pub(super) fn open(
    path: &Path,
    limit: Option<&str>,
    options: &SshOptions,
) -> Result<InventoryNodes> {
    let mut inventory = files::read_inventory(path)?;
    let mut omissions = std::mem::take(&mut inventory.skipped_files);
    let hosts = hosts_of(&inventory, path)?;
    let selection = Selection::of(&hosts, limit)?;
    omissions.extend(selection.omissions(&path.display().to_string()));
    let stores = selection.chosen.iter().map(|host| store_of(host, options));
    let unrelated = selection.unrelated.iter().map(|host| host.name.clone());
    Ok(InventoryNodes {
        stores: stores.collect::<Result<_>>()?,
        omissions,
        unrelated: unrelated.collect(),
    })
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
#[cfg(feature = "unstable")]
pub(crate) fn hosts(path: &Path) -> Result<Vec<InventoryHost>> {
    hosts_of(&files::read_inventory(path)?, path)
}

fn hosts_of(inventory: &Inventory, path: &Path) -> Result<Vec<InventoryHost>> {
    let nesting = Nesting::of(inventory)?;
    let folder = if path.is_dir() {
        path
    } else {
        path.parent().unwrap_or(path)
    };

    let absolute_folder: Rc<str> = std::path::absolute(folder.join("."))
        .map_or_else(|_| ".".into(), |folder| folder.to_string_lossy().into());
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
            inventory_folder: absolute_folder.clone(),
        });
    }
    Ok(hosts)
}
