//! Lists what a check saw and left out.

use std::collections::HashSet;

use super::report::{NotJudged, Report};
use crate::cluster::{Cluster, Membership, ProblemKind};
use crate::model::ObjectName;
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
        let mut seen = HashSet::new();
        let mut add = |path: &str, reason: String| {
            let place = if path.is_empty() {
                node.name.to_string()
            } else {
                node.place(path)
            };
            if seen.insert((place.clone(), reason.clone())) {
                list.push(NotJudged { place, reason });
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
            } else if problem.kind == ProblemKind::NotGiven && node.objects.is_some() {
                // One entry stands for all keys of an object.
                let object = ObjectName::of(&problem.path).map(|object| object.path());
                add(
                    object.as_deref().unwrap_or(&problem.path),
                    format!("it {}", problem.message),
                );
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
