//! Nodes that are not one cluster are judged apart.

use super::not_judged::add_outside_clusters;
use super::objects;
use super::order::sort_findings;
use super::publish::node_summaries;
use super::report::{Fact, Finding, NotJudged, Report};
use super::rules::invocation::SeveralClusters;
use crate::cluster::objects::may_be_of_nodes;
use crate::cluster::{Cluster, Membership};
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::text::{count, first_of};

/// Runs `judge` on each cluster of the snapshot and then on its objects, and joins the reports.
pub(crate) fn judge_each(
    snapshot: &Snapshot,
    judge: impl Fn(&Cluster) -> Result<Report>,
) -> Result<Report> {
    let all = Cluster::derive(snapshot);
    let Some(of_objects) = objects::beside(&all) else {
        return judge_nodes(&all, &judge);
    };
    let inside = judge(&Cluster::derive(&of_objects));
    if snapshot.nodes.is_empty() {
        let mut report = inside?;
        report.nodes.clear();
        objects::note_missing_nodes(&mut report, &of_objects);
        add_outside_clusters(&mut report, snapshot, &Membership::of(&all));
        return Ok(report);
    }
    let mut report = judge_nodes(&all, &judge)?;
    let source = &of_objects.nodes[0];
    match inside {
        Ok(inside) => append(&mut report, inside),
        // The nodes matter most when the API is down.
        Err(error) => {
            report.complete &= source.facts.unreachable.is_none();
            report.not_judged.push(NotJudged {
                place: source.name.to_string(),
                reason: source
                    .facts
                    .unreachable
                    .clone()
                    .unwrap_or(error.to_string()),
            });
        }
    }
    if !may_be_of_nodes(&all.machines, source) {
        let message =
            "the objects are of another cluster than the nodes, so each is judged alone".into();
        report.findings.push(Finding::warning(
            SeveralClusters::Clusters,
            &source.name,
            message,
        ));
    }
    sort_findings(&mut report.findings);
    Ok(report)
}

/// The same without the objects.
pub(crate) fn judge_nodes(
    all: &Cluster,
    judge: &impl Fn(&Cluster) -> Result<Report>,
) -> Result<Report> {
    let snapshot = all.snapshot;
    let membership = Membership::of(all);
    if membership.is_one() {
        let mut report = judge(all)?;
        add_outside_clusters(&mut report, snapshot, &membership);
        return Ok(report);
    }
    let judge_part = |nodes: &[usize]| judge(&Cluster::derive(&snapshot.only(nodes)));
    let mut report = judge_part(&membership.clusters[0])?;
    for nodes in &membership.clusters[1..] {
        append(&mut report, judge_part(nodes)?);
    }
    report.nodes = node_summaries(all);
    add_outside_clusters(&mut report, snapshot, &membership);
    report.findings.insert(0, warning(snapshot, &membership));
    sort_findings(&mut report.findings);
    Ok(report)
}

fn append(report: &mut Report, other: Report) {
    for mut finding in other.findings {
        for link in &mut finding.links {
            *link += report.links.len();
        }
        report.findings.push(finding);
    }
    report.complete &= other.complete;
    report.links.extend(other.links);
    report.members.extend(other.members);
    if let Some(credentials) = other.credentials {
        report
            .credentials
            .get_or_insert_default()
            .extend(credentials);
    }
    report.not_judged.extend(other.not_judged);
    for assumption in other.assumptions {
        if !report.assumptions.contains(&assumption) {
            report.assumptions.push(assumption);
        }
    }
    let ends = [report.next_expiry.take(), other.next_expiry];
    report.next_expiry = ends
        .into_iter()
        .flatten()
        .min_by_key(|expiry| expiry.not_after);
}

/// The one finding that says who belongs with whom. The nodes must not be [one cluster](Membership::is_one).
pub(crate) fn warning(snapshot: &Snapshot, membership: &Membership) -> Finding {
    let name = |node: &usize| &*snapshot.nodes[*node].name;
    let mut finding = match membership.clusters.get(1) {
        Some(second) => {
            let message = format!(
                "the nodes given are {} clusters, and each is judged alone",
                membership.clusters.len()
            );
            Finding::warning(SeveralClusters::Clusters, name(&second[0]), message)
        }
        None => {
            let message = format!(
                "kubepki leaves out {} given twice",
                count(membership.copies.len(), "node")
            );
            let first = membership
                .copies
                .first()
                .map_or("", |copy| name(&copy.node));
            Finding::warning(SeveralClusters::Copy, first, message)
        }
    };

    for nodes in &membership.clusters {
        finding
            .evidence
            .push(Fact::new("cluster", first_of(nodes.iter().map(name), 20)));
    }
    for copy in &membership.copies {
        finding.evidence.push(Fact::new(
            "not judged",
            format!("{}, a copy of {}", name(&copy.node), name(&copy.original)),
        ));
    }
    finding
}
