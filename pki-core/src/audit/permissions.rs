//! Files and folders that others than root can change.

use std::collections::BTreeSet;

use crate::check::rules::exposure::FileWritable;
use crate::check::{Fact, Finding, NotJudged, Report};
use crate::cluster::{Cluster, Machine};
use crate::config::path::{self, file_name, key_beside};
use crate::model::Severity;
use crate::snapshot::{Node, Stat};
use crate::text::shell_word;

const WRITABLE_BY_OTHERS: u32 = 0o002;
const WRITABLE_BY_GROUP: u32 = 0o020;
const OPEN_TO_OTHERS: u32 = 0o001;
/// In such a folder, as in /tmp, only a file's owner can replace it.
const STICKY: u32 = 0o1000;

pub(super) fn add(cluster: &Cluster, report: &mut Report) {
    for machine in &cluster.machines {
        let node = cluster.node(machine.index);
        let mut folders = BTreeSet::new();
        let mut seen = BTreeSet::new();
        for path in files_that_matter(machine) {
            if let Some(file) = node.file(&path)
                && seen.insert(&file.real)
            {
                report
                    .findings
                    .extend(judge(machine, node, &path, file.stat));
                folders.extend(path::ancestors(&path).map(String::from));
                folders.extend(path::ancestors(&file.real).map(String::from));
            }
        }
        for folder in &folders {
            if let Some(stat) = node
                .facts
                .folders
                .get(folder)
                .filter(|stat| stat.mode & STICKY == 0)
            {
                report.findings.extend(judge(machine, node, folder, *stat));
            }
        }
        if !folders.is_empty() && node.facts.folders.is_empty() {
            report.not_judged.push(NotJudged {
                place: machine.name.to_string(),
                reason: "its source does not show who can write to its folders".into(),
            });
        }
    }
}

/// What its programs load, the keys of their CAs, and the files in which their settings are written.
fn files_that_matter(machine: &Machine) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for file in machine.uses() {
        paths.insert(file.path().to_string());
        if file.is_pool() && !file.is_embedded() {
            paths.insert(key_beside(file.path()));
        }
    }
    for program in &machine.programs {
        for (_, value) in program.settings.iter() {
            paths.extend(value.origin.path().map(|path| path.to_string()));
        }
    }
    paths
}

fn judge(machine: &Machine, node: &Node, path: &str, stat: Stat) -> Option<Finding> {
    // A copy's owners are those of whoever made it. A program with a user of its own may rightly own its files.
    let has_real_owners = node.facts.is_live;
    let runs_as_root = machine
        .programs
        .iter()
        .all(|program| program.user.is_none());
    let (code, who, command) = if stat.mode & WRITABLE_BY_OTHERS != 0 {
        (FileWritable::Everyone, "every user".into(), "chmod go-w")
    } else if has_real_owners && stat.mode & WRITABLE_BY_GROUP != 0 && stat.gid != 0 {
        (
            FileWritable::Group,
            format!("group {}", stat.gid),
            "chmod go-w",
        )
    } else if has_real_owners && runs_as_root && stat.uid != 0 {
        (
            FileWritable::Owner,
            format!("user {}", stat.uid),
            "chown root:root",
        )
    } else {
        return None;
    };
    let message = format!("{who} can write to {}", file_name(path));
    let mut finding = Finding::warning(code, &node.name, message);
    finding.path = Some(node.shown(path));
    finding.fix = format!("run `{command} {}` on that node", shell_word(path));
    if code == FileWritable::Owner {
        // Hardened RKE2 and k0s give etcd's keys to the user that they start it as.
        finding.fix = format!(
            "unless a component runs as that user, as under a pod's runAsUser, {}",
            finding.fix
        );
    }
    finding
        .evidence
        .push(Fact::new("mode", format!("{:04o}", stat.mode)));
    if code == FileWritable::Everyone {
        let is_closed = |folder: &&str| {
            let stat = node.facts.folders.get(*folder);
            stat.is_some_and(|stat| stat.mode & OPEN_TO_OTHERS == 0)
        };
        match path::ancestors(path).find(is_closed) {
            Some(folder) => finding.evidence.push(Fact::new(
                "guarded by",
                format!("{folder}, which they may not enter"),
            )),
            None => finding.severity = Severity::Error,
        }
    }
    Some(finding)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{kubeadm, pki};

    #[test]
    fn an_owner_is_not_changed_without_a_word_on_pods_that_run_as_it() {
        let mut snapshot = kubeadm(1).sources().read().unwrap();
        snapshot.nodes[0].facts.is_live = true;
        let cluster = Cluster::derive(&snapshot);
        let stat = Stat {
            mode: 0o600,
            uid: 999,
            ..Stat::default()
        };
        let finding = judge(
            &cluster.machines[0],
            cluster.node(0),
            &pki("etcd/server.key"),
            stat,
        )
        .unwrap();
        assert!(
            finding
                .fix
                .starts_with("unless a component runs as that user"),
            "{}",
            finding.fix
        );
    }
}
