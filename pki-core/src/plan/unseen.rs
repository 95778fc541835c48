//! Nodes that the settings name, and that were not given.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::cluster::{Cluster, Importance, Target};
use crate::error::{Error, Result};
use crate::model::LinkKind;
use crate::text::some_of;

/// By `--initial-cluster`, which goes on naming a member after it was replaced.
pub(crate) fn unseen_members(cluster: &Cluster) -> BTreeSet<Arc<str>> {
    let mut unseen = BTreeSet::new();
    for link in cluster
        .links
        .iter()
        .filter(|link| link.kind == LinkKind::EtcdPeer)
    {
        if let Target::Absent(name) = &link.target {
            unseen.insert(name.clone());
        }
    }
    unseen
}

/// Fails unless every node was read, and every server that is dialled was given. etcd's members are left to the caller.
pub(super) fn require_servers(cluster: &Cluster, what: &str) -> Result<()> {
    if let Some(node) = cluster
        .snapshot
        .nodes
        .iter()
        .find(|node| node.facts.unreachable.is_some())
    {
        return Err(Error::refused(format!(
            "{what} needs every node, and {} cannot be reached",
            node.name
        )));
    }
    let members = unseen_members(cluster);
    let mut unseen = BTreeSet::new();
    for link in cluster
        .links
        .iter()
        .filter(|link| link.importance == Importance::Listed && !link.is_foreign())
    {
        if let Target::Absent(name) = &link.target
            && !members.contains(name)
        {
            unseen.insert(name);
        }
    }
    if unseen.is_empty() {
        return Ok(());
    }
    Err(Error::refused(format!(
        "{what} needs every node, and was not given {}",
        some_of(unseen)
    )))
}

/// For a cluster that is down, where etcd cannot be asked who its members are.
pub(super) fn require_configured_members(cluster: &Cluster, what: &str) -> Result<()> {
    let unseen = unseen_members(cluster);
    if unseen.is_empty() {
        return Ok(());
    }
    Err(Error::refused(format!(
        "{what} needs every node, and was not given {}; if that is no longer a member, take it out of --initial-cluster",
        some_of(unseen)
    )))
}
