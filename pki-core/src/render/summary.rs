//! What a report says as a whole: its totals, and what it could not judge.

use std::collections::{BTreeMap, BTreeSet};

use super::words::{count, file_name, first_of, relative, rest_in_json};
use crate::check::{Report, Verdict};
use crate::model::Severity;

const MOST_REASONS: usize = 8;

/// Such as "3 nodes, 40 connections: 38 ok, 2 fail."
pub fn totals(report: &Report) -> String {
    let mut verdicts = Vec::new();
    for verdict in [Verdict::Ok, Verdict::Fails, Verdict::Unknown] {
        match report.count_links(verdict) {
            0 => {}
            number @ 2.. if verdict == Verdict::Fails => verdicts.push(format!("{number} fail")),
            number => verdicts.push(format!("{number} {verdict}")),
        }
    }
    let nodes = count(report.nodes.len(), "node");
    let links = match &report.credentials {
        Some(credentials) => count(credentials.len(), "credential"),
        None => count(report.links.len(), "connection"),
    };
    let mut totals = if report.nodes.is_empty() {
        links
    } else {
        format!("{nodes}, {links}")
    };
    if !verdicts.is_empty() {
        totals += &format!(": {}", verdicts.join(", "));
    }
    if !report.not_judged.is_empty() {
        totals += &format!("; {} not judged", count(report.not_judged.len(), "thing"));
    }
    totals + "."
}

/// A sentence to follow the totals, with the space before it. It is empty if nothing will expire.
pub fn next_expiry(report: &Report) -> String {
    let Some(next) = &report.next_expiry else {
        return String::new();
    };
    let mut what = match &next.object {
        Some(object) => object.to_string(),
        None => format!("{} on {}", file_name(&next.path), next.node),
    };
    if !next.common_name.is_empty() {
        what = format!("CN={} in {what}", next.common_name);
    }
    format!(
        " Next expiry: {what}, {}.",
        relative(next.not_after, report.at)
    )
}

pub fn notes(report: &Report) -> Vec<String> {
    let mut notes = report.assumptions.clone();
    let empty_nodes = nodes_not_installed(report);
    if !empty_nodes.is_empty() {
        notes.push(format!("not installed yet: {}", first_of(empty_nodes, 6)));
    }
    let missing: BTreeSet<&str> = report
        .links
        .iter()
        .filter_map(|link| link.missing.as_deref())
        .collect();
    if !missing.is_empty() {
        notes.push(format!(
            "to settle the unknown connections, kubepki needs {}",
            first_of(missing, 4)
        ));
    }
    notes.extend(not_judged(report));
    if !report.complete {
        notes.push("not everything could be judged, so this is no clean bill of health".into());
    }
    let material = if report.nodes.is_empty() {
        "objects"
    } else {
        "files"
    };
    if report.credentials.is_some() {
        notes.push("the CAs keep no list of what they signed, so certificates that lie elsewhere are not shown".into());
    } else if report.live {
        let tried = report.links.iter().filter(|link| link.observed.is_some());
        notes.push(format!(
            "{} tried; the others are judged from {material}",
            count(tried.count(), "connection")
        ));
    } else if report.count_findings(Severity::Error) == 0 {
        notes.push(format!(
            "judged from {material}; reachability was not tested (--live does that)"
        ));
    }
    notes
}

/// One note for each reason, so that a fleet with the same unit on every node takes one line.
fn not_judged(report: &Report) -> Vec<String> {
    let mut places_by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for entry in &report.not_judged {
        places_by_reason
            .entry(&entry.reason)
            .or_default()
            .push(&entry.place);
    }
    let rest = rest_in_json(places_by_reason.len(), MOST_REASONS, "reason");
    let mut notes = Vec::new();
    for (reason, places) in places_by_reason.into_iter().take(MOST_REASONS) {
        notes.push(format!("not judged: {}: {reason}", first_of(places, 4)));
    }
    notes.extend(rest);
    notes
}

fn nodes_not_installed(report: &Report) -> Vec<&str> {
    // A lone node without components is a folder of certificates, and nobody expects more of it.
    if report.nodes.len() < 2 {
        return Vec::new();
    }
    report
        .nodes
        .iter()
        .filter(|node| node.reachable && node.components.is_empty() && node.installer.is_none())
        .map(|node| node.name.as_str())
        .collect()
}
