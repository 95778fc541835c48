//! Which workloads must start again to load a changed object.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::{Cluster, FileKind};
use crate::layout::Component;
use crate::model::{ObjectKind, ObjectName, ObjectRef};
use crate::plan::restarts::{Restart, Wave};
use crate::plan::schedule::Cost;
use crate::plan::write::Write;
use crate::snapshot::Snapshot;
use crate::snapshot::objects::{Objects, Pod, Reach};
use crate::text::shell_word;

#[derive(Default)]
pub(crate) struct Rollouts {
    pub by_workload: BTreeMap<ObjectName, Rollout>,
    /// For those that kubepki leaves to a person.
    pub notes: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rollout {
    /// As `kubectl rollout restart` does.
    Restart,
    /// etcd's members restart one at a time, and only while the others have a quorum.
    Members { count: usize },
    /// etcd reads its certificate at each handshake, so its pods only need the kubelet to update their volumes.
    Refresh,
}

/// `snapshot` is that of the objects, with `writes` made.
pub(crate) fn after(snapshot: &Snapshot, writes: &[Write]) -> Rollouts {
    let mut rollouts = Rollouts::default();
    let Some(objects) = snapshot.nodes[0]
        .objects
        .as_deref()
        .filter(|_| !writes.is_empty())
    else {
        return rollouts;
    };
    let cluster = Cluster::derive(snapshot);
    let mut changed: BTreeMap<&ObjectName, Vec<&str>> = BTreeMap::new();
    for write in writes {
        let Some(object) = ObjectName::of(&write.path) else {
            continue;
        };
        let mounting = objects.mounted_by.get(&object).into_iter().flatten();
        for workload in mounting.chain(pods_using(objects, &object).map(Pod::written_in)) {
            changed.entry(workload).or_default().push(&write.path);
        }
    }
    let is_pool = |path: &&str| {
        cluster
            .files()
            .any(|file| **file.path() == **path && file.kind == FileKind::StrictPool)
    };
    for (workload, paths) in changed {
        let is_frozen = |pod: &Pod| {
            paths
                .iter()
                .any(|path| pod.frozen.iter().any(|frozen| frozen == path))
        };
        let needs_start = paths.iter().any(is_pool) || members_of(objects, workload).any(is_frozen);
        rollouts.add(objects, workload, needs_start);
    }
    rollouts
}

/// Those that are known to take a certificate from `object`, whether their workload was given or not.
fn pods_using<'o>(objects: &'o Objects, object: &ObjectName) -> impl Iterator<Item = &'o Pod> {
    let is_of_object = |path: &str| ObjectName::of(path).as_ref() == Some(object);
    let mut indices = BTreeSet::new();
    for caller in &objects.callers {
        if let Reach::Pods(backends) = &caller.reach {
            let using = backends.iter().filter(|it| {
                it.pair
                    .as_ref()
                    .is_some_and(|pair| is_of_object(&pair.cert))
            });
            indices.extend(using.map(|backend| backend.pod));
        }
    }
    for (index, pod) in objects.pods.iter().enumerate() {
        let programs = pod.setup.iter().flat_map(|setup| &setup.programs);
        if programs
            .flat_map(|program| program.mounts.iter().flatten())
            .any(|(_, source)| is_of_object(source))
        {
            indices.insert(index);
        }
    }
    indices.into_iter().map(|index| &objects.pods[index])
}

/// The workload's pods that run etcd.
pub(crate) fn members_of<'o>(
    objects: &'o Objects,
    workload: &ObjectName,
) -> impl Iterator<Item = &'o Pod> {
    objects.pods.iter().filter(move |pod| {
        let mut programs = pod.setup.iter().flat_map(|setup| &setup.programs);
        pod.written_in() == workload
            && programs.any(|program| program.kind == Component::Etcd.name())
    })
}

impl Rollouts {
    /// `needs_start` says whether an etcd would have to start again, and not only see its files change.
    pub fn add(&mut self, objects: &Objects, workload: &ObjectName, needs_start: bool) {
        let members: Vec<&Pod> = members_of(objects, workload).collect();
        let rollout = match members.len() {
            1.. if !needs_start => Rollout::Refresh,
            _ if workload.kind == ObjectKind::Pod => {
                self.notes.insert(format!(
                    "{workload} has no workload that would start it again; replace it yourself"
                ));
                return;
            }
            0 => Rollout::Restart,
            _ if members.iter().any(|pod| !pod.keeps_data)
                || workload.kind != ObjectKind::StatefulSet =>
            {
                self.notes.insert(format!("{workload} must restart, and its etcd may then lose its data; restart it yourself"));
                return;
            }
            count => Rollout::Members { count },
        };
        let known = self.by_workload.entry(workload.clone()).or_insert(rollout);
        if *known == Rollout::Refresh {
            *known = rollout;
        }
    }

    /// One for each workload that restarts. `source` is the name of the objects' source.
    pub fn waves(&self, source: &str) -> Vec<Wave> {
        let mut waves = Vec::new();
        for (workload, rollout) in &self.by_workload {
            let cost = match rollout {
                Rollout::Refresh => continue,
                Rollout::Members { count: 1 } => Some(Cost::OnlyVoter),
                Rollout::Members { count: 2 } => Some(Cost::Quorum),
                Rollout::Members { .. } | Rollout::Restart => None,
            };
            let target = format!("{}/{}", workload.kind, workload.name).to_ascii_lowercase();
            let restart = Restart {
                node: source.into(),
                component: workload.to_string(),
                command: Some(format!(
                    "kubectl -n {} rollout restart {}",
                    shell_word(&workload.namespace),
                    shell_word(&target)
                )),
                object: ObjectRef::at(&workload.path()),
            };
            waves.push(Wave {
                restarts: vec![restart],
                held: None,
                warnings: Vec::from_iter(cost.map(|cost| cost.warning().into())),
                costs: Vec::new(),
            });
        }
        waves
    }
}
