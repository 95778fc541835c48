//! Says what makes a change last.

use std::collections::BTreeSet;

use super::Write;
use crate::LinkKind;
use crate::cluster::Cluster;
use crate::layout::Role;
use crate::text::{join, some_of};
use crate::x509::Host;

/// What the installer, or a changed address, would otherwise undo.
pub(super) fn notes(before: &Cluster, after: &Cluster, writes: &[Write]) -> BTreeSet<String> {
    let mut notes = BTreeSet::new();
    let nodes: BTreeSet<&str> = writes.iter().map(|write| &*write.node).collect();
    for (old, new) in before.machines.iter().zip(&after.machines).filter(|(machine, _)| nodes.contains(&*machine.name))
    {
        for credential in &new.credentials {
            let earlier =
                old.credentials.iter().find(|own| own.cert.is_at(&credential.cert)).and_then(|own| own.leaf());
            let Some((leaf, earlier)) = credential.leaf().zip(earlier).filter(|(leaf, earlier)| leaf != earlier) else {
                continue;
            };
            let is_etcd =
                matches!(credential.role, Role::EtcdServer | Role::EtcdPeer | Role::EtcdClient | Role::ApiEtcdClient);
            notes.extend(
                new.layouts
                    .iter()
                    .find_map(|layout| layout.owner.later_run.filter(|_| layout.shared_keys.contains(&credential.role)))
                    .map(String::from),
            );
            let (own, extra): (Vec<&Host>, Vec<&Host>) = leaf
                .hosts()
                .iter()
                .filter(|host| !earlier.hosts().contains(host))
                .partition(|host| new.names.contains(host));
            let place = new.layouts.iter().find_map(|layout| {
                Some(layout.expand(if is_etcd { layout.owner.etcd_names_in? } else { layout.owner.api_names_in? }))
            });
            notes.extend(
                place
                    .filter(|_| !extra.is_empty())
                    .map(|place| format!("to make it last, add {} to {place}", some_of(&extra))),
            );
            let is_stale = |host: &&Host| {
                host.ip().is_some_and(|ip| !ip.is_loopback())
                    && after.machines.iter().all(|other| !other.names.contains(host))
            };
            let stale: Vec<_> = earlier.hosts().iter().filter(is_stale).collect();
            if credential.role == Role::EtcdPeer && own.iter().any(|host| host.ip().is_some()) && !stale.is_empty() {
                let urls = join(new.etcd.iter().flat_map(|member| &member.peers.advertised), ",");
                notes.insert(format!(
                    "if {} has changed its address, the other members still dial the old one. On one of them, with your usual TLS flags, find its ID with `etcdctl member list`, then run `etcdctl member update ID --peer-urls={urls}`",
                    new.name
                ));
                notes.extend(mentions(after, &stale));
            }
        }
    }
    let is_balanced = after.links.iter().any(|link| {
        link.kind == LinkKind::ApiserverClient
            && link.weight.is_listed()
            && &*link.client.name != "pods"
            && link.dial.as_ref().is_some_and(|dial| dial.is_balanced)
    });
    if after.machines.len() == 1 && is_balanced && super::unseen::unseen_members(after).is_empty() && !writes.is_empty()
    {
        notes.insert("if the cluster has other control-plane nodes, run this on each of them too".into());
    }
    notes
}

fn mentions(cluster: &Cluster, stale: &[&Host]) -> Vec<String> {
    let mut found = Vec::new();
    for machine in &cluster.machines {
        let settings = machine
            .programs
            .iter()
            .flat_map(|program| program.settings.iter())
            .map(|(_, value)| (value.text.clone(), &value.origin));
        let dials = machine
            .api_clients
            .iter()
            .filter_map(|(_, dial, _)| dial.as_ref())
            .map(|dial| (dial.url.to_string(), &dial.origin));
        for (text, origin) in settings.chain(dials) {
            let holds = |host: &&&Host| {
                text.split(['/', ',', '='])
                    .any(|word| word == host.to_string() || word.starts_with(host.with_port(0).trim_end_matches('0')))
            };
            found.extend(stale.iter().find(holds).map(|host| format!("{}:{origin} still holds {host}", machine.name)));
        }
    }
    found
}
