//! The order of work: observe, refuse what is unsafe, write, restart, check.

use std::collections::{BTreeMap, BTreeSet};

use super::moved::MoveFollower;
use super::restarter::Restarter;
use super::running::RunningCluster;
use super::silence::ExpectedSilences;
use super::{preflight, waves};
use crate::apply::{DueRestart, Locks};
use crate::check::{CheckOptions, Report, sort_findings};
use crate::cluster::{Cluster, Membership};
use crate::error::{Error, Result};
use crate::live::check::cluster::check;
use crate::live::check::confirm::confirm;
use crate::live::dial::connector::Connector;
use crate::live::health::observer::Observer;
use crate::live::objects::roll::Roller;
use crate::live::options::LiveOptions;
use crate::plan::restart_options::RestartOptions;
use crate::plan::schedule::{self, ClusterState, Need};
use crate::plan::{Operation, Plan, Write};
use crate::snapshot::{Node, Snapshot};
use crate::source::Sources;
use crate::time::Time;

/// The plan, with [waves](Plan::waves) that rest on the health of the running cluster. It only reads.
///
/// # Errors
/// If a node is a copy, or cannot be read.
pub fn schedule(
    plan: &Plan,
    sources: &Sources,
    restart: &RestartOptions,
    options: &LiveOptions,
) -> Result<Plan> {
    let rollout = Rollout {
        plan,
        changed: &plan.writes,
        sources,
        restart,
        options,
    };
    let mut waves: Vec<_> = rollout.with_clusters(|clusters| {
        Ok(clusters
            .iter()
            .flat_map(|cluster| cluster.table.waves())
            .collect())
    })?;
    let mut scheduled = plan.clone();
    if let Some(roller) = Roller::observe(plan, sources)? {
        waves.extend(roller.waves());
        scheduled.notes.extend(
            roller
                .notes()
                .filter(|note| !plan.notes.contains(note))
                .cloned(),
        );
    }
    scheduled.observed = true;
    scheduled.set_waves(waves);
    Ok(scheduled)
}

/// [Confirms](crate::live::confirm) a plan, applies it to running nodes, restarts what needs it, and ends with a live check.
/// It also finishes the restarts that an earlier call left due. A component that was silent before the change, for no
/// PKI reason, or that waits for nodes that were not given, is only a warning in the report.
///
/// ```no_run
/// # let sources = pki_core::Sources::new();
/// use pki_core::{RepairOptions, Time, live, repair};
///
/// let plan = repair(&sources.read()?, &RepairOptions::at(Time::now()))?;
/// let report = live::apply_and_restart(&plan, &sources, &Default::default(), &Default::default())?;
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If a node is a copy, the plan cannot be applied, a restart would cost etcd its quorum, or a component does not come back.
pub fn apply_and_restart(
    plan: &Plan,
    sources: &Sources,
    restart: &RestartOptions,
    options: &LiveOptions,
) -> Result<Report> {
    confirm(plan, sources, options)?;
    let roll_out = |plan: &Plan| {
        let rollout = Rollout {
            plan,
            changed: &plan.writes,
            sources,
            restart,
            options,
        };
        rollout.run()
    };
    let (Operation::Readdress, Some(moved)) = (plan.operation, plan.rollback.moved) else {
        return roll_out(plan);
    };
    let roll_out_stage = |writes| {
        let stage = Plan::of_writes(&sources.read_nodes()?, plan.operation, "", writes);
        roll_out(&Plan {
            rollback: plan.rollback.clone(),
            ..stage
        })
    };
    let (first, later) = plan.writes_in_stages(moved);
    let mut report = roll_out_stage(first)?;
    for writes in later {
        report = roll_out_stage(writes).map_err(|error| {
            error
                .within("the node has moved, and others' manifests still hold its old address")
                .after_writing()
        })?;
    }
    Ok(report)
}

/// A plan on its way to running nodes.
pub(crate) struct Rollout<'a> {
    pub plan: &'a Plan,
    /// The files whose readers must restart.
    pub changed: &'a [Write],
    pub sources: &'a Sources,
    pub restart: &'a RestartOptions,
    pub options: &'a LiveOptions,
}

/// The same nodes as they are, and as a plan leaves them.
struct BeforeAndAfter<T> {
    before: T,
    after: T,
}

impl Rollout<'_> {
    /// Returns the live check with which it ends.
    pub fn run(&self) -> Result<Report> {
        let roller = Roller::observe(self.plan, self.sources)?;
        if let Some(roller) = &roller {
            roller.require_quorum_kept()?;
        }
        let silences = self.with_clusters(|clusters| self.write_and_restart(clusters))?;
        if let Some(roller) = &roller {
            roller
                .run(self.restart.patience, self.options)
                .map_err(|error| self.unfinished(&error))?;
        }
        self.options.say("checking the running cluster");
        let mut report = match self.check() {
            Ok(report) => report,
            Err(error) if self.plan.is_empty() => return Err(error),
            Err(error) => return Err(error.after_writing()),
        };
        silences.downgrade(&mut report.findings);
        sort_findings(&mut report.findings);
        Ok(report)
    }

    fn write_and_restart(&self, clusters: &[RunningCluster]) -> Result<ExpectedSilences> {
        for cluster in clusters {
            preflight::require_restartable(cluster, self.restart)?;
            preflight::require_announced_costs(cluster, self.plan)?;
            if let Some(follower) = self.move_follower(cluster)
                && self.plan.operation == Operation::Readdress
            {
                follower.require_address()?;
            }
        }
        self.plan
            .apply_before(self.sources, &due_restarts(clusters))?;
        let mut silences = ExpectedSilences::default();
        for cluster in clusters {
            let last_state = self
                .restart_cluster(cluster)
                .map_err(|error| self.unfinished(&error))?;
            silences.add(&cluster.table, &last_state);
            if last_state.waits_for_others() {
                self.options.say(
                    "this is all that can be done here: etcd will serve once its other members are repaired too",
                );
            }
        }
        Ok(silences)
    }

    /// Returns the state that the last wave left.
    fn restart_cluster(&self, cluster: &RunningCluster) -> Result<ClusterState> {
        let mut nodes = BTreeSet::new();
        for process in &cluster.table.state.processes {
            if process.need != Need::Nothing {
                nodes.insert(process.node);
            }
        }
        let stores = nodes
            .into_iter()
            .filter_map(|node| cluster.observer.connector.store(node));
        let _locks = Locks::take(self.sources, stores.collect())?;
        let restarter = Restarter::new(cluster, self.restart, self.options)?;
        let Some(follower) = self.move_follower(cluster) else {
            return waves::run(&restarter);
        };
        // A member that lags far behind catches up only once the leader can dial it. A lone one must start first.
        let _ = follower.try_member_list();
        let last_state = waves::run(&restarter)?;
        follower.finish()?;
        Ok(last_state)
    }

    fn move_follower<'c>(&'c self, cluster: &'c RunningCluster) -> Option<MoveFollower<'c>> {
        Some(MoveFollower {
            connector: &cluster.observer.connector,
            moved: cluster.moved?,
            patience: self.restart.patience,
            options: self.options,
        })
    }

    fn unfinished(&self, error: &Error) -> Error {
        let message = format!("{error}. The same command, run again, finishes the restarts");
        let error = Error::new(error.kind(), message);
        if self.plan.is_empty() {
            error
        } else {
            error.within("the files are changed, but").after_writing()
        }
    }

    fn check(&self) -> Result<Report> {
        let snapshot = match self.plan.after.objects {
            Some(_) => self.sources.read()?,
            None => self.sources.read_nodes()?,
        };
        check(
            self.sources,
            &snapshot,
            &CheckOptions::at(Time::now()),
            self.options,
        )
    }

    /// Observes each cluster among the plan's nodes, and lends them all to `work`.
    fn with_clusters<T>(&self, work: impl FnOnce(&[RunningCluster]) -> Result<T>) -> Result<T> {
        if let Some(copy) = self
            .sources
            .stores
            .iter()
            .find(|store| !store.facts.is_live)
        {
            return Err(Error::refused(format!(
                "{} is a copy, so nothing can be restarted: give ssh://HOST or an inventory, or run kubepki on the node",
                copy.name
            )));
        }
        if self.plan.after.nodes.is_empty() {
            return work(&[]);
        }
        let present = self.sources.read_nodes()?;
        let snapshots = split_by_cluster(&present, self.plan.snapshot_after());
        let mut derived = Vec::new();
        for BeforeAndAfter { before, after } in &snapshots {
            derived.push(BeforeAndAfter {
                before: Cluster::derive(before),
                after: Cluster::derive(after),
            });
        }
        let mut clusters = Vec::new();
        for BeforeAndAfter { before, after } in &derived {
            let observer = Observer {
                connector: Connector::new(self.sources, after, self.options.timeout),
                before: Connector::new(self.sources, before, self.options.timeout),
            };
            clusters.push(RunningCluster::observe(
                observer,
                self.changed,
                self.plan.rollback.moved,
                self.restart,
            ));
        }
        work(&clusters)
    }
}

/// A node that only the plan knows is empty before it.
fn split_by_cluster(present: &Snapshot, planned: &Snapshot) -> Vec<BeforeAndAfter<Snapshot>> {
    let present_nodes: BTreeMap<&str, &Node> = present
        .nodes
        .iter()
        .map(|node| (&*node.name, node))
        .collect();
    let mut snapshots = Vec::new();
    for indexes in Membership::of(&Cluster::derive(planned)).clusters {
        let after = planned.only(&indexes);
        let mut nodes = Vec::new();
        for planned_node in &after.nodes {
            nodes.push(match present_nodes.get(&*planned_node.name) {
                Some(&node) => node.clone(),
                None => Node {
                    name: planned_node.name.clone(),
                    ..Node::default()
                },
            });
        }
        let before = Snapshot {
            nodes,
            topology: present.topology.clone(),
            ..Snapshot::default()
        };
        snapshots.push(BeforeAndAfter { before, after });
    }
    snapshots
}

/// What the journal records with the files, by node, so that a later run can finish the restarts.
fn due_restarts<'c>(clusters: &'c [RunningCluster]) -> Vec<(&'c str, DueRestart)> {
    let mut due = Vec::new();
    let mut wave_number = 0;
    for RunningCluster { table, .. } in clusters {
        for wave in schedule::schedule(table.state.clone()) {
            if wave.renewed.is_empty() {
                continue;
            }
            wave_number += 1;
            for process in wave.renewed {
                if table.state.processes[process].is_due() {
                    let component = table.programs[process].name.to_string();
                    due.push((
                        &*table.machine(process).name,
                        DueRestart {
                            wave: wave_number,
                            component,
                        },
                    ));
                }
            }
        }
    }
    due
}
