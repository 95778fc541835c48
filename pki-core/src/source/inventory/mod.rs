//! Ansible inventories: which hosts there are, and how ssh reaches each.

mod ansible;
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
use self::model::{Inventory, Variables};
use self::nesting::Nesting;
use self::selection::Selection;
use super::local;
use crate::error::{Error, Result};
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
    let mut hosts = match &inventory.file_for_ansible {
        Some(file) => hosts_from_ansible(path).map_err(|error| {
            let name = file.file_name().unwrap_or_default().display();
            error.within(format!(
                "{name} is encrypted, or is for a script or a plugin, and"
            ))
        })?,
        None => hosts_of(&inventory, Some(path))?,
    };
    // Such a file often holds only an application's secrets, so the run goes on if Ansible cannot open it.
    if hosts.iter().any(InventoryHost::has_encrypted_file)
        && let Ok(decrypted) = hosts_from_ansible(path)
    {
        hosts = decrypted;
    }
    let failure = evaluate(path, limit, options, &mut hosts).err();
    let selection = Selection::of(&hosts, limit)?;
    omissions.extend(selection.omissions(&path.display().to_string()));
    let stores = selection.chosen.iter().map(|host| store_of(host, options));
    let stores = stores
        .collect::<Result<_>>()
        .map_err(|error| match &failure {
            Some(failure) => error.followed_by(format!("; {failure}")),
            None => error,
        })?;
    let unrelated = selection.unrelated.iter().map(|host| host.name.clone());
    Ok(InventoryNodes {
        stores,
        omissions,
        unrelated: unrelated.collect(),
    })
}

fn hosts_from_ansible(path: &Path) -> Result<Vec<InventoryHost>> {
    hosts_of(&ansible::list(path)?, None)
}

/// Has Ansible work out the templates and encrypted values that the chosen hosts need.
fn evaluate(
    path: &Path,
    limit: Option<&str>,
    options: &SshOptions,
    hosts: &mut [InventoryHost],
) -> Result<()> {
    let mut lacking = Selection::of(hosts, limit)?.chosen;
    lacking.retain(|host| !host.unevaluated(options).is_empty());
    if lacking.is_empty() {
        return Ok(());
    }
    let mut by_host = ansible::evaluate(path, &lacking, options)?;
    let is_complete = lacking.iter().all(|host| by_host.contains_key(&host.name));
    for host in hosts {
        host.evaluated = by_host.remove(&host.name).unwrap_or_default();
    }
    if is_complete {
        return Ok(());
    }
    Err(Error::input(
        "Ansible cannot work it out either; a vault needs ANSIBLE_VAULT_PASSWORD_FILE or ANSIBLE_ASK_VAULT_PASS=true",
    ))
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
    let store = SshStore::new(host.ssh_target(options)?, options);
    Ok(NodeStore::new(&host.name, facts, store))
}

/// Every host with its variables, in Ansible's order of precedence.
#[cfg(feature = "unstable")]
pub(crate) fn hosts(path: &Path) -> Result<Vec<InventoryHost>> {
    hosts_of(&files::read_inventory(path)?, Some(path))
}

/// Without `path`, the inventory has all variables already, and no `group_vars` or `host_vars` are read.
fn hosts_of(inventory: &Inventory, path: Option<&Path>) -> Result<Vec<InventoryHost>> {
    let nesting = Nesting::of(inventory)?;
    let folder = path.map(|path| match path.parent() {
        Some(parent) if !path.is_dir() => parent,
        _ => path,
    });
    let read_variables = |kind: &str, name: &str| match folder {
        Some(folder) => files::read_variables(&folder.join(kind), name),
        None => Ok(Variables::new()),
    };
    let absolute_folder: Option<Rc<str>> = folder
        .and_then(|folder| std::path::absolute(folder.join(".")).ok())
        .map(|folder| folder.to_string_lossy().into());
    let mut inline_variables = BTreeMap::new();
    let mut file_variables = BTreeMap::new();
    for name in nesting.all_groups() {
        if let Some(group) = inventory.groups.get(name) {
            inline_variables.insert(name, Rc::new(group.variables.clone()));
        }
        let variables = read_variables("group_vars", name)?;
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
        let variables = read_variables("host_vars", name)?;
        layers.push(Rc::new(variables));
        hosts.push(InventoryHost {
            name: name.clone(),
            groups: groups.into_iter().map(String::from).collect(),
            layers,
            inventory_folder: absolute_folder.clone(),
            evaluated: Variables::new(),
        });
    }
    Ok(hosts)
}
