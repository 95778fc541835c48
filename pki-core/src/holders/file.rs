//! What the files of a node hold of a rotation's CAs, and who keeps each up to date.

use std::collections::BTreeMap;

use super::content;
use super::hit::{HeldItem, HitLocation, ScanHit, UpdatedBy};
use super::paths::{is_backup, is_of_network_plugin};
use super::pod::Pod;
use super::search::{self, FileReferences};
use crate::cluster::{Cluster, Machine};
use crate::config::path;
use crate::home::HOME;
use crate::layout::{LAYOUTS, Role};
use crate::plan::rotate::Rotation;
use crate::snapshot::{Entry, View};
use crate::time::Time;
use crate::x509::Certificate;

/// One hit for each file that holds something of the rotation. What `view` lacks, it notes for the next batch.
pub(crate) fn scan(
    view: &View,
    cluster: &Cluster,
    machine: &Machine,
    pods: &[&Pod],
    rotation: &Rotation,
    now: Time,
) -> Vec<ScanHit> {
    let mut by_real_path = BTreeMap::new();
    for (name, references) in search::candidates(view, machine, pods) {
        let Some(file) = ScannedFile::read(view, name, rotation, now) else {
            continue;
        };
        if !file.items.is_empty() && path::below(&file.real_path, HOME).is_none() {
            let known = by_real_path.entry(file.real_path.clone()).or_insert(file);
            known.references.merge(references);
        }
    }
    by_real_path
        .into_values()
        .map(|file| file.into_hit(cluster, machine))
        .collect()
}

struct ScannedFile {
    real_path: String,
    items: Vec<HeldItem>,
    changed: Option<Time>,
    /// Under all its names.
    references: FileReferences,
}

impl ScannedFile {
    fn read(view: &View, name: String, rotation: &Rotation, now: Time) -> Option<ScannedFile> {
        match view.entry(&name) {
            Entry::File(file) => Some(ScannedFile {
                real_path: file.real.to_string(),
                items: content::scan(file.content.bytes(), rotation, now),
                changed: file.stat.modified,
                references: FileReferences::default(),
            }),
            Entry::Unreadable(_) => Some(ScannedFile {
                real_path: name,
                items: vec![HeldItem::Unknown],
                changed: None,
                references: FileReferences::default(),
            }),
            _ => None,
        }
    }

    fn into_hit(self, cluster: &Cluster, machine: &Machine) -> ScanHit {
        let updated_by = self.updated_by(cluster, machine);
        let mut consumers = self.references.consumers;
        // A pod may have written a file in a folder that it mounts. One that the rotation writes, it can only have read.
        if updated_by == UpdatedBy::Rotation {
            consumers.extend(self.references.folder_consumers);
        }
        // The container runtime starts a plugin for each call, so nothing keeps an old copy of these.
        if is_of_network_plugin(&self.real_path) {
            consumers.clear();
        }
        ScanHit {
            location: HitLocation::File {
                node: machine.name.to_string(),
                path: self.real_path,
            },
            items: self.items,
            updated_by,
            changed: self.changed,
            consumers: consumers.into_iter().collect(),
        }
    }

    /// The surest evidence comes first.
    fn updated_by(&self, cluster: &Cluster, machine: &Machine) -> UpdatedBy {
        let uses: Vec<_> = machine
            .files
            .iter()
            .filter(|file| *file.real == *self.real_path)
            .collect();
        if uses.iter().any(|file| !file.is_optional) {
            return UpdatedBy::Rotation;
        }
        if self.references.is_named {
            return UpdatedBy::Person;
        }
        if is_backup(&self.real_path) {
            return UpdatedBy::Nobody;
        }
        if self.references.is_in_used_folder {
            return UpdatedBy::Person;
        }
        // Such as `/root/.kube/config`, which no component needs.
        let is_optional = !uses.is_empty();
        if is_optional
            || is_in_shared_folder(&self.real_path)
            || self.is_copy_of_credential(cluster)
        {
            return UpdatedBy::Nobody;
        }
        UpdatedBy::Person
    }

    /// Whether it has old certificates, and the rotation reissues each in its proper place, as with a copy of `admin.conf`.
    fn is_copy_of_credential(&self, cluster: &Cluster) -> bool {
        let mut has_any = false;
        for item in &self.items {
            if let HeldItem::OldCertificate { certificate, .. } = item {
                if !is_reissued_elsewhere(certificate, cluster) {
                    return false;
                }
                has_any = true;
            }
        }
        has_any
    }
}

fn is_in_shared_folder(file: &str) -> bool {
    let mut layouts = LAYOUTS.iter();
    layouts.any(|layout| layout.shared_folder == Some(path::parent(file)))
}

fn is_reissued_elsewhere(certificate: &Certificate, cluster: &Cluster) -> bool {
    let subject = certificate.subject_name();
    // kubeadm leaves the API servers' client certificate on the hosts of an external etcd, which may be all that was given.
    if let Some(of_api_servers) = Role::ApiEtcdClient.subject()
        && of_api_servers.name == subject.common_name()
    {
        return true;
    }
    cluster.credentials().any(|credential| {
        let leaf = credential.leaf();
        !credential.cert.is_optional
            && leaf.is_some_and(|leaf| leaf.subject_name().der() == subject.der())
    })
}
