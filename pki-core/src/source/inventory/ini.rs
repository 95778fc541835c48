//! The INI format of an inventory.

use super::model::{Inventory, Variables};
use super::nesting::UNGROUPED;
use crate::text::without_comment;

pub(super) fn add(inventory: &mut Inventory, text: &str) -> Result<(), String> {
    let mut group = UNGROUPED;
    let mut section = "hosts";
    let lines = text.lines().flat_map(|line| line.split('\r'));
    for (index, line) in lines.enumerate() {
        let line = line.trim();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let outcome = if let Some(header) = enclosed(line, '[', ']') {
            (group, section) = header.split_once(':').unwrap_or((header, "hosts"));
            add_section(inventory, group, section)
        } else {
            match section {
                "vars" => add_variable(inventory, group, line),
                "children" => add_child(inventory, group, line),
                _ => add_hosts(inventory, group, line),
            }
        };
        outcome.map_err(|why| format!("line {}: {why}", index + 1))?;
    }
    Ok(())
}

fn add_section(inventory: &mut Inventory, group: &str, section: &str) -> Result<(), String> {
    if !matches!(section, "hosts" | "vars" | "children") {
        return Err(format!(
            "a section may end in :vars or :children, not :{section}"
        ));
    }
    inventory.group(group_name(group)?);
    Ok(())
}

fn add_child(inventory: &mut Inventory, group: &str, line: &str) -> Result<(), String> {
    inventory.add_child(group, group_name(without_comment(line).trim_end())?);
    Ok(())
}

fn group_name(text: &str) -> Result<&str, String> {
    if text.is_empty() || text.contains(|c: char| c.is_whitespace() || c == ':' || c == ']') {
        return Err("a group's name must be one word, without a colon or a bracket".into());
    }
    Ok(text)
}

fn add_hosts(inventory: &mut Inventory, group: &str, line: &str) -> Result<(), String> {
    let words = shlex::split(before_comment(line)).ok_or("a quote is not closed")?;
    let Some((pattern, assignments)) = words.split_first() else {
        return Ok(());
    };
    if pattern == "---" || pattern.ends_with(':') {
        return Err("this is no host; if the file is YAML, it is not an inventory's".into());
    }
    let mut variables = Variables::new();
    for assignment in assignments {
        let (name, value) = assignment
            .split_once('=')
            .ok_or("a host's variables must be name=value")?;
        variables.insert(name.into(), literal(value).into());
    }
    inventory.add_hosts(group, pattern, variables)
}

/// Unlike a shell, Python's shlex lets a comment start within a word.
fn before_comment(line: &str) -> &str {
    let mut open_quote = None;
    let mut characters = line.char_indices();
    while let Some((index, c)) = characters.next() {
        match (c, open_quote) {
            ('#', None) => return &line[..index],
            ('"' | '\'', None) => open_quote = Some(c),
            ('\\', None | Some('"')) => drop(characters.next()),
            _ if open_quote == Some(c) => open_quote = None,
            _ => {}
        }
    }
    line
}

fn add_variable(inventory: &mut Inventory, group: &str, line: &str) -> Result<(), String> {
    let (name, value) = line.split_once('=').ok_or("expected name=value")?;
    let group = inventory.group(group);
    group.set_variable(name.trim(), literal(value.trim()));
    Ok(())
}

/// Ansible reads a value as Python if it can. Only then are quotes and a comment dropped.
fn literal(value: &str) -> &str {
    if let Some(inside) = enclosed(value, '"', '"').or_else(|| enclosed(value, '\'', '\'')) {
        return inside;
    }
    match without_comment(value).trim_end() {
        "None" => "",
        word @ ("True" | "False") => word,
        number if number.parse::<i64>().is_ok() => number,
        _ => value,
    }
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
        let layers = &inventory.host_variables["cp2"];
        assert_eq!(layers[0]["ansible_port"], "2222");
        assert_eq!(layers[1]["ip"], "10.0.0.1");
    }

    #[test]
    fn an_error_names_its_line() {
        assert_eq!(
            parse("[etcd]\n\ncp1 root\n").unwrap_err(),
            "line 3: a host's variables must be name=value"
        );
        for text in ["[ etcd ]", "[etcd:child]", "all:", "---"] {
            assert!(parse(text).unwrap_err().starts_with("line 1: "), "{text}");
        }
    }
}
