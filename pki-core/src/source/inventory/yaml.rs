//! The YAML format of an inventory.

use super::model::{Inventory, Variables};
use crate::config::yaml::Yaml;

pub(super) fn add(inventory: &mut Inventory, groups: &Yaml) -> Result<(), String> {
    for (name, group) in groups.entries() {
        let group_variables = variables(group.get("vars"));
        inventory.group(name).variables.extend(group_variables);
        for (pattern, host) in group.get("hosts").entries() {
            inventory
                .add_hosts(name, pattern, variables(host))
                .map_err(|why| format!("line {}: {why}", host.span.start.line))?;
        }
        let children = group.get("children");
        for (child, _) in children.entries() {
            inventory.add_child(name, child);
        }
        add(inventory, children)?;
    }
    Ok(())
}

/// Lists and maps are left out: no variable that kubepki reads is one.
pub(super) fn variables(map: &Yaml) -> Variables {
    map.entries()
        .filter_map(|(name, value)| Some((name.to_string(), value.text()?.to_string())))
        .collect()
}
