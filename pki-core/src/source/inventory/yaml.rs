//! The YAML format of an inventory.

use super::model::{Inventory, Variables};
use crate::config::yaml::Yaml;

pub(super) fn add(inventory: &mut Inventory, groups: &Yaml) -> Result<(), String> {
    for (name, group) in groups.entries() {
        add_group(inventory, name, group)?;
    }
    Ok(())
}

/// In the order of the file, since a later mention of a host overrides an earlier one.
fn add_group(inventory: &mut Inventory, name: &str, group: &Yaml) -> Result<(), String> {
    inventory.group(name);
    for (key, section) in group.entries() {
        let at_line = |why| format!("line {}: {why}", section.span.start.line);
        if section.is_list() && matches!(key, "vars" | "hosts" | "children") {
            return Err(at_line(format!(
                "the {key} of {name} must be a map, not a list"
            )));
        }
        // One name may stand in the place of a map.
        let nothing = Yaml::default();
        let lone = section.text().map(|name| (name, &nothing));
        for (member, value) in section.entries().chain(lone) {
            match key {
                "vars" => inventory.group(name).set_variable(member, scalar(value)),
                "hosts" => inventory
                    .add_hosts(name, member, variables(value))
                    .map_err(|why| format!("line {}: {why}", value.span.start.line))?,
                "children" => {
                    inventory.add_child(name, member);
                    add_group(inventory, member, value)?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}

pub(super) fn variables(map: &Yaml) -> Variables {
    map.entries()
        .map(|(name, value)| (name.to_string(), scalar(value).to_string()))
        .collect()
}

/// Empty for a list or a map: no variable that kubepki reads is one.
fn scalar(value: &Yaml) -> &str {
    value.text().unwrap_or("")
}
