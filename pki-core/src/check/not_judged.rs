//! Lists what a check saw and left out.

use super::report::{NotJudged, Report};
use crate::cluster::{Cluster, Membership, ProblemKind};
use crate::snapshot::Snapshot;

/// What lies on the cluster's nodes.
pub(super) fn on_nodes(cluster: &Cluster) -> Vec<NotJudged> {
    let mut list = Vec::new();
    for machine in &cluster.machines {
        let node = cluster.node(machine.index);
        if let Some(why) = &node.facts.unreachable {
            list.push(NotJudged {
                place: node.name.to_string(),
                reason: format!("it could not be read ({why})"),
            });
        }
        let first_of_node = list.len();
        let mut add = |path: &str, reason: String| {
            let place = format!("{}:{}", node.name, node.shown(path));
            let entry = NotJudged { place, reason };
            if !list[first_of_node..].contains(&entry) {
                list.push(entry);
            }
        };
        for omission in node.facts.omissions.iter().chain(&machine.omissions) {
            add(&omission.place, omission.reason.clone());
        }
        let of_files = machine.files.iter().flat_map(|file| &file.problem);
        for problem in machine.problems.iter().chain(of_files) {
            if matches!(
                problem.kind,
                ProblemKind::Unreadable | ProblemKind::Undecided(_) | ProblemKind::Unconfirmed
            ) {
                add(&problem.path, format!("it {}", problem.message));
            }
        }
    }
    list
}

/// What belongs to no cluster: the nodes that were given twice, and what the sources left out.
pub(super) fn add_outside_clusters(
    report: &mut Report,
    snapshot: &Snapshot,
    membership: &Membership,
) {
    for copy in &membership.copies {
        report.not_judged.push(NotJudged {
            place: snapshot.nodes[copy.node].name.to_string(),
            reason: format!("it is a copy of {}", snapshot.nodes[copy.original].name),
        });
    }
    for omission in &snapshot.omissions {
        report.complete &= !omission.may_hide_server;
        report.not_judged.push(NotJudged {
            place: omission.place.clone(),
            reason: omission.reason.clone(),
        });
    }
}
