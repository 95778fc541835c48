//! A report for a tired operator: the verdict, the cause, one command.

use pki_core::{Finding, Link, Report, Severity, Verdict};

use super::page::{BAD, BOLD, DIM, DOUBT, GOOD, Page, style_of};
use super::{count, first_of, relative};

const MOST_LINKS: usize = 3;
const MOST_FILES: usize = 12;

/// `repair` is the command that repairs these sources. Unless `verbose`, alike findings are folded.
pub fn render(report: &Report, repair: &str, verbose: bool) -> String {
    let mut page = Page::default();
    for group in fold(&report.findings, verbose) {
        findings(&mut page, report, &group, repair);
        page.gap();
    }
    if verbose {
        let style = |verdict| {
            if verdict == Verdict::Ok {
                GOOD
            } else if verdict == Verdict::Fails {
                BAD
            } else {
                DOUBT
            }
        };
        let row = |link: &Link| {
            (
                style(link.verdict),
                vec![link.verdict.to_string(), link.observed.map_or("", |_| "observed").into(), describe(link)],
            )
        };
        page.table(&report.links.iter().map(row).collect::<Vec<_>>());
        page.gap();
    }
    for member in &report.members {
        let state = member.version.as_ref().map_or("no answer".into(), |version| {
            format!("etcd {version}{}", if member.is_leader { ", leader" } else { "" })
        });
        page.fact(
            "member",
            &format!(
                "{} ({} of cluster {}) at {}: {state}",
                member.name,
                member.id,
                member.cluster_id,
                member.peer_urls.join(", ")
            ),
        );
    }
    page.gap();
    notes(report).iter().for_each(|note| page.line(DIM, "note: ", note, 6));
    let style = match (report.count_findings(Severity::Error), report.complete) {
        (0, true) => GOOD,
        (0, false) => DOUBT,
        _ => BAD,
    };
    let (lead, rest) = summary(report);
    page.line(style, &lead, &rest, 0);
    page.0
}

/// Findings of one severity, rule and detail, in the order of their first appearance.
pub fn fold(findings: &[Finding], keep_apart: bool) -> Vec<Vec<&Finding>> {
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    for finding in findings {
        let key = |own: &Finding| (own.severity, own.rule, own.repairable);
        match groups
            .iter_mut()
            .find(|group| !keep_apart && key(group[0]) == key(finding) && group[0].detail == finding.detail)
        {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    groups
}

pub fn place(finding: &Finding) -> String {
    finding.path.as_ref().map_or(finding.node.clone(), |path| format!("{}:{path}", finding.node))
}

pub fn named_by(finding: &Finding) -> Option<String> {
    let setting = finding.named_by.as_ref()?;
    Some(match (&setting.path, setting.line) {
        (path, Some(line)) if *path == finding.path => format!("line {line}, {}", setting.name),
        (Some(path), Some(line)) => format!("named by {path}:{line}, {}", setting.name),
        _ => format!("from {}", setting.name),
    })
}

/// Each further file of a group, with the nodes on which it has the fault.
pub fn others(group: &[&Finding]) -> Vec<String> {
    let mut files: Vec<(String, Vec<&str>)> = Vec::new();
    for finding in &group[1..] {
        let path = finding.path.as_deref().unwrap_or("the node");
        let path =
            if group.len() > MOST_FILES { path.replace(&format!("-{}", finding.node), "-NODE") } else { path.into() };
        match files.iter_mut().take(MOST_FILES + 1).find(|(known, _)| *known == path) {
            Some((_, nodes)) => nodes.push(&finding.node),
            None => files.push((path, vec![&finding.node])),
        }
    }
    let rest = files
        .len()
        .checked_sub(MOST_FILES)
        .filter(|rest| *rest > 0)
        .map(|rest| format!("and {}; --verbose lists them", count(rest, "more file")));
    files.iter().take(MOST_FILES).map(|(path, nodes)| format!("{path} on {}", first_of(nodes, 4))).chain(rest).collect()
}

fn findings(page: &mut Page, report: &Report, group: &[&Finding], repair: &str) {
    let first = group[0];
    page.line(
        style_of(first.severity),
        &format!("{}[{}]", first.severity, first.rule),
        &format!(": {}", first.message),
        2,
    );
    page.line(BOLD, "  --> ", &place(first), 6);
    named_by(first).into_iter().for_each(|origin| page.line(DIM, "      ", &origin, 6));
    page.gap();
    first.evidence.iter().take(10).for_each(|fact| page.fact(&fact.label, &fact.value));
    others(group)
        .iter()
        .enumerate()
        .for_each(|(index, line)| page.fact(if index == 0 { "likewise" } else { "" }, line));
    page.gap();
    let links = affected(group);
    // "and 1 more" would take the line that it saves.
    let shown = if links.len() == MOST_LINKS + 1 { links.len() } else { MOST_LINKS };
    let label = if first.severity == Severity::Error { "breaks" } else { "concerns" };
    links
        .iter()
        .take(shown)
        .enumerate()
        .for_each(|(index, link)| page.fact(if index == 0 { label } else { "" }, &describe(&report.links[*link])));
    if links.len() > shown {
        page.fact("", &format!("and {}", count(links.len() - shown, "more connection")));
    }
    first.client_logs.iter().for_each(|words| {
        page.fact(if links.is_empty() && first.server_logs.is_none() { "it logs" } else { "client says" }, words)
    });
    first.server_logs.iter().for_each(|words| page.fact("server logs", words));
    page.gap();
    if first.repairable {
        page.command("fix", repair);
        page.fact("", &effect(group));
    } else {
        page.fact("fix", &first.fix);
    }
}

/// The links that any finding of the group affects, each once.
fn affected(group: &[&Finding]) -> Vec<usize> {
    let mut seen = std::collections::HashSet::new();
    group.iter().flat_map(|finding| &finding.links).copied().filter(|index| seen.insert(*index)).collect()
}

/// What `repair` would do about the group.
fn effect(group: &[&Finding]) -> String {
    if let [only] = group { only.fix.clone() } else { format!("plans the repair of all {} files", group.len()) }
}

/// All that is known of a group of findings, as rows of a table.
pub fn details<'f>(report: &Report, group: &[&'f Finding], repair: &str) -> Vec<(&'f str, String)> {
    let first = group[0];
    let links = first_of(affected(group).iter().map(|index| describe(&report.links[*index])), MOST_LINKS + 1);
    let fix = if first.repairable { format!("{repair} ({})", effect(group)) } else { first.fix.clone() };
    let consequences = [
        ("affects", Some(links)),
        ("client says", first.client_logs.clone()),
        ("server logs", first.server_logs.clone()),
        ("fix", Some(fix)),
    ];
    (named_by(first).map(|origin| ("setting", origin)).into_iter())
        .chain(first.evidence.iter().take(10).map(|fact| (fact.label.as_str(), fact.value.clone())))
        .chain(others(group).into_iter().map(|line| ("likewise", line)))
        .chain(
            consequences
                .into_iter()
                .filter_map(|(label, value)| Some((label, value.filter(|value| !value.is_empty())?))),
        )
        .collect()
}

pub fn describe(link: &Link) -> String {
    let address = link.url.as_ref().map(|url| format!(" ({})", url.trim_start_matches("https://"))).unwrap_or_default();
    let kind = if link.url.is_none() { format!(" ({})", link.kind) } else { String::new() };
    format!(
        "{} on {} → {} on {}{address}{kind}",
        link.client.name, link.client.node, link.server.name, link.server.node
    )
}

pub fn notes(report: &Report) -> Vec<String> {
    let mut missing: Vec<&str> = report.links.iter().filter_map(|link| link.missing.as_deref()).collect();
    missing.sort_unstable();
    missing.dedup();
    let empty: Vec<_> = report
        .nodes
        .iter()
        .filter(|node| {
            node.components.is_empty() && node.reachable && node.installer.is_none() && report.nodes.len() > 1
        })
        .map(|node| &node.name)
        .collect();
    let observed = report.links.iter().filter(|link| link.observed.is_some()).count();
    let notes = [
        (!empty.is_empty()).then(|| format!("not installed yet: {}", first_of(empty, 6))),
        (!missing.is_empty())
            .then(|| format!("to settle the unknown connections, kubepki needs {}", first_of(missing, 4))),
        (!report.complete).then(|| "not everything could be read, so this is no clean bill of health".into()),
        (!report.live && report.count_findings(Severity::Error) == 0)
            .then(|| "judged from files; reachability was not tested (--live does that)".into()),
        report.live.then(|| format!("{} tried; the others are judged from files", count(observed, "connection"))),
    ];
    report.assumptions.iter().cloned().chain(notes.into_iter().flatten()).collect()
}

/// The totals, then the rest of the last line.
pub fn summary(report: &Report) -> (String, String) {
    let (ok, fails, unknown) =
        (report.count_links(Verdict::Ok), report.count_links(Verdict::Fails), report.count_links(Verdict::Unknown));
    let parts = [(ok, "ok"), (fails, if fails == 1 { "fails" } else { "fail" }), (unknown, "unknown")];
    let parts: Vec<_> =
        parts.iter().filter(|(number, _)| *number > 0).map(|(number, word)| format!("{number} {word}")).collect();
    let verdicts = if parts.is_empty() { String::new() } else { format!(": {}", parts.join(", ")) };
    let next = report.next_expiry.as_ref().map(|next| {
        format!(
            " Next expiry: {} on {}, {}.",
            next.path.rsplit('/').next().unwrap_or(""),
            next.node,
            relative(next.not_after, report.at)
        )
    });
    (
        format!("{}, {}{verdicts}.", count(report.nodes.len(), "node"), count(report.links.len(), "connection")),
        next.unwrap_or_default(),
    )
}
