//! Says which programs must restart after a change.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::schedule::Need;
use super::write::Write;
use crate::cluster::{Cluster, FileUse, Machine, Program};
use crate::layout::Component;
use crate::snapshot::Node;

/// A program, by its kind, node and name.
pub(crate) type ProgramId<'c> = (Component, usize, &'c str);

/// The programs that read a changed file, or whose restart an earlier run left due.
pub(crate) fn needs<'c>(cluster: &'c Cluster, writes: &[Write]) -> BTreeMap<ProgramId<'c>, Need> {
    let mut writes_by_node: BTreeMap<&str, Vec<&Write>> = BTreeMap::new();
    for write in writes {
        writes_by_node.entry(&write.node).or_default().push(write);
    }
    let mut nodes = cluster.snapshot.nodes.iter();
    let is_rotating = nodes.any(|node| node.rotation_records().next().is_some());
    let mut needs = BTreeMap::new();
    for machine in &cluster.machines {
        let mut of_machine = Vec::new();
        if let Some(writes) = writes_by_node.get(&*machine.name) {
            of_machine = readers(machine, cluster.node(machine.index), writes, is_rotating);
        }
        for program in &machine.programs {
            if machine.due_restarts.contains(&program.name) {
                of_machine.push((program, Need::Restart));
            }
        }
        for (program, need) in of_machine {
            let id = (program.kind, machine.index, &*program.name);
            let known = needs.entry(id).or_insert(need);
            *known = need.max(*known);
        }
    }
    needs
}

/// The programs of one node that read a file of `writes`. A program may come more than once.
fn readers<'m>(
    machine: &'m Machine,
    node: &Node,
    writes: &[&Write],
    is_rotating: bool,
) -> Vec<(&'m Program, Need)> {
    let mut written = BTreeSet::new();
    let mut reordered = BTreeSet::new();
    for write in writes {
        written.insert(&*write.path);
        if only_reorders(write) {
            reordered.insert(&*write.path);
        }
    }
    let changed = changed_names(node, &written);

    let mut found: Vec<(&Program, Need)> = Vec::new();
    for file in &machine.files {
        if file.is_pool() && reordered.contains(&*file.real) {
            continue;
        }
        let reloads = file.reloads || (is_rotating && is_api_servers_client_pair(machine, file));
        if let Some(program) = &file.reader
            && let Some(need) = need_of(file, reloads, &changed)
        {
            found.push((program, need));
        }
    }
    for program in &machine.programs {
        let settings = program.settings.iter();
        let mut files = settings.filter_map(|(_, value)| value.origin.path());
        if files.any(|path| changed.contains(&**path)) {
            found.push((program, Need::Restart));
        }
    }
    // Such a client reads its files anew each time that it runs.
    found.retain(|(program, _)| program.kind != Component::EtcdClient);
    found
}

/// The pairs that an API server shows to kubelets and to aggregated APIs. It reloads them from 1.19 on.
///
/// Only a rotation relies on that. A renewal restarts the server all the same, because the
/// certificate with which it calls itself lives in memory, and only a restart renews it.
fn is_api_servers_client_pair(machine: &Machine, file: &Arc<FileUse>) -> bool {
    let Some(api) = &machine.api else {
        return false;
    };
    let proxy = api.front_proxy.as_ref().map(|proxy| &proxy.client);
    let program = &api.server.program;
    program.is_at_least((1, 19, 0))
        && !program.mounts_file(file.path())
        && [Some(&api.to_kubelets), proxy]
            .into_iter()
            .flatten()
            .filter_map(|client| client.credential.as_ref())
            .any(|pair| Arc::ptr_eq(&pair.cert, file) || Arc::ptr_eq(&pair.key, file))
}

/// Whether the file holds the same certificates afterwards. Their order means nothing to one who trusts them.
fn only_reorders(write: &Write) -> bool {
    let (Some(old), Some(new)) = (write.old.content(), write.new.content()) else {
        return false;
    };
    match (old.material().pool(true), new.material().pool(true)) {
        (Ok(old), Ok(new)) => old != new && HashSet::<_>::from_iter(old) == HashSet::from_iter(new),
        _ => false,
    }
}

/// Every name that leads to one of the files `written`, by symlink or by hard link.
fn changed_names<'n>(node: &'n Node, written: &BTreeSet<&str>) -> BTreeSet<&'n str> {
    let mut inodes = BTreeSet::new();
    for (_, file) in node.present() {
        if written.contains(&*file.real) {
            inodes.extend(file.stat.hard_link);
        }
    }
    let mut names = BTreeSet::new();
    for (name, file) in node.present() {
        let is_linked = file
            .stat
            .hard_link
            .is_some_and(|inode| inodes.contains(&inode));
        if written.contains(&*file.real) || is_linked {
            names.insert(&**name);
        }
    }
    names
}

fn need_of(file: &FileUse, reloads: bool, changed: &BTreeSet<&str>) -> Option<Need> {
    let setting = file.origin.path();
    if setting.is_some_and(|path| changed.contains(&**path)) {
        Some(Need::Restart)
    } else if !changed.contains(&**file.path()) {
        None
    } else if reloads {
        Some(Need::RestartIfAiling)
    } else {
        Some(Need::Restart)
    }
}
