//! The INI format of an inventory.

use super::model::{Inventory, Variables};

pub(super) fn add(inventory: &mut Inventory, text: &str) -> Result<(), String> {
    let mut group = "ungrouped";
    let mut section = "hosts";
    for (index, line) in text.lines().enumerate() {
        let line = line.trim();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some(header) = enclosed(line, '[', ']') {
            (group, section) = header.split_once(':').unwrap_or((header, "hosts"));
            inventory.group(group);
            continue;
        }
        let outcome = match section {
            "hosts" => add_hosts(inventory, group, line),
            "vars" => add_variable(inventory, group, line),
            "children" => {
                inventory.add_child(group, line.split_whitespace().next().unwrap_or(line));
                Ok(())
            }
            other => Err(format!(
                "a section may end in :vars or :children, not :{other}"
            )),
        };
        outcome.map_err(|why| format!("line {}: {why}", index + 1))?;
    }
    Ok(())
}

fn add_hosts(inventory: &mut Inventory, group: &str, line: &str) -> Result<(), String> {
    let words = shlex::split(line).ok_or("a quote is not closed")?;
    let Some((pattern, assignments)) = words.split_first() else {
        return Ok(());
    };
    let mut variables = Variables::new();
    for assignment in assignments {
        let (name, value) = assignment
            .split_once('=')
            .ok_or("a host's variables must be name=value")?;
        variables.insert(name.into(), unquoted(value).into());
    }
    inventory.add_hosts(group, pattern, variables)
}

fn add_variable(inventory: &mut Inventory, group: &str, line: &str) -> Result<(), String> {
    let (name, value) = line.split_once('=').ok_or("expected name=value")?;
    let variables = &mut inventory.group(group).variables;
    variables.insert(name.trim().into(), unquoted(value.trim()).into());
    Ok(())
}

fn unquoted(value: &str) -> &str {
    enclosed(value, '"', '"')
        .or_else(|| enclosed(value, '\'', '\''))
        .unwrap_or(value)
}

/// What stands between `open` and `close`, if at most a comment follows.
fn enclosed(text: &str, open: char, close: char) -> Option<&str> {
    let (inside, after) = text.strip_prefix(open)?.split_once(close)?;
    let after = after.trim();
    (after.is_empty() || after.starts_with('#')).then_some(inside)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Inventory, String> {
        let mut inventory = Inventory::default();
        add(&mut inventory, text)?;
        Ok(inventory)
    }

    #[test]
    fn sections_hold_hosts_variables_and_children() {
        let inventory = parse(
            "lone\n[etcd] # members\ncp[1:2]:2222 ip='10.0.0.1'\n; a comment\n\
             [etcd:vars]\nansible_user = \"root\" # who\n[k8s:children]\netcd\n",
        )
        .unwrap();
        assert_eq!(inventory.order, ["lone", "cp1", "cp2"]);
        assert_eq!(inventory.groups["ungrouped"].hosts, ["lone"]);
        assert_eq!(inventory.groups["etcd"].variables["ansible_user"], "root");
        assert_eq!(inventory.groups["k8s"].children, ["etcd"]);
        let variables = &inventory.host_variables["cp2"][0];
        assert_eq!(variables["ip"], "10.0.0.1");
        assert_eq!(variables["ansible_port"], "2222");
    }

    #[test]
    fn an_error_names_its_line() {
        assert_eq!(
            parse("[etcd]\n\ncp1 root\n").unwrap_err(),
            "line 3: a host's variables must be name=value"
        );
    }
}
