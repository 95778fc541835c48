//! Carries a change out on all its nodes, or on none.
//!
//! 1. *Prepare*: each node gets its journal, then its new files under temporary names.
//! 2. *Commit*: only when all are prepared, each renames them into place.
//! 3. *Close*: only when all have committed, each moves its journal into the history.
//!
//! So after an interruption, a node without a journal proves that no file was replaced anywhere,
//! or that undoing had begun; and if every node has one, the change can be finished from them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{SystemTime, UNIX_EPOCH};

use super::confirm;
use super::journal::{DueRestart, Journal};
use super::locks::Locks;
use super::node_change::NodeChange;
use super::objects::ObjectChange;
use crate::config::path;
use crate::error::{Error, Result};
use crate::home::{HISTORY, PENDING_JOURNAL};
use crate::plan::{FileState, Operation, Plan, Write};
use crate::snapshot::{Entry, Node};
use crate::source::Sources;
use crate::store::NodeStore;
use crate::time::Time;

impl Plan {
    /// Writes the plan to its nodes, as one transaction, and then to its objects, as another. Call [`recover`](crate::recover) before you read the
    /// snapshot to plan from.
    ///
    /// ```no_run
    /// # let sources = pki_core::Sources::new();
    /// use pki_core::{RepairOptions, Time, recover, repair};
    ///
    /// recover(&sources)?;
    /// repair(&sources.read()?, &RepairOptions::at(Time::now()))?.apply(&sources)?;
    /// # Ok::<(), pki_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a node cannot be changed or is busy, a file is no longer the one planned from, or a write fails. The
    /// files are then as they were. If even that could not be ensured, the error [says so](Error::has_written), and
    /// [`recover`](crate::recover) will do it.
    pub fn apply(&self, sources: &Sources) -> Result<()> {
        let is_running = |write: &Write| {
            sources
                .store(&write.node)
                .is_ok_and(|store| store.facts.is_live)
        };
        if self.operation == Operation::Readdress
            && self.rollback.moved.is_some()
            && self.writes.iter().any(is_running)
        {
            return Err(Error::refused(
                "a kubelet restarts a pod as soon as its manifest changes, so on running nodes a new address needs --restart",
            ));
        }
        self.apply_before(sources, &[])
    }

    /// Applies the plan, and records that `restarts`, each on its node, are to follow.
    pub(crate) fn apply_before(
        &self,
        sources: &Sources,
        restarts: &[(&str, DueRestart)],
    ) -> Result<()> {
        let writes = writes_by_node(self);
        let mut stores = Vec::new();
        for node in writes.keys() {
            stores.push(sources.store(node)?);
        }
        for store in &stores {
            store.require_writable()?;
        }
        let of_objects = ObjectChange::prepare(self, sources)?;
        let _locks = Locks::take(sources, stores.clone())?;
        let planned_nodes = self.after.nodes.iter().map(|node| (&*node.name, node));
        let transaction = Transaction {
            plan: self,
            id: next_id(sources, &stores)?,
            node_names: writes.keys().map(|node| node.to_string()).collect(),
            planned_nodes: planned_nodes.collect(),
            writes,
            restarts,
        };
        let changes = sources.try_each(&stores, |store| transaction.change_on(store))?;
        carry_out(sources, &changes)?;
        match of_objects.map_or(Ok(()), |change| change.carry_out(&transaction.id)) {
            Err(error) if !changes.is_empty() => Err(error
                .within("the nodes' files are changed, but")
                .after_writing()),
            outcome => outcome,
        }
    }
}

/// A plan, sorted by node.
struct Transaction<'p> {
    plan: &'p Plan,
    id: String,
    node_names: Vec<String>,
    /// Each node as the plan leaves it.
    planned_nodes: BTreeMap<&'p str, &'p Node>,
    writes: BTreeMap<&'p str, Vec<Write>>,
    restarts: &'p [(&'p str, DueRestart)],
}

impl Transaction<'_> {
    /// Confirms that the node is as it was planned from, and makes its journal. Nothing is written yet.
    fn change_on<'s>(&self, store: &'s NodeStore) -> Result<NodeChange<'s>> {
        let name = &*store.name;
        if matches!(store.entry(PENDING_JOURNAL)?, Entry::File(_)) {
            return Err(Error::refused(format!(
                "{name}: an earlier change was interrupted, and must be recovered first"
            )));
        }
        let mut writes = self.writes[name].clone();
        confirm::written_files(store, &mut writes)?;
        if let Some(planned) = self.planned_nodes.get(name) {
            confirm::other_files(store, &writes, planned)?;
        }
        let mut journal = Journal::new(&self.id, self.plan, name, &writes);
        journal.set_nodes(&self.node_names);
        journal.folders = missing_folders(store, &writes)?;
        for (node, restart) in self.restarts {
            if *node == name {
                journal.add_restart(restart.clone());
            }
        }
        Ok(NodeChange {
            store,
            journal,
            writes,
        })
    }
}

pub(super) fn writes_by_node(plan: &Plan) -> BTreeMap<&str, Vec<Write>> {
    let mut by_node: BTreeMap<&str, Vec<Write>> = BTreeMap::new();
    for write in &plan.writes {
        by_node.entry(&write.node).or_default().push(write.clone());
    }
    by_node
}

fn carry_out(sources: &Sources, changes: &[NodeChange]) -> Result<()> {
    let committed = sources
        .try_each(changes, NodeChange::prepare)
        .and_then(|_| sources.try_each(changes, NodeChange::commit));
    if let Err(error) = committed {
        return Err(match undo(sources, changes) {
            Ok(()) => error.followed_by("; nothing was changed"),
            Err(_) => error
                .followed_by("; the next --apply will finish or undo this change")
                .after_writing(),
        });
    }
    match sources.try_each(changes, NodeChange::close) {
        Ok(_) => Ok(()),
        Err(error) => Err(error
            .within("the files are changed, and the next --apply will close the journal")
            .after_writing()),
    }
}

/// No journal is removed until every node has its old files back.
pub(super) fn undo(sources: &Sources, changes: &[NodeChange]) -> Result<()> {
    sources.try_each(changes, NodeChange::roll_back)?;
    sources.try_each(changes, NodeChange::forget)?;
    Ok(())
}

/// The folders that new files need and that do not exist, outermost first.
fn missing_folders(store: &NodeStore, writes: &[Write]) -> Result<Vec<String>> {
    let mut needed = BTreeSet::new();
    for write in writes {
        if !matches!(write.old, FileState::Absent) {
            continue;
        }
        let mut folder = path::parent(&write.path);
        while folder != "/" {
            needed.insert(folder);
            folder = path::parent(folder);
        }
    }
    let current = store.fetch_files(needed.iter().copied())?;
    needed.retain(|folder| current.entry(folder).is_absent());
    Ok(needed.into_iter().map(String::from).collect())
}

/// The time in microseconds, then the date. It sorts after every earlier one on these nodes, even if a clock was wrong.
fn next_id(sources: &Sources, stores: &[&NodeStore]) -> Result<String> {
    let latest_by_node = sources.try_each(stores, |store| latest_id_number(store))?;
    let latest = latest_by_node.into_iter().max().unwrap_or(0);
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    let number = u64::max(now.as_micros() as u64, latest.saturating_add(1));
    let date = Time::now().civil().strftime("%Y%m%d");
    Ok(format!("{number:018}-{date}"))
}

fn latest_id_number(store: &NodeStore) -> Result<u64> {
    let names = store.list(HISTORY)?;
    let numbers = names
        .iter()
        .filter_map(|name| name.split('-').next()?.parse().ok());
    Ok(numbers.max().unwrap_or(0))
}
