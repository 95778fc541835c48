//! Says which programs must restart after a change.

use std::collections::{BTreeMap, BTreeSet};

use super::schedule::Need;
use super::write::Write;
use crate::cluster::{Cluster, FileUse, Program};
use crate::layout::Component;
use crate::snapshot::Node;

/// A program, by its kind, node and name.
pub(crate) type ProgramId<'c> = (Component, usize, &'c str);

/// The programs that read a changed file, or whose restart an earlier run left due.
pub(crate) fn needs<'c>(cluster: &'c Cluster, writes: &[Write]) -> BTreeMap<ProgramId<'c>, Need> {
    let mut written: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for write in writes {
        written.entry(&write.node).or_default().insert(&write.path);
    }
    let mut needs = BTreeMap::new();
    for machine in &cluster.machines {
        let mut add = |program: &'c Program, need: Need| {
            let known = needs
                .entry((program.kind, machine.index, &*program.name))
                .or_insert(need);
            *known = need.max(*known);
        };
        if let Some(paths) = written.get(&*machine.name) {
            let changed = changed_names(cluster.node(machine.index), paths);
            for file in &machine.files {
                if let Some(program) = &file.reader
                    && program.kind != Component::EtcdClient
                    && let Some(need) = need_of(file, &changed)
                {
                    add(program, need);
                }
            }
        }
        for program in &machine.programs {
            if machine.due_restarts.contains(&program.name) {
                add(program, Need::Restart);
            }
        }
    }
    needs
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

fn need_of(file: &FileUse, changed: &BTreeSet<&str>) -> Option<Need> {
    let setting = file.origin.path();
    if setting.is_some_and(|path| changed.contains(&**path)) {
        Some(Need::Restart)
    } else if !changed.contains(&**file.path()) {
        None
    } else if file.reloads {
        Some(Need::RestartIfAiling)
    } else {
        Some(Need::Restart)
    }
}
