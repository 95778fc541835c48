//! The two text formats of an Ansible inventory.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::config::yaml::Yaml;

/// Ansible itself takes minutes over more.
const MAX_HOSTS: usize = 100_000;

/// Each time that a host is named, or is in a group.
pub(super) const MAX_MENTIONS: usize = 2_000_000;

pub(super) type Variables = BTreeMap<String, String>;

#[derive(Debug, Default)]
pub(super) struct Group {
    pub hosts: Vec<String>,
    pub children: Vec<String>,
    pub variables: Variables,
}

#[derive(Debug, Default)]
pub(super) struct Inventory {
    /// In the order of first mention.
    pub order: Vec<String>,
    /// The variables of each line that names the host. The hosts of one range share them.
    pub hosts: BTreeMap<String, Vec<Rc<Variables>>>,
    mentions: usize,
    pub groups: BTreeMap<String, Group>,
}

impl Inventory {
    pub fn add_ini(&mut self, text: &str) -> Result<(), String> {
        let (mut group, mut part) = ("ungrouped".to_string(), "hosts".to_string());
        for (number, line) in
            (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with(['#', ';']))
        {
            let at = |why: String| format!("line {number}: {why}");
            let header = line
                .strip_prefix('[')
                .and_then(|rest| rest.split_once(']'))
                .filter(|(_, after)| after.trim().is_empty() || after.trim().starts_with('#'));
            if let Some((name, _)) = header {
                (group, part) = name
                    .split_once(':')
                    .map_or((name.into(), "hosts".into()), |(name, part)| (name.into(), part.into()));
                self.groups.entry(group.clone()).or_default();
                continue;
            }
            match part.as_str() {
                "hosts" => {
                    let words = shlex::split(line).ok_or_else(|| at("a quote is not closed".into()))?;
                    let Some((pattern, pairs)) = words.split_first() else { continue };
                    let pair = |word: &String| {
                        word.split_once('=')
                            .map(|(name, value)| (name.into(), unquoted(value)))
                            .ok_or_else(|| at("a host's variables must be name=value".into()))
                    };
                    self.add_hosts(&group, pattern, pairs.iter().map(pair).collect::<Result<_, _>>()?).map_err(at)?;
                }
                "children" => self.add_child(&group, line.split_whitespace().next().unwrap_or(line)),
                "vars" => {
                    let (name, value) = line.split_once('=').ok_or_else(|| at("expected name=value".into()))?;
                    self.groups
                        .entry(group.clone())
                        .or_default()
                        .variables
                        .insert(name.trim().into(), unquoted(value.trim()));
                }
                other => return Err(at(format!("a section may end in :vars or :children, not :{other}"))),
            }
        }
        Ok(())
    }

    pub fn add_yaml(&mut self, groups: &Yaml) -> Result<(), String> {
        for (name, group) in groups.entries() {
            self.groups.entry(name.into()).or_default().variables.extend(variables(group.get("vars")));
            for (pattern, own) in group.get("hosts").entries() {
                self.add_hosts(name, pattern, variables(own))
                    .map_err(|why| format!("line {}: {why}", own.span.start.line))?;
            }
            group.get("children").entries().for_each(|(child, _)| self.add_child(name, child));
            self.add_yaml(group.get("children"))?;
        }
        Ok(())
    }

    fn add_child(&mut self, group: &str, child: &str) {
        self.groups.entry(child.into()).or_default();
        self.groups.entry(group.into()).or_default().children.push(child.into());
    }

    fn add_hosts(&mut self, group: &str, pattern: &str, mut own: Variables) -> Result<(), String> {
        let has_port = |(host, port): &(&str, &str)| {
            port.parse::<u16>().is_ok()
                && (host.ends_with(']') || !host.rsplit(']').next().unwrap_or(host).contains(':'))
        };
        let mut pattern = pattern;
        if let Some((host, port)) = pattern.rsplit_once(':').filter(has_port) {
            own.entry("ansible_port".into()).or_insert_with(|| port.into());
            pattern = host
                .strip_prefix('[')
                .and_then(|rest| rest.strip_suffix(']'))
                .filter(|inner| inner.parse::<std::net::Ipv6Addr>().is_ok())
                .unwrap_or(host);
        }
        let (names, own) = (expand(pattern)?, Rc::new(own));
        self.mentions += names.len();
        if self.mentions > MAX_MENTIONS {
            return Err(format!("hosts are named more than {MAX_MENTIONS} times"));
        }
        for name in names {
            if !self.hosts.contains_key(&name) {
                self.order.push(name.clone());
            }
            self.hosts.entry(name.clone()).or_default().push(own.clone());
            self.groups.entry(group.into()).or_default().hosts.push(name);
        }
        if self.order.len() > MAX_HOSTS { Err(format!("more than {MAX_HOSTS} hosts")) } else { Ok(()) }
    }
}

pub(super) fn variables(map: &Yaml) -> Variables {
    map.entries().filter_map(|(name, value)| Some((name.to_string(), value.text()?.to_string()))).collect()
}

fn unquoted(value: &str) -> String {
    let inner = ['"', '\''].into_iter().find_map(|quote| {
        value
            .strip_prefix(quote)?
            .split_once(quote)
            .filter(|(_, after)| after.trim().is_empty() || after.trim().starts_with('#'))
    });
    inner.map_or(value, |(text, _)| text).into()
}

/// `node[01:10]`, `db-[a:c]`, `x[0:10:2]`.
fn expand(pattern: &str) -> Result<Vec<String>, String> {
    let (mut names, mut rest) = (vec![String::new()], pattern);
    while let Some((head, (range, tail))) =
        rest.split_once('[').and_then(|(head, rest)| Some((head, rest.split_once(']')?)))
    {
        let invalid = || format!("[{range}] is not a range of at most {MAX_HOSTS} hosts");
        let (first, last, step) = match range.split(':').collect::<Vec<_>>()[..] {
            [first, last] => (first, last, 1),
            [first, last, step] => (first, last, step.parse().ok().filter(|step| *step > 0).ok_or_else(invalid)?),
            _ => return Err(invalid()),
        };
        let width = if first.starts_with('0') { first.len() } else { 0 };
        let items: Vec<String> = match (
            if first.is_empty() { Ok(0) } else { first.parse::<u64>() },
            last.parse::<u64>(),
            first.as_bytes(),
            last.as_bytes(),
        ) {
            (Ok(first), Ok(last), ..) => {
                (first..=last).step_by(step).take(MAX_HOSTS + 1).map(|number| format!("{number:0width$}")).collect()
            }
            (.., [first], [last]) if first.is_ascii_alphabetic() => {
                (*first..=*last).step_by(step).map(|letter| char::from(letter).into()).collect()
            }
            _ => return Err(invalid()),
        };
        if items.len() * names.len() > MAX_HOSTS || pattern.len() > 255 {
            return Err(invalid());
        }
        names = names.iter().flat_map(|name| items.iter().map(move |item| format!("{name}{head}{item}"))).collect();
        rest = tail;
    }
    Ok(names.into_iter().map(|name| name + rest).collect())
}
