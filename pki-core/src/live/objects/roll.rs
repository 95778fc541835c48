//! Has pods load a changed Secret: by a rollout, or for etcd, in a way that keeps its quorum.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;

use super::members::Members;
use super::served::Served;
use super::waiter::{PAUSE, Waiter};
use crate::check::{Analysis, CheckOptions, Verdict};
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::live::options::LiveOptions;
use crate::model::ObjectName;
use crate::plan::objects::rollouts::{self, EtcdPods, Rollout, Rollouts};
use crate::plan::{Operation, Plan, Wave};
use crate::snapshot::Snapshot;
use crate::snapshot::objects::Objects;
use crate::source::Sources;
use crate::store::api::{Api, Request};
use crate::time::Time;

const REFRESHED_AT: &str = "kubepki/refreshed-at";

/// The workloads that must load what a plan writes, or that serve a stale certificate already.
pub(in crate::live) struct Roller<'a> {
    api: &'a dyn Api,
    /// The objects as the plan leaves them.
    snapshot: Snapshot,
    rollouts: Rollouts,
}

impl<'a> Roller<'a> {
    /// `None` if no objects were given, or their API does not answer. It only reads.
    pub fn observe(plan: &Plan, sources: &'a Sources) -> Result<Option<Roller<'a>>> {
        let Some(snapshot) = plan.after.of_objects(None) else {
            return Ok(None);
        };
        let node = &snapshot.nodes[0];
        let Some((_, api)) = sources.api() else {
            return Err(Error::refused(format!(
                "{} is a copy, so nothing can be restarted: give k8s://",
                node.name
            )));
        };
        let Some(objects) = node
            .objects
            .as_deref()
            .filter(|_| node.facts.unreachable.is_none())
        else {
            return Ok(None);
        };
        let mut rollouts = rollouts::after(&snapshot, &plan.object_writes);
        if plan.operation() == Operation::Repair {
            Roller::add_stale(api, &snapshot, objects, &mut rollouts);
        }
        Ok(Some(Roller {
            api,
            snapshot,
            rollouts,
        }))
    }

    fn add_stale(api: &dyn Api, snapshot: &Snapshot, objects: &Objects, rollouts: &mut Rollouts) {
        let cluster = Cluster::derive(snapshot);
        let analysis = Analysis::of_any(&cluster, &CheckOptions::at(Time::now()), None);
        let served = Served::ask(api, &cluster, objects, |_| true);
        // A pod that still works on an old certificate must not be moved onto a broken one.
        let mut onto_broken = BTreeSet::new();
        let mut stale = Vec::new();
        for (link, judgement) in analysis.links() {
            for sighting in served
                .behind(link)
                .iter()
                .filter(|sighting| sighting.is_stale(link))
            {
                if judgement.verdict() == Verdict::Fails && link.importance.is_listed() {
                    onto_broken.insert(sighting.pod.written_in());
                }
                let path = link.server_credential().map(|pair| &**pair.cert.path());
                stale.push((
                    sighting.pod.written_in(),
                    sighting
                        .pod
                        .frozen
                        .iter()
                        .any(|frozen| Some(&**frozen) == path),
                ));
            }
        }
        let etcd_pods = EtcdPods::of(objects);
        for (workload, is_frozen) in stale
            .into_iter()
            .filter(|(workload, _)| !onto_broken.contains(workload))
        {
            rollouts.add(workload, etcd_pods.in_workload(workload), is_frozen);
        }
    }

    pub fn waves(&self) -> Vec<Wave> {
        self.rollouts.waves(&self.snapshot.nodes[0].name)
    }

    pub fn notes(&self) -> impl Iterator<Item = &String> {
        self.rollouts.notes.iter()
    }

    /// Refuses before anything is written.
    pub fn require_quorum_kept(&self) -> Result<()> {
        let Some(objects) = &self.snapshot.nodes[0].objects else {
            return Ok(());
        };
        let waiter = Waiter {
            api: self.api,
            patience: Duration::ZERO,
        };
        let etcd_pods = EtcdPods::of(objects);
        for (workload, rollout) in &self.rollouts.by_workload {
            if matches!(rollout, Rollout::Members { .. }) {
                Members::read(&waiter, workload, etcd_pods.in_workload(workload))?
                    .require_safe()?;
            }
        }
        Ok(())
    }

    pub fn run(&self, patience: Duration, options: &LiveOptions) -> Result<()> {
        let Some(objects) = self.snapshot.nodes[0].objects.as_deref() else {
            return Ok(());
        };
        let waiter = Waiter {
            api: self.api,
            patience,
        };
        let etcd_pods = EtcdPods::of(objects);
        for (workload, rollout) in &self.rollouts.by_workload {
            match rollout {
                Rollout::Restart => {
                    options.say(&format!("restarting {workload}"));
                    waiter.begin_restart(workload)?;
                    waiter.await_rollout(workload)?;
                }
                Rollout::Members { .. } => {
                    Members::read(&waiter, workload, etcd_pods.in_workload(workload))?
                        .restart(options)?;
                }
                Rollout::Refresh => {
                    options.say(&format!(
                        "waiting for the etcd of {workload} to load its certificate"
                    ));
                    self.refresh(&waiter, objects, workload)?;
                }
            }
        }
        Ok(())
    }

    /// Any change to a pod makes its kubelet update the volumes at once, and not within a minute or two.
    fn refresh(&self, waiter: &Waiter, objects: &Objects, workload: &ObjectName) -> Result<()> {
        let cluster = Cluster::derive(&self.snapshot);
        let etcd_pods = EtcdPods::of(objects);
        waiter.until(&format!("{workload} to serve its new certificate"), || {
            for pod in etcd_pods
                .in_workload(workload)
                .iter()
                .filter(|pod| pod.exists)
            {
                let patch =
                    json!({"metadata": {"annotations": {REFRESHED_AT: Time::now().to_string()}}});
                waiter.send(&pod.name, Request::Merge(&patch))?;
            }
            std::thread::sleep(PAUSE);
            let served = Served::ask(self.api, &cluster, objects, |pod| {
                pod.written_in() == workload
            });
            let mut links = cluster.links.iter();
            Ok(!links.any(|link| {
                served
                    .behind(link)
                    .iter()
                    .any(|sighting| sighting.is_stale(link))
            }))
        })
    }
}
