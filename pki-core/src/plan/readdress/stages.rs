//! A kubelet restarts a pod as soon as its manifest changes, so manifests reach running nodes one node at a time.

use std::collections::BTreeMap;

use crate::cluster::{Cluster, Launch};
use crate::config::address::AddressMove;
use crate::plan::{Plan, Write};

impl Plan {
    /// First all but the manifests of the nodes that stay where they are, even if that is nothing. Then those of each.
    pub(crate) fn writes_in_stages(&self, moved: AddressMove) -> (Vec<Write>, Vec<Vec<Write>>) {
        let cluster = Cluster::derive(&self.after);
        let is_later = |write: &Write| {
            let mut others = cluster
                .machines
                .iter()
                .filter(|machine| !machine.has_address(moved.to));
            others.any(|machine| {
                let node = cluster.node(machine.index);
                machine.name == write.node
                    && machine
                        .programs
                        .iter()
                        .any(|program| match &program.launch {
                            Launch::StaticPod(manifest) => node
                                .file(manifest)
                                .is_some_and(|file| file.real == write.path),
                            _ => false,
                        })
            })
        };
        let mut first = Vec::new();
        let mut later: BTreeMap<&str, Vec<Write>> = BTreeMap::new();
        for write in &self.writes {
            if is_later(write) {
                later.entry(&write.node).or_default().push(write.clone());
            } else {
                first.push(write.clone());
            }
        }
        (first, later.into_values().collect())
    }
}
