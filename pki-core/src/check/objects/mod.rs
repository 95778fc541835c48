//! Judges a cluster's objects. Their links go through the same handshake and rules as those of nodes.
//!
//! What is here finds the faults that only objects have, and says who can mend each.

mod advice;
pub(super) mod bundles;
mod copies;
mod keyring;
pub(super) mod peers;
mod secrets;
pub(crate) mod signing;

use std::cmp::Reverse;

use super::analysis::{Analysis, nothing_judged};
use super::diagnostic::Diagnostic;
use super::fold::Findings;
use super::not_judged;
use super::report::{NotJudged, Report};
use super::rules::files::FileUnreadable;
use super::rules::invocation::InterruptedChange;
use super::rules::problems;
use crate::cluster::Cluster;
use crate::cluster::objects::control_plane_of;
use crate::error::{Error, ErrorKind, Result};
use crate::model::Location;
use crate::snapshot::Snapshot;
use crate::snapshot::objects::Objects;

/// The snapshot in which to judge the objects that were given together with `nodes`.
pub(crate) fn beside(nodes: &Cluster) -> Option<Snapshot> {
    let objects = nodes.snapshot.objects.as_ref()?;
    nodes.snapshot.of_objects(control_plane_of(nodes, objects))
}

fn location(path: &str) -> Location {
    Location::file(0, path)
}

pub(super) fn diagnose(analysis: &Analysis, objects: &Objects) -> Vec<Diagnostic> {
    let context = &analysis.context;
    let mut found = problems::of_node(&context.cluster.machines[0]);
    for (index, (link, judgement)) in analysis.links().enumerate() {
        for (fault, most) in judgement.faults(link) {
            for mut diagnostic in fault.diagnose(context, link) {
                diagnostic.links.insert(index);
                found.push(diagnostic.capped(most));
            }
        }
    }
    found.extend(copies::diagnose(context, objects));
    found.extend(secrets::diagnose(context, objects));
    for (object, _) in objects
        .metadata
        .iter()
        .filter(|(_, metadata)| metadata.has_unfinished_change)
    {
        let message = "a change to this object and others was begun and not finished";
        found.push(Diagnostic::new(
            InterruptedChange::Journal,
            location(&object.path()),
            message,
        ));
    }

    let mut findings = Findings::default();
    // What was not given is listed as not judged.
    for diagnostic in found
        .into_iter()
        .filter(|found| !found.is(FileUnreadable::NotGiven))
    {
        findings.add(diagnostic);
    }
    let mut diagnostics = findings.into_separate();
    advice::advise(context, objects, &mut diagnostics);
    diagnostics.sort_by_key(|found| Reverse(found.severity));
    diagnostics
}

/// A chart has no certificate yet, and it still shows whether its webhooks lead to its pods.
pub(super) fn has_anything_to_judge(cluster: &Cluster) -> bool {
    let mut files = cluster.node(0).present();
    let has_pods = cluster
        .objects()
        .is_some_and(|objects| !objects.pods.is_empty());
    has_pods || files.any(|(_, file)| file.content.material().certificates().next().is_some())
}

pub(super) fn require_material(cluster: &Cluster) -> Result<()> {
    let node = cluster.node(0);
    if let Some(why) = &node.facts.unreachable {
        return Err(Error::io(&node.name, why));
    }
    let has_metrics_server = cluster
        .objects()
        .is_some_and(|objects| !objects.metrics_servers.is_empty());
    if has_anything_to_judge(cluster) || has_metrics_server || !cluster.links.is_empty() {
        return Ok(());
    }
    let left_out = not_judged::on_nodes(cluster);
    if !left_out.is_empty() {
        return Err(nothing_judged(
            left_out
                .iter()
                .map(|it| format!("{}: {}", it.place, it.reason)),
        ));
    }
    let message = format!(
        "{} has no certificate, webhook, APIService or etcd among its objects; some programs register their webhooks only when they run",
        node.name
    );
    Err(Error::new(ErrorKind::NothingFound, message))
}

/// For a report of objects alone.
pub(super) fn note_missing_nodes(report: &mut Report, snapshot: &Snapshot) {
    let Some(objects) = &snapshot.nodes[0].objects else {
        return;
    };
    for scraper in &objects.metrics_servers {
        report.not_judged.push(NotJudged {
            place: scraper.workload.to_string(),
            reason: "it dials kubelets, whose certificates lie on the nodes; give those too".into(),
        });
    }
    if objects.system.api_names.is_some() {
        report.assumptions.push(
            "no node was given, so the control plane's own files, and the names that kubeadm's ConfigMaps expect in \
             them, are taken to be right"
                .into(),
        );
    }
}
