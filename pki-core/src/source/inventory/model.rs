//! An inventory as its files state it, whichever format they have.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;
use std::path::PathBuf;
use std::rc::Rc;

use super::range::{self, MAX_HOSTS};
use crate::model::Omission;

/// Each time that a host is named, or is in a group.
pub(super) const MAX_MENTIONS: usize = 2_000_000;

/// A null is the empty text.
pub(super) type Variables = BTreeMap<String, String>;

#[derive(Debug, Default)]
pub(super) struct HostGroup {
    pub hosts: Vec<String>,
    pub children: Vec<String>,
    pub variables: Variables,
    /// Among groups of one depth, the variables of a higher one win. Ansible's default is 1.
    pub priority: Option<i64>,
}

impl HostGroup {
    pub fn set_variable(&mut self, name: &str, value: &str) {
        if name == "ansible_group_priority" {
            self.priority = value.parse().ok();
        } else {
            self.variables.insert(name.into(), value.into());
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Inventory {
    /// The hosts, in the order of first mention.
    pub order: Vec<String>,
    /// The variables of each line that names the host. The hosts of one range share them.
    pub host_variables: BTreeMap<String, Vec<Rc<Variables>>>,
    pub groups: BTreeMap<String, HostGroup>,
    pub skipped_files: Vec<Omission>,
    /// A file that is encrypted, or is for a script or a plugin. Only Ansible can read it.
    pub file_for_ansible: Option<PathBuf>,
    mentions: usize,
}

impl Inventory {
    /// The group of this name, which is added if it is new.
    pub fn group(&mut self, name: &str) -> &mut HostGroup {
        self.groups.entry(name.into()).or_default()
    }

    pub fn add_child(&mut self, group: &str, child: &str) {
        self.group(child);
        self.group(group).children.push(child.into());
    }

    /// `pattern` is a host's name. It may hold ranges, and end in a port.
    pub fn add_hosts(
        &mut self,
        group: &str,
        pattern: &str,
        variables: Variables,
    ) -> Result<(), String> {
        let (pattern, port) = split_port(pattern);
        let port =
            port.map(|port| Rc::new(Variables::from([("ansible_port".into(), port.into())])));
        let variables = Rc::new(variables);
        let names = range::expand(pattern)?;
        self.mentions += names.len();
        if self.mentions > MAX_MENTIONS {
            return Err(format!("hosts are named more than {MAX_MENTIONS} times"));
        }
        for name in names {
            let layers = self.host_variables.entry(name.clone()).or_default();
            if layers.is_empty() {
                self.order.push(name.clone());
                // Ansible takes the port only from the first mention.
                layers.extend(port.clone());
            }
            layers.push(variables.clone());
            self.group(group).hosts.push(name);
        }
        if self.order.len() > MAX_HOSTS {
            return Err(format!("more than {MAX_HOSTS} hosts"));
        }
        Ok(())
    }
}

/// Colons also part a range and an IPv6 address, which needs brackets to take a port.
fn split_port(pattern: &str) -> (&str, Option<&str>) {
    let Some((host, port)) = pattern.rsplit_once(':') else {
        return (pattern, None);
    };
    let after_brackets = host.rsplit(']').next().unwrap_or(host);
    if port.parse::<u16>().is_err() || after_brackets.contains(':') {
        return (pattern, None);
    }
    if let Some(rest) = host.strip_prefix('[')
        && let Some(address) = rest.strip_suffix(']')
        && address.parse::<Ipv6Addr>().is_ok()
    {
        return (address, Some(port));
    }
    (host, Some(port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_told_from_a_range_and_from_an_ipv6_address() {
        assert_eq!(split_port("cp1:22"), ("cp1", Some("22")));
        assert_eq!(split_port("cp[1:3]"), ("cp[1:3]", None));
        assert_eq!(split_port("cp[1:3].lan:22"), ("cp[1:3].lan", Some("22")));
        assert_eq!(split_port("2001:db8::22"), ("2001:db8::22", None));
        assert_eq!(split_port("[2001:db8::1]:22"), ("2001:db8::1", Some("22")));
    }
}
