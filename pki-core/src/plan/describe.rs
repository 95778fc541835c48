//! Says what a plan changes, what must then restart, and what makes the change last.

use std::collections::{BTreeMap, BTreeSet};

use super::{Restart, Write};
use crate::cluster::{Cluster, Launch, Program};
use crate::config::kubeconfig::Field;
use crate::layout::{Kind, Role};
use crate::snapshot::Content;
use crate::text::{join, shell_word, some_of};
use crate::x509::{Certificate, Host, Material};
use crate::{Fact, LinkKind};

/// Old against new, without any secret.
pub(crate) fn difference(old: Option<&Content>, new: Option<&Content>) -> Vec<Fact> {
    let Some(new) = new else { return vec![Fact::new("file", "removed")] };
    let parts = |content: &Content| match content.kubeconfig() {
        Ok(context) => Field::ALL.map(|field| context.embedded(field).cloned().unwrap_or_default()).to_vec(),
        Err(_) => vec![content.material().clone()],
    };
    let (before, mut facts) = (old.map(parts).unwrap_or_default(), Vec::new());
    for (index, after) in parts(new).iter().enumerate() {
        compare(before.get(index).map_or(&Material::default(), |own| own), after, &mut facts);
    }
    if facts.is_empty() {
        facts.push(Fact::new("file", if old.is_some() { "rewritten" } else { "created" }));
    }
    facts
}

fn compare(before: &Material, after: &Material, facts: &mut Vec<Fact>) {
    let mut turn = |label: &str, old: Option<String>, new: String| match old {
        Some(old) if old == new => {}
        Some(old) => facts.push(Fact::new(label, format!("{old} → {new}"))),
        None => facts.extend((!new.is_empty()).then(|| Fact::new(label, new))),
    };
    let (old, new) = (before.certificates().next(), after.certificates().next());
    match new {
        Some(new) if new.is_ca() => {
            let all = |material: &Material| {
                join(
                    material.certificates().map(|ca| format!("{} until {}", ca.label(), ca.not_after().civil().date())),
                    "; ",
                )
            };
            turn("CAs", old.map(|_| all(before)), all(after));
        }
        Some(new) => {
            let issuer = |cert: &Certificate| {
                format!(
                    "{} ({})",
                    cert.issuer(),
                    crate::text::hex(cert.authority_key_id().get(..3).unwrap_or_default(), ":")
                )
                .replace(" ()", "")
            };
            let is_same_issuer = old.is_some_and(|old| {
                old.issuer_name() == new.issuer_name()
                    && (old.authority_key_id().is_empty() || old.authority_key_id() == new.authority_key_id())
            });
            turn("subject", old.map(Certificate::subject), new.subject());
            turn("issuer", old.map(|old| issuer(if is_same_issuer { new } else { old })), issuer(new));
            turn("usages", old.map(|old| old.usage_names().join(", ")), new.usage_names().join(", "));
            turn(
                "starts",
                old.map(|old| old.not_before().max(new.not_before()).civil().date().to_string())
                    .or(Some(new.not_before().civil().date().to_string())),
                new.not_before().civil().date().to_string(),
            );
            turn(
                "ends",
                old.map(|old| old.not_after().civil().date().to_string()),
                new.not_after().civil().date().to_string(),
            );
            let only = |one: Option<&Certificate>, other: Option<&Certificate>| {
                join(
                    one.iter()
                        .flat_map(|cert| cert.hosts())
                        .filter(|host| other.is_none_or(|cert| !cert.hosts().contains(host))),
                    ", ",
                )
            };
            turn("adds names", None, only(Some(new), old));
            turn("drops names", None, only(old, Some(new)));
        }
        None => turn(
            "public keys",
            before.public_keys().ok().map(some_of),
            after
                .public_keys()
                .ok()
                .filter(|_| !after.has_key())
                .map(some_of)
                .unwrap_or_else(|| before.public_keys().ok().map(some_of).unwrap_or_default()),
        ),
    }
    if let Ok(key) = after.key() {
        turn("key", before.key().ok().map(|key| key.public_key().to_string()), key.public_key().to_string());
    }
}

/// The programs that read a changed file, by node and name; `true` if they will not notice by themselves.
pub(crate) fn readers<'c>(
    cluster: &'c Cluster,
    writes: &[Write],
) -> BTreeMap<(Kind, usize, &'c str), (&'c Program, bool)> {
    let changed: BTreeSet<(&str, &str)> = writes.iter().map(|write| (&*write.node, &*write.path)).collect();
    let nodes: BTreeSet<&str> = changed.iter().map(|(node, _)| *node).collect();
    let mut found = BTreeMap::new();
    for machine in cluster.machines.iter().filter(|machine| nodes.contains(&*machine.name)) {
        let node = &cluster.snapshot.nodes[machine.index];
        let inodes: BTreeSet<_> = node
            .present()
            .filter(|(_, file)| changed.contains(&(&*machine.name, &*file.real)))
            .filter_map(|(_, file)| file.stat.hard_link)
            .collect();
        let is_changed = |path: &str| {
            node.file(path).is_some_and(|file| {
                changed.contains(&(&*machine.name, &*file.real))
                    || file.stat.hard_link.is_some_and(|inode| inodes.contains(&inode))
            })
        };
        for file in &machine.files {
            let Some(program) = file.reader.as_ref().filter(|program| program.kind != Kind::EtcdClient) else {
                continue;
            };
            if is_changed(&file.path) || is_changed(&file.origin.path) {
                found.entry((program.kind, machine.index, &*program.name)).or_insert((&**program, false)).1 |=
                    !file.reloads || is_changed(&file.origin.path);
            }
        }
    }
    found
}

pub(super) fn restarts(cluster: &Cluster, writes: &[Write]) -> Vec<Restart> {
    let needed = readers(cluster, writes).into_iter().filter(|(_, (_, is_needed))| *is_needed);
    let restart = |((_, node, name), (program, _)): ((Kind, usize, &str), (&Program, bool))| Restart {
        node: cluster.machines[node].name.to_string(),
        component: name.into(),
        command: match &program.launch {
            Launch::Unit(unit) => Some(format!("systemctl restart {}", shell_word(unit))),
            Launch::StaticPod(_) => {
                Some(format!("crictl rmp -f $(crictl pods -q --name {})", shell_word(&format!("^{name}-"))))
            }
            Launch::Command(command) => Some(command.clone()),
            Launch::Unmanaged => None,
        },
    };
    needed.map(restart).collect()
}

/// What the installer, or a changed address, would otherwise undo.
pub(super) fn lasting(before: &Cluster, after: &Cluster, writes: &[Write]) -> BTreeSet<String> {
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
                    "if {} has changed its address, tell etcd: etcdctl member update ID --peer-urls={urls}",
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
    if after.machines.len() == 1 && is_balanced && super::repair::unseen_members(after).is_empty() && !writes.is_empty()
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
