//! A report as text, for a tired operator: the verdict, the cause, one command.

use super::finding_group::{self, FindingGroup};
use super::page::{BAD, BOLD, DIM, DOUBT, GOOD, PLAIN, Page, TableRow, Verbosity, verdict_style};
use super::words::{count, describe_link, place_of};
use super::{credentials, summary};
use crate::check::{ClientCredential, Link, Member, Report};
use crate::model::Severity;

const MOST_LINKS: usize = 3;

impl Report {
    /// What `kubepki check` prints, without colour. It is for people, and its wording and layout may change.
    ///
    /// `repair` is shown as the fix of each finding that [`repair`](crate::repair) can mend, so give the command by
    /// which your users do that.
    pub fn to_text(&self, repair: &str) -> String {
        let mut page = Page::plain();
        write(&mut page, self, repair, Verbosity::Folded);
        page.into_text()
    }
}

/// `repair` is the command that repairs the report's sources.
pub fn render(report: &Report, repair: &str, verbosity: Verbosity) -> String {
    let mut page = Page::default();
    write(&mut page, report, repair, verbosity);
    page.into_text()
}

pub fn write(page: &mut Page, report: &Report, repair: &str, verbosity: Verbosity) {
    let groups = match verbosity {
        Verbosity::Folded => finding_group::fold(&report.findings),
        Verbosity::Full => report.findings.iter().map(FindingGroup::single).collect(),
    };
    if let Some(credentials) = &report.credentials {
        write_credentials(page, credentials, verbosity);
    }
    for group in &groups {
        write_cause(page, group);
        write_consequences(page, report, group);
        write_fix(page, group, repair);
    }
    if verbosity == Verbosity::Full {
        let rows: Vec<TableRow> = report.links.iter().map(link_row).collect();
        page.table(&rows);
        page.gap();
    }
    for member in &report.members {
        page.fact("member", &describe_member(member));
    }
    page.gap();
    for note in summary::notes(report) {
        page.note(DIM, &note);
    }
    let style = if report.count_findings(Severity::Error) > 0 {
        BAD
    } else if report.complete {
        GOOD
    } else {
        DOUBT
    };
    page.line(
        style,
        &summary::totals(report),
        &summary::next_expiry(report),
        0,
    );
}

/// The columns would not fit side by side, so each credential takes two lines.
fn write_credentials(page: &mut Page, credentials: &[ClientCredential], verbosity: Verbosity) {
    let rows = credentials::rows(credentials, verbosity);
    for admitted in rows.chunk_by(|a, b| a[0] == b[0]) {
        page.heading(BOLD, &format!("Admitted by {}", admitted[0][0]));
        for [_, user, groups, end, whereabouts] in admitted {
            let user = if user.is_empty() { "(no name)" } else { user };
            let groups = if groups.is_empty() {
                String::new()
            } else {
                format!(", in {groups}")
            };
            page.line(PLAIN, "  ", &format!("{user}{groups}"), 4);
            page.line(DIM, &format!("      until {end}  "), whereabouts, 24);
        }
        page.gap();
    }
}

fn write_cause(page: &mut Page, group: &FindingGroup) {
    page.finding_headline(group.first);
    page.place(&place_of(group.first));
    if let Some(setting) = group.setting() {
        page.line(DIM, "      ", &setting, 6);
    }
    page.gap();
    page.evidence(group.evidence());
    page.facts("likewise", group.other_files());
    page.gap();
}

fn write_consequences(page: &mut Page, report: &Report, group: &FindingGroup) {
    let first = group.first;
    let links = group.links(report);
    // "and 1 more" would take the line that it saves.
    let shown = if links.len() <= MOST_LINKS + 1 {
        links.len()
    } else {
        MOST_LINKS
    };
    let label = match first.severity {
        Severity::Error => "breaks",
        _ => "concerns",
    };
    page.facts(label, links[..shown].iter().map(|link| describe_link(link)));
    if links.len() > shown {
        let rest = count(links.len() - shown, "more connection");
        page.fact("", &format!("and {rest}"));
    }
    if let Some(words) = &first.client_logs {
        let has_two_ends = !links.is_empty() || first.server_logs.is_some();
        page.fact(
            if has_two_ends {
                "client says"
            } else {
                "it logs"
            },
            words,
        );
    }
    if let Some(words) = &first.server_logs {
        page.fact("server logs", words);
    }
    page.gap();
}

fn write_fix(page: &mut Page, group: &FindingGroup, repair: &str) {
    if group.first.repairable {
        page.command("fix", repair);
        page.fact("", &group.repair_effect());
    } else {
        page.fact("fix", &group.first.fix);
    }
    page.gap();
}

fn link_row(link: &Link) -> TableRow {
    let observed = if link.observed.is_some() {
        "observed"
    } else {
        ""
    };
    TableRow {
        style: verdict_style(link.verdict),
        cells: vec![
            link.verdict.to_string(),
            observed.into(),
            describe_link(link),
        ],
    }
}

fn describe_member(member: &Member) -> String {
    let state = match &member.version {
        Some(version) if member.is_leader => format!("etcd {version}, leader"),
        Some(version) => format!("etcd {version}"),
        None => "no answer".into(),
    };
    format!(
        "{} ({} of cluster {}) at {}: {state}",
        member.name,
        member.id,
        member.cluster_id,
        member.peer_urls.join(", ")
    )
}
