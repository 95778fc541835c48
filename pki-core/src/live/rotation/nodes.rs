//! Matches the API's node names with the nodes given.

use std::collections::HashMap;
use std::net::IpAddr;

use crate::cluster::Cluster;
use crate::holders::pod::Pod;

/// A node registers under its short name, its full name or its address.
pub(super) fn short_name(name: &str) -> String {
    if name.parse::<IpAddr>().is_ok() {
        return name.into();
    }
    name.split('.').next().unwrap_or(name).to_ascii_lowercase()
}

/// The pods on each of the cluster's machines, by its index.
pub(super) fn pods_by_node<'p>(cluster: &Cluster, pods: &'p [Pod]) -> Vec<Vec<&'p Pod>> {
    let mut indexes = HashMap::new();
    for machine in &cluster.machines {
        // The name under which a kubelet registers wins over the name by which the user gave a node.
        indexes
            .entry(short_name(&machine.name))
            .or_insert(machine.index);
        indexes.insert(short_name(&machine.node_name), machine.index);
        indexes.insert(machine.node_name.to_string(), machine.index);
    }
    let mut placed = vec![Vec::new(); cluster.machines.len()];
    for pod in pods {
        let index = indexes
            .get(&pod.node)
            .or_else(|| indexes.get(&short_name(&pod.node)));
        if let Some(&index) = index {
            placed[index].push(pod);
        }
    }
    placed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_cut_at_its_first_dot_and_an_address_is_not() {
        assert_eq!(short_name("CP1.example.org"), "cp1");
        assert_eq!(short_name("cp1"), "cp1");
        assert_eq!(short_name("10.0.0.11"), "10.0.0.11");
    }
}
