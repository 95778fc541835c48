//! Finds the nodes that were given twice, as a backup folder beside its original is.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::cluster::machine::Machine;
use crate::config::url::Url;
use crate::x509::Certificate;

/// A node that claims to be another. Both are indices.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Duplicate {
    pub node: usize,
    pub original: usize,
}

impl Duplicate {
    /// Whether it is of another cluster, as when two were built from one template in separate networks.
    pub(super) fn is_twin(&self, machines: &[Machine]) -> bool {
        let node = &machines[self.node];
        let original = &machines[self.original];
        node.is_control_plane()
            && !is_named_after(&node.name, &original.name)
            && !share_a_ca(node, original)
    }
}

/// A duplicate has its original's host name and address, or one of these and a name such as `cp1.bak`. Clones of one
/// image share the host name alone.
pub(super) fn duplicates(machines: &[Machine]) -> Vec<Duplicate> {
    let servers: Vec<&Machine> = machines
        .iter()
        .filter(|machine| machine.is_control_plane())
        .collect();
    let mut by_rank: Vec<&Machine> = machines.iter().collect();
    by_rank.sort_by_cached_key(|machine| Rank::of(machine, &servers));

    let mut by_host_name: HashMap<&str, &Machine> = HashMap::new();
    let mut by_address: HashMap<&Url, &Machine> = HashMap::new();
    let mut found = Vec::new();
    for machine in by_rank {
        let address = address_of(machine);
        let namesake = by_host_name
            .get(&*machine.node_name)
            .filter(|_| machine.knows_node_name);
        let at_address = address.and_then(|address| by_address.get(address));
        let original = match (namesake, at_address) {
            (Some(one), Some(other)) if one.index == other.index => Some(one),
            (Some(one), _) if is_backup_of(machine, one) => Some(one),
            (_, Some(other)) if is_backup_of(machine, other) => Some(other),
            _ => None,
        };
        if let Some(original) = original {
            found.push(Duplicate {
                node: machine.index,
                original: original.index,
            });
            continue;
        }
        by_host_name.entry(&machine.node_name).or_insert(machine);
        if let Some(address) = address {
            by_address.entry(address).or_insert(machine);
        }
    }
    found.sort_unstable();
    found
}

/// Of two that claim to be one node, the lower is the original. The fields count in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    differs_from_host_name: bool,
    has_backup_name: bool,
    /// The other servers with which it shares a CA.
    allies: Reverse<usize>,
    name_length: usize,
}

impl Rank {
    fn of(machine: &Machine, servers: &[&Machine]) -> Rank {
        let mut has_backup_name = false;
        let mut allies = 0;
        if let Some(address) = address_of(machine) {
            for other in servers.iter().filter(|other| other.index != machine.index) {
                if address_of(other) == Some(address) {
                    has_backup_name |= is_named_after(&machine.name, &other.name);
                } else if share_a_ca(machine, other) {
                    allies += 1;
                }
            }
        }
        Rank {
            differs_from_host_name: machine.name != machine.node_name,
            has_backup_name,
            allies: Reverse(allies),
            name_length: machine.name.len(),
        }
    }
}

fn address_of(machine: &Machine) -> Option<&Url> {
    let servers = machine
        .servers()
        .filter(|server| !server.program.is_assumed);
    let mut advertised = servers.flat_map(|server| &server.advertised);
    // A variable that was not expanded reads the same on every node.
    advertised.find(|url| url.host.is_valid() && !url.host.is_loopback())
}

fn is_backup_of(machine: &Machine, original: &Machine) -> bool {
    // Two clusters often give their nodes the same host names.
    let is_of_other_cluster = match (address_of(machine), address_of(original)) {
        (Some(one), Some(other)) => one != other && !share_a_ca(machine, original),
        _ => false,
    };
    is_named_after(&machine.name, &original.name) && !is_of_other_cluster
}

fn share_a_ca(one: &Machine, other: &Machine) -> bool {
    trusted_cas(one).any(|ca| trusted_cas(other).any(|theirs| theirs.is_same_authority(ca)))
}

/// Those that its programs trust. A person's kubeconfig may be for any cluster.
fn trusted_cas(machine: &Machine) -> impl Iterator<Item = &Certificate> {
    let pools = machine.pools().filter(|file| file.reader.is_some());
    pools.flat_map(|file| file.material.certificates())
}

/// `cp1-old` and `backup.cp1` are named after `cp1`. `cp10` and `worker-2` are named after neither it nor `worker`.
fn is_named_after(name: &str, original: &str) -> bool {
    let Some((before, after)) = name.split_once(original) else {
        return false;
    };
    let is_word =
        !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric);
    let is_numbered =
        before.is_empty() && after.len() <= 4 && after.chars().skip(1).all(|c| c.is_ascii_digit());
    is_word && !(is_numbered && after.len() > 1)
}

#[cfg(test)]
mod tests {
    use super::is_named_after;

    #[test]
    fn a_backup_is_named_after_its_node_and_a_sibling_is_not() {
        for name in [
            "cp1.bak",
            "cp1-old",
            "backup.cp1",
            "cp1 (copy)",
            "cp1~",
            "cp1.2026-03-01",
        ] {
            assert!(is_named_after(name, "cp1"), "{name}");
        }
        for name in ["cp10", "xcp1", "cp1-2", "cp2"] {
            assert!(!is_named_after(name, "cp1"), "{name}");
        }
    }
}
