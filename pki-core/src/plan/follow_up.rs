//! Says what a person must do so that a change lasts.

use std::collections::BTreeSet;

use super::data::{Operation, Plan};
use super::objects::kubeadm_config;
use super::unseen::unseen_members;
use crate::check::objects;
use crate::cluster::{Cluster, Machine};
use crate::layout::Role;
use crate::model::{ClientKind, LinkKind};
use crate::text::some_of;
use crate::x509::{Certificate, Host};

pub(super) fn notes(before: &Cluster, after: &Cluster, plan: &Plan) -> BTreeSet<String> {
    if before.objects().is_some() {
        return BTreeSet::new();
    }
    let updates_kubeadm_config = plan.operation == Operation::Renew
        && objects::beside(after).is_some_and(|snapshot| kubeadm_config::can_update(&snapshot));
    let changed_nodes: BTreeSet<&str> = plan.writes.iter().map(|write| &*write.node).collect();
    let mut notes = BTreeSet::new();
    for earlier in &before.machines {
        if !changed_nodes.contains(&*earlier.name) {
            continue;
        }
        for leaf in reissued_leaves(earlier, &after.machines[earlier.index]) {
            notes.extend(leaf.later_run());
            if !updates_kubeadm_config || leaf.role != Role::ApiServer {
                notes.extend(leaf.names_to_configure());
            }
            notes.extend(leaf.moved_member(after));
        }
    }
    if may_have_unnamed_peers(after) {
        notes.insert(
            "if the cluster has other control-plane nodes, run this on each of them too".into(),
        );
    }
    notes
}

/// Warns of restarts on nodes whose installer is known only from its source.
pub(super) fn untried_restarts(cluster: &Cluster, plan: &Plan) -> BTreeSet<String> {
    let restarted: BTreeSet<&str> = plan.restarts.iter().map(|restart| &*restart.node).collect();
    let mut notes = BTreeSet::new();
    for machine in &cluster.machines {
        if restarted.contains(&*machine.name)
            && let Some(installer) = machine.layouts.first()
            && !installer.are_restarts_tried
        {
            notes.insert(format!(
                "kubepki knows {} from its source, and these restarts were never tried on a cluster that it made; \
                 watch the first node",
                installer.name
            ));
        }
    }
    notes
}

struct ReissuedLeaf<'a> {
    machine: &'a Machine,
    role: Role,
    old: &'a Certificate,
    new: &'a Certificate,
}

fn reissued_leaves<'a>(earlier: &'a Machine, machine: &'a Machine) -> Vec<ReissuedLeaf<'a>> {
    let mut leaves = Vec::new();
    for credential in &machine.credentials {
        if let Some(before) = earlier
            .credentials
            .iter()
            .find(|pair| pair.cert.is_at(&credential.cert))
            && let (Some(old), Some(new)) = (before.leaf(), credential.leaf())
            && old != new
        {
            leaves.push(ReissuedLeaf {
                machine,
                role: credential.role,
                old,
                new,
            });
        }
    }
    leaves
}

impl ReissuedLeaf<'_> {
    fn added_names(&self) -> impl Iterator<Item = &Host> {
        self.new
            .hosts()
            .iter()
            .filter(|name| !self.old.hosts().contains(name))
    }

    /// An installer that shares a key copies it over all nodes at its next run.
    fn later_run(&self) -> Option<String> {
        let layouts = self.machine.layouts.iter();
        let mut sharing = layouts.filter(|layout| layout.shared_keys.contains(&self.role));
        sharing.find_map(|layout| layout.owner.later_run.map(String::from))
    }

    /// An installer knows a node's own names, and drops all others at its next renewal.
    fn names_to_configure(&self) -> Option<String> {
        let names: Vec<_> = self
            .added_names()
            .filter(|name| !self.machine.names.contains(name))
            .collect();
        if names.is_empty() {
            return None;
        }
        for layout in &self.machine.layouts {
            let place = match self.role {
                Role::EtcdServer | Role::EtcdPeer | Role::EtcdClient | Role::ApiEtcdClient => {
                    layout.owner.etcd_names_in
                }
                _ => layout.owner.api_names_in,
            };
            if let Some(place) = place {
                return Some(format!(
                    "to make it last, add {} to {}",
                    some_of(names),
                    layout.expand(place)
                ));
            }
        }
        None
    }

    /// A member that gains an address of its own, and had one that no node has, has probably moved.
    fn moved_member(&self, cluster: &Cluster) -> Vec<String> {
        let is_own_address = |name: &Host| name.ip().is_some() && self.machine.names.contains(name);
        if self.role != Role::EtcdPeer || !self.added_names().any(is_own_address) {
            return Vec::new();
        }
        let is_abandoned = |name: &&Host| {
            self.new.hosts().contains(name)
                && name.ip().is_some_and(|ip| !ip.is_loopback())
                && cluster
                    .machines
                    .iter()
                    .all(|machine| !machine.names.contains(name))
        };
        let abandoned = self.old.hosts().iter().filter(is_abandoned);
        let mut notes = Vec::new();
        for (old, new) in abandoned.zip(self.added_names().filter(|name| is_own_address(name))) {
            notes.push(format!(
                "if {} has changed its address, the other members still dial the old one; `kubepki readdress --from \
                 {old} --to {new}` tells them, and changes each setting that holds it",
                self.machine.name
            ));
        }
        notes
    }
}

/// One node was given, and its clients dial a balancer. Nothing names the servers that may be behind that.
fn may_have_unnamed_peers(cluster: &Cluster) -> bool {
    let mut links = cluster.links.iter();
    cluster.machines.len() == 1
        && unseen_members(cluster).is_empty()
        && links.any(|link| {
            link.kind == LinkKind::ApiserverClient
                && link.importance.is_listed()
                && link.client.kind != ClientKind::Pods
                && link.dial.as_ref().is_some_and(|dial| dial.is_balanced)
        })
}
