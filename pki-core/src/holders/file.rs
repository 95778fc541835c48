//! What the files of a node hold of a rotation's CAs, and who keeps each up to date.

use std::collections::BTreeMap;

use super::content::{Held, scan};
use super::pod::Pod;
use super::search::{self, CNI_FOLDER, Use, is_backup};
use super::{Place, Stored, Upkeep};
use crate::Time;
use crate::cluster::{Cluster, Machine};
use crate::config::path;
use crate::home::HOME;
use crate::layout::Role;
use crate::plan::rotate::Rotation;
use crate::snapshot::{Entry, View};

/// kubespray fills this folder on every host, also with certificates that nothing there uses.
const KUBESPRAY_FOLDER: &str = "/etc/ssl/etcd/ssl";

/// Each file that holds something of the rotation. What `view` lacks, it notes for the next batch.
pub(crate) fn stored_on(
    view: &View,
    cluster: &Cluster,
    machine: &Machine,
    pods: &[&Pod],
    rotation: &Rotation,
    now: Time,
) -> Vec<Stored> {
    let mut by_real_path = BTreeMap::new();
    for (name, usage) in search::files(view, machine, pods) {
        let (real, held, changed) = match view.entry(&name) {
            Entry::File(file) => (file.real.to_string(), scan(file.content.bytes(), rotation, now), file.stat.modified),
            Entry::Unreadable(_) => (name, vec![Held::Unknown], None),
            _ => continue,
        };
        if held.is_empty() || path::below(&real, HOME).is_some() {
            continue;
        }
        let (_, _, known) = by_real_path.entry(real).or_insert((held, changed, Use::default()));
        known.merge(usage);
    }
    let mut found = Vec::new();
    for (file, (held, changed, usage)) in by_real_path {
        let upkeep = upkeep(cluster, machine, &file, &held, &usage);
        let mut readers = usage.readers;
        // A pod may write into a folder that it mounts. What the rotation writes there, it can only read.
        if upkeep == Upkeep::ByRotation {
            readers.extend(usage.folder_readers);
        }
        // The container runtime starts a plugin for each call, so nothing keeps an old copy of these.
        if path::below(&file, CNI_FOLDER).is_some() {
            readers.clear();
        }
        let place = Place::File { node: machine.name.to_string(), path: file };
        found.push(Stored { place, held, upkeep, changed, readers: readers.into_iter().collect() });
    }
    found
}

fn upkeep(cluster: &Cluster, machine: &Machine, file: &str, held: &[Held], usage: &Use) -> Upkeep {
    // Such as `/root/.kube/config`, which no component needs.
    let is_optional = machine.files.iter().any(|used| used.is_optional && *used.real == *file);
    if machine.files.iter().any(|used| !used.is_optional && *used.real == *file) {
        Upkeep::ByRotation
    } else if usage.is_named {
        Upkeep::ByHand
    } else if is_backup(file) {
        Upkeep::Spare
    } else if usage.is_in_used_folder {
        Upkeep::ByHand
    } else if is_optional || path::parent(file) == KUBESPRAY_FOLDER || is_copy_of_credential(cluster, held) {
        Upkeep::Spare
    } else {
        Upkeep::ByHand
    }
}

/// Whether each identity in a file is one that the rotation reissues in its proper place, as with a copy of `admin.conf`.
fn is_copy_of_credential(cluster: &Cluster, held: &[Held]) -> bool {
    let mut is_copy = false;
    for held in held {
        let Held::OldCertificate { certificate, .. } = held else { continue };
        let mut leaves = cluster.credentials().filter(|own| !own.cert.is_optional).filter_map(|own| own.leaf());
        let subject = certificate.subject_name();
        // kubeadm leaves this one on the hosts of an external etcd. API servers that were not given are looked for apart.
        let is_of_api_server = Role::ApiEtcdClient.subject().is_some_and(|(name, _)| name == subject.common_name());
        if !is_of_api_server && !leaves.any(|leaf| leaf.subject_name().der() == subject.der()) {
            return false;
        }
        is_copy = true;
    }
    is_copy
}
