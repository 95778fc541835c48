//! Which holders a step would cut off, and what a person should do about each.

use std::collections::{BTreeMap, BTreeSet};

use super::hit::{Consumer, HeldItem, HitLocation, ScanHit, UpdatedBy, Workload};
use super::paths::is_of_network_plugin;
use crate::cluster::{Cluster, FileUse};
use crate::plan::rotate::RotationStep;
use crate::text::{join, some_of};
use crate::x509::Certificate;

/// A file, Secret, ConfigMap, pod or unit that the next step of a rotation would cut off, and that kubepki does not update.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Holder {
    /// Such as `w1:/etc/cni/net.d/calico-kubeconfig` or `Secret kube-system/calico-etcd-secrets, key etcd-ca`.
    pub place: String,
    /// What it holds.
    pub message: String,
    /// What a person should do about it.
    pub fix: String,
}

#[derive(Debug, Default)]
pub(crate) struct StepImpact {
    /// They stop the step.
    pub holders: Vec<Holder>,
    /// The pods among them, which need only a restart.
    pub stale_pods: Vec<String>,
    pub notes: Vec<String>,
}

/// `reissue` cuts off whoever trusts only an old CA, and `drop-old` whoever presents what an old key signed.
pub(crate) fn assess(hits: &[ScanHit], step: RotationStep, cluster: &Cluster) -> StepImpact {
    let is_last_step = step == RotationStep::DropOld;
    let mut impact = StepImpact::default();
    let mut backups = BTreeSet::new();
    let mut cut_off_later = BTreeSet::new();
    for hit in hits {
        if hit.updated_by == UpdatedBy::Rotation {
            continue;
        }
        for item in &hit.items {
            let Some(holder) = outdated_holder(&hit.location, item, cluster) else {
                continue;
            };
            let is_credential =
                matches!(item, HeldItem::OldCertificate { .. } | HeldItem::OldToken);
            if hit.updated_by == UpdatedBy::Nobody {
                backups.insert(holder.place);
            } else if is_credential && !is_last_step {
                cut_off_later.insert(holder.place);
            } else {
                impact.holders.push(holder);
            }
        }
    }
    add_stale_consumers(hits, step, &mut impact);
    if !cut_off_later.is_empty() && !impact.holders.is_empty() {
        impact.notes.push(format!(
            "after `reissue`, these will need new credentials: {}",
            join(cut_off_later, "; ")
        ));
    }
    if is_last_step && !backups.is_empty() {
        impact.notes.push(format!(
            "these look like backups or unused copies, and stop working with the old CA: {}",
            some_of(backups)
        ));
    }
    impact
}

/// `None` if the item is up to date.
fn outdated_holder(location: &HitLocation, item: &HeldItem, cluster: &Cluster) -> Option<Holder> {
    let (message, update) = match item {
        HeldItem::OldCa(ca) => (
            format!("trusts the old CA ({}) and not the new one", ca.subject()),
            format!("put in both CAs, as {} holds them", ca_file(ca, cluster)),
        ),
        HeldItem::OldCertificate { certificate, ca } => (
            format!(
                "holds a certificate that only the old CA signed ({})",
                certificate.subject()
            ),
            format!(
                "once its peers trust the new CA, which is the first in {}, put in a certificate from that",
                ca_file(ca, cluster)
            ),
        ),
        HeldItem::OldToken => (
            "holds a token that only the old service-account key verifies".into(),
            "put in a new token".into(),
        ),
        HeldItem::Unknown => (
            "cannot be read, and may hold the old CA".into(),
            "run as root, or with --become".into(),
        ),
        HeldItem::NewCa | HeldItem::NewCertificate => return None,
    };
    let fix = match location {
        HitLocation::File { path, .. } if is_of_network_plugin(path) => format!(
            "restart the network plugin's pod on that node, if it writes this file; otherwise {update}"
        ),
        _ => format!("{update}; or delete it, if nothing uses it"),
    };
    Some(Holder {
        place: location.to_string(),
        message,
        fix,
    })
}

/// A file from which a person can take `old` and its successor. A plain file on a control plane is best.
fn ca_file(old: &Certificate, cluster: &Cluster) -> String {
    let holds_it = |file: &FileUse| {
        file.material
            .certificates()
            .any(|ca| ca.is_same_authority(old))
    };
    let files = cluster
        .files()
        .filter(|file| file.is_pool() && !file.is_optional && holds_it(file));
    let best = files.min_by_key(|file| {
        let is_embedded = file.is_embedded();
        let is_on_worker = !cluster.machines[file.node()].is_control_plane();
        (is_embedded, is_on_worker)
    });
    match best {
        Some(file) => cluster.locate(&file.location),
        None => "the cluster's CA file".into(),
    }
}

/// Those that go on with what they read at their start, as kube-vip does with `admin.conf`. Each is listed once.
fn add_stale_consumers(hits: &[ScanHit], step: RotationStep, impact: &mut StepImpact) {
    let mut by_place = BTreeMap::new();
    for hit in hits.iter().filter(|hit| hit.must_be_read_again(step)) {
        for consumer in &hit.consumers {
            if let (Some(started), Some(changed)) = (consumer.started, hit.changed)
                && started < changed
            {
                let holder = stale_holder(consumer, &hit.location);
                if let Workload::Pod(name) = &consumer.workload
                    && !by_place.contains_key(&holder.place)
                {
                    impact.stale_pods.push(name.clone());
                }
                by_place.entry(holder.place.clone()).or_insert(holder);
            }
        }
    }
    impact.holders.extend(by_place.into_values());
}

fn stale_holder(consumer: &Consumer, location: &HitLocation) -> Holder {
    let (node, source) = match location {
        HitLocation::File { node, path } => (node.as_str(), path.clone()),
        HitLocation::Object { .. } => ("", location.to_string()),
    };
    let place = match &consumer.workload {
        Workload::Pod(name) => format!("pod {name}"),
        Workload::Unit(name) => format!("unit {name} on {node}"),
        Workload::StaticPod { manifest, .. } => format!("static pod {node}:{manifest}"),
    };
    let fix = match consumer.workload {
        Workload::Pod(_) | Workload::Unit(_) => "restart it",
        Workload::StaticPod { .. } => {
            "restart it, one node at a time: move its manifest out of the folder until it has stopped, then back"
        }
    };
    Holder {
        place,
        message: format!("started before {source} changed, and may still use what it held then"),
        fix: fix.into(),
    }
}
