//! Name resolution from `/etc/hosts` alone. kubepki never asks DNS while it checks files.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use crate::text::without_comment;
use crate::x509::Host;

const MAX_ADDRESSES_PER_NAME: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Hosts {
    /// Sorted by name, and within a name as in the file.
    entries: Vec<HostsEntry>,
}

#[derive(Debug)]
struct HostsEntry {
    name: String,
    ip: IpAddr,
}

impl Hosts {
    pub fn parse(text: &str) -> Hosts {
        let mut entries = Vec::new();
        for line in text.lines() {
            let mut fields = without_comment(line).split_ascii_whitespace();
            let Some(Host::Ip(ip)) = fields.next().map(Host::parse) else {
                continue;
            };
            for name in fields {
                entries.push(HostsEntry {
                    name: canonical(name),
                    ip,
                });
            }
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Hosts { entries }
    }

    /// Empty if only DNS could tell.
    pub fn resolve(&self, host: &Host) -> Vec<IpAddr> {
        let name = match host {
            Host::Ip(ip) => return vec![*ip],
            Host::Dns(name) => canonical(name),
        };
        let first = self.entries.partition_point(|entry| entry.name < name);
        let mut addresses = Vec::new();
        for entry in &self.entries[first..] {
            if entry.name != name || addresses.len() == MAX_ADDRESSES_PER_NAME {
                break;
            }
            addresses.push(entry.ip);
        }
        if addresses.is_empty() && host.is_loopback() {
            addresses.push(Ipv4Addr::LOCALHOST.into());
        }
        addresses
    }

    pub fn names_of(&self, ip: IpAddr) -> impl Iterator<Item = &str> {
        self.entries
            .iter()
            .filter(move |entry| entry.ip == ip)
            .map(|entry| entry.name.as_str())
    }
}

/// As a hosts file without comments.
impl fmt::Display for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for HostsEntry { name, ip } in &self.entries {
            writeln!(f, "{ip} {name}")?;
        }
        Ok(())
    }
}

fn canonical(name: &str) -> String {
    name.trim_end_matches('.').to_ascii_lowercase()
}

/// The name in `/etc/hostname`.
pub(crate) fn host_name(text: &str) -> Option<&str> {
    text.lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Whether `nsswitch.conf` lets a lookup go past the hosts file. By default it does.
pub(crate) fn asks_dns(nsswitch: &str) -> bool {
    for line in nsswitch.lines() {
        if let Some(sources) = line.trim_start().strip_prefix("hosts:") {
            return without_comment(sources)
                .split_whitespace()
                .any(|source| source != "files");
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(hosts: &str, name: &str) -> String {
        crate::text::join(Hosts::parse(hosts).resolve(&Host::parse(name)), " ")
    }

    #[test]
    fn a_name_has_all_its_addresses_in_order_whatever_its_case() {
        let hosts = "192.0.2.9 lb CP1. # cp2\nnonsense cp2\nfd00::1\tcp1\n192.0.2.1 cp1\n";
        assert_eq!(resolve(hosts, "Cp1"), "192.0.2.9 fd00::1 192.0.2.1");
        assert_eq!(resolve(hosts, "cp2"), "");
        let address = "192.0.2.9".parse().unwrap();
        assert_eq!(
            Hosts::parse(hosts).names_of(address).collect::<Vec<_>>(),
            ["cp1", "lb"]
        );
    }

    #[test]
    fn localhost_and_addresses_need_no_entry() {
        assert_eq!(resolve("", "localhost"), "127.0.0.1");
        assert_eq!(resolve("::1 localhost", "localhost"), "::1");
        assert_eq!(resolve("", "192.0.2.1"), "192.0.2.1");
    }

    #[test]
    fn the_host_name_is_the_first_line_that_says_something() {
        assert_eq!(host_name("# set by hand\n\n cp1 \nother\n"), Some("cp1"));
        assert_eq!(host_name("\n"), None);
    }

    #[test]
    fn only_files_alone_rule_out_dns() {
        assert!(!asks_dns("passwd: sss\nhosts: files # dns\n"));
        assert!(asks_dns("hosts: files resolve\n"));
        assert!(asks_dns(""));
    }
}
