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
    let users = users_of_objects(objects);
    let mut changed: BTreeMap<&ObjectName, Vec<&str>> = BTreeMap::new();
    for write in writes {
        let using = ObjectName::of(&write.path).and_then(|object| users.get(&object));
        for workload in using.into_iter().flatten() {
            changed.entry(workload).or_default().push(&write.path);
        }
    }
    let pools = cluster
        .files()
        .filter(|file| file.kind == FileKind::StrictPool);
    let pools: BTreeSet<&str> = pools.map(|file| &**file.path()).collect();
    let etcd_pods = EtcdPods::of(objects);
    for (workload, paths) in changed {
        let members = etcd_pods.in_workload(workload);
        let mut frozen = members.iter().flat_map(|pod| &pod.frozen);
        let needs_start = paths.iter().any(|path| pools.contains(path))
            || frozen.any(|path| paths.contains(&path.as_str()));
        rollouts.add(workload, members, needs_start);
    }
    rollouts
}

/// For each object, the workloads that mount it or take a certificate from it, whether they were given or not.
fn users_of_objects(objects: &Objects) -> BTreeMap<ObjectName, BTreeSet<&ObjectName>> {
    let mut users: BTreeMap<ObjectName, BTreeSet<&ObjectName>> = BTreeMap::new();
    for (object, workloads) in &objects.mounted_by {
        users.entry(object.clone()).or_default().extend(workloads);
    }
    let mut uses: Vec<(&Pod, &str)> = Vec::new();
    for caller in &objects.callers {
        if let Reach::Pods(backends) = &caller.reach {
            for backend in backends {
                if let Some(pair) = &backend.pair {
                    uses.push((&objects.pods[backend.pod], &pair.cert));
                }
            }
        }
    }
    for pod in &objects.pods {
        for program in pod.setup.iter().flat_map(|setup| &setup.programs) {
            for (_, source) in program.mounts.iter().flatten() {
                uses.push((pod, source));
            }
        }
    }
    for (pod, path) in uses {
        if let Some(object) = ObjectName::of(path) {
            users.entry(object).or_default().insert(pod.written_in());
        }
    }
    users
}

/// The pods that run etcd, by their workloads.
pub(crate) struct EtcdPods<'o>(BTreeMap<&'o ObjectName, Vec<&'o Pod>>);

impl<'o> EtcdPods<'o> {
    pub fn of(objects: &'o Objects) -> EtcdPods<'o> {
        let mut by_workload: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for pod in &objects.pods {
            let mut programs = pod.setup.iter().flat_map(|setup| &setup.programs);
            if programs.any(|program| program.kind == Component::Etcd.name()) {
                by_workload.entry(pod.written_in()).or_default().push(pod);
            }
        }
        EtcdPods(by_workload)
    }

    pub fn in_workload(&self, workload: &ObjectName) -> &[&'o Pod] {
        self.0.get(workload).map_or(&[], Vec::as_slice)
    }
}

impl Rollouts {
    /// `members` are its pods that run etcd. `needs_start` says whether they would have to start again, and not only see
    /// their files change.
    pub fn add(&mut self, workload: &ObjectName, members: &[&Pod], needs_start: bool) {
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
