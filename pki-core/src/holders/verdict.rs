//! Which holders a step would cut off, and what a person should do about each.

use std::collections::{BTreeMap, BTreeSet};

use super::content::Held;
use super::search::CNI_FOLDER;
use super::{Holder, Place, Stored, Upkeep, Workload};
use crate::Certificate;
use crate::cluster::Cluster;
use crate::config::path;
use crate::plan::rotate::RotationStep;
use crate::text::{join, some_of};

#[derive(Debug, Default)]
pub(crate) struct Verdict {
    /// They stop the step.
    pub holders: Vec<Holder>,
    pub notes: Vec<String>,
}

/// `reissue` cuts off whoever trusts only an old CA, and `drop-old` whoever presents what an old key signed.
pub(crate) fn judge(found: &[Stored], step: RotationStep, cluster: &Cluster) -> Verdict {
    let is_last = step == RotationStep::DropOld;
    let mut verdict = Verdict::default();
    let (mut spares, mut later) = (BTreeSet::new(), BTreeSet::new());
    for stored in found.iter().filter(|stored| stored.upkeep != Upkeep::ByRotation) {
        for held in &stored.held {
            let Some(holder) = holder(&stored.place, held, cluster) else { continue };
            if stored.upkeep == Upkeep::Spare {
                spares.insert(holder.place);
            } else if !is_last && matches!(held, Held::OldCertificate { .. } | Held::OldToken) {
                later.insert(holder.place);
            } else {
                verdict.holders.push(holder);
            }
        }
    }
    verdict.holders.extend(stale_readers(found, step));
    if !later.is_empty() && !verdict.holders.is_empty() {
        verdict.notes.push(format!("after `reissue`, these will need new credentials: {}", join(later, "; ")));
    }
    if is_last && !spares.is_empty() {
        verdict.notes.push(format!(
            "these look like backups or unused copies, and stop working with the old CA: {}",
            some_of(spares)
        ));
    }
    verdict
}

fn holder(place: &Place, held: &Held, cluster: &Cluster) -> Option<Holder> {
    let (message, update) = match held {
        Held::OldCa(ca) => (
            format!("trusts the old CA ({}) and not the new one", ca.subject()),
            format!("put in both CAs, as {} holds them", ca_file(ca, cluster)),
        ),
        Held::OldCertificate { certificate, ca } => (
            format!("holds a certificate that only the old CA signed ({})", certificate.subject()),
            format!(
                "once its peers trust the new CA, which is the first in {}, put in a certificate from that",
                ca_file(ca, cluster)
            ),
        ),
        Held::OldToken => {
            ("holds a token that only the old service-account key verifies".into(), "put in a new token".into())
        }
        Held::Unknown => ("cannot be read, and may hold the old CA".into(), "run as root, or with --become".into()),
        Held::NewCa | Held::NewCertificate => return None,
    };
    let fix = match place {
        Place::File { path, .. } if path::below(path, CNI_FOLDER).is_some() => {
            format!("restart the network plugin's pod on that node, if it writes this file; otherwise {update}")
        }
        _ => format!("{update}; or delete it, if nothing uses it"),
    };
    Some(Holder { place: place.to_string(), message, fix })
}

/// A file from which a person can take `old` and its successor.
fn ca_file(old: &Certificate, cluster: &Cluster) -> String {
    let files = cluster.files().filter(|file| {
        file.is_pool() && !file.is_optional && file.material.certificates().any(|ca| ca.is_same_authority(old))
    });
    match files.min_by_key(|file| (file.field.is_some(), !cluster.machines[file.node].is_control_plane())) {
        Some(file) => cluster.locate(file.node, &file.path),
        None => "the cluster's CA file".into(),
    }
}

impl Stored {
    /// Whether a reader must have started since its last change, to live through `step`.
    pub fn must_be_read_again(&self, step: RotationStep) -> bool {
        // `reissue` only changes the order within the rotation's own CA files.
        let has_new_trust = step == RotationStep::Reissue || self.upkeep != Upkeep::ByRotation;
        !self.readers.is_empty()
            && (self.held.contains(&Held::NewCertificate) || has_new_trust && self.held.contains(&Held::NewCa))
    }
}

/// kube-vip is one: it mounts `admin.conf`, and goes on with what it read at its start.
fn stale_readers(found: &[Stored], step: RotationStep) -> Vec<Holder> {
    let mut stale = BTreeMap::new();
    for stored in found.iter().filter(|stored| stored.must_be_read_again(step)) {
        let (node, source) = match &stored.place {
            Place::File { node, path } => (node.as_str(), path.clone()),
            Place::Object { .. } => ("", stored.place.to_string()),
        };
        for reader in &stored.readers {
            let (Some(started), Some(changed)) = (reader.started, stored.changed) else { continue };
            if started >= changed {
                continue;
            }
            let (place, fix) = match &reader.workload {
                Workload::Pod(name) => (format!("pod {name}"), "restart it"),
                Workload::Unit(name) => (format!("unit {name} on {node}"), "restart it"),
                Workload::StaticPod { manifest, .. } => (
                    format!("static pod {node}:{manifest}"),
                    "restart it, one node at a time: move its manifest out of the folder until it has stopped, then back",
                ),
            };
            let message = format!("started before {source} changed, and may still use what it held then");
            stale.entry(place.clone()).or_insert(Holder { place, message, fix: fix.into() });
        }
    }
    stale.into_values().collect()
}
