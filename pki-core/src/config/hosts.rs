//! Name resolution from `/etc/hosts` alone. kubepki never asks DNS while it checks files.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use crate::x509::Host;

/// Of one name.
const MAX_ADDRESSES: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Hosts {
    /// Sorted by name.
    entries: Vec<(String, IpAddr)>,
}

impl Hosts {
    pub fn parse(text: &str) -> Hosts {
        let mut entries = Vec::new();
        for line in text.lines() {
            let mut fields = line.split('#').next().unwrap_or("").split_ascii_whitespace();
            if let Some(ip) = fields.next().and_then(|field| Host::parse(field).ip()) {
                entries.extend(fields.map(|name| (canonical(name), ip)));
            }
        }
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Hosts { entries }
    }

    /// Empty if only DNS could tell.
    pub fn resolve(&self, host: &Host) -> Vec<IpAddr> {
        let name = match host {
            Host::Ip(ip) => return vec![*ip],
            Host::Dns(name) => canonical(name),
        };
        let from = &self.entries[self.entries.partition_point(|(own, _)| *own < name)..];
        let found: Vec<_> =
            from.iter().take_while(|(own, _)| *own == name).map(|(_, ip)| *ip).take(MAX_ADDRESSES).collect();
        if found.is_empty() && host.is_loopback() { vec![Ipv4Addr::LOCALHOST.into()] } else { found }
    }

    pub fn names_of(&self, ip: IpAddr) -> impl Iterator<Item = &str> {
        self.entries.iter().filter(move |(_, own)| *own == ip).map(|(name, _)| name.as_str())
    }
}

impl fmt::Display for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, ip) in &self.entries {
            writeln!(f, "{ip} {name}")?;
        }
        Ok(())
    }
}

/// The name in `/etc/hostname`.
pub(crate) fn host_name(text: &str) -> Option<&str> {
    text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'))
}

fn canonical(name: &str) -> String {
    name.trim_end_matches('.').to_ascii_lowercase()
}

/// Whether `nsswitch.conf` lets a lookup go past the hosts file.
pub(crate) fn asks_dns(nsswitch: &str) -> bool {
    let sources = nsswitch.lines().find_map(|line| line.trim_start().strip_prefix("hosts:"));
    sources.is_none_or(|line| line.split('#').next().unwrap_or("").split_whitespace().any(|source| source != "files"))
}
