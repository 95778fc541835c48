//! Says what must restart after a change.

use std::collections::{BTreeMap, BTreeSet};

use super::{Restart, Write};
use crate::cluster::{Cluster, Launch, Program};
use crate::layout::Kind;
use crate::text::shell_word;

/// The programs that read a changed file, by node and name; `true` if they will not notice by themselves.
pub(crate) fn readers<'c>(
    cluster: &'c Cluster,
    writes: &[Write],
) -> BTreeMap<(Kind, usize, &'c str), (&'c Program, bool)> {
    let changed: BTreeSet<(&str, &str)> = writes.iter().map(|write| (&*write.node, &*write.path)).collect();
    let nodes: BTreeSet<&str> = changed.iter().map(|(node, _)| *node).collect();
    let mut found = BTreeMap::new();
    for machine in cluster.machines.iter().filter(|machine| nodes.contains(&*machine.name)) {
        let node = &cluster.snapshot.nodes[machine.index];
        let inodes: BTreeSet<_> = node
            .present()
            .filter(|(_, file)| changed.contains(&(&*machine.name, &*file.real)))
            .filter_map(|(_, file)| file.stat.hard_link)
            .collect();
        let is_changed = |path: &str| {
            node.file(path).is_some_and(|file| {
                changed.contains(&(&*machine.name, &*file.real))
                    || file.stat.hard_link.is_some_and(|inode| inodes.contains(&inode))
            })
        };
        for file in &machine.files {
            let Some(program) = file.reader.as_ref().filter(|program| program.kind != Kind::EtcdClient) else {
                continue;
            };
            if is_changed(&file.path) || file.origin.path().is_some_and(|path| is_changed(path)) {
                found.entry((program.kind, machine.index, &*program.name)).or_insert((&**program, false)).1 |=
                    !file.reloads || file.origin.path().is_some_and(|path| is_changed(path));
            }
        }
    }
    found
}

pub(super) fn needed(cluster: &Cluster, writes: &[Write]) -> Vec<Restart> {
    let needed = readers(cluster, writes).into_iter().filter(|(_, (_, is_needed))| *is_needed);
    let restart = |((_, node, name), (program, _)): ((Kind, usize, &str), (&Program, bool))| Restart {
        node: cluster.machines[node].name.to_string(),
        component: name.into(),
        command: match &program.launch {
            Launch::Unit(unit) => Some(format!("systemctl restart {}", shell_word(unit))),
            Launch::StaticPod(_) => {
                Some(format!("crictl rmp -f $(crictl pods -q --name {})", shell_word(&format!("^{name}-"))))
            }
            Launch::Command(command) => Some(command.clone()),
            Launch::Unmanaged => None,
        },
    };
    needed.map(restart).collect()
}
