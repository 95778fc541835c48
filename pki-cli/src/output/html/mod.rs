//! One self-contained page to attach to an incident. It has no script, and may load nothing.

mod map;

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use pki_core::{End, ListedCertificate, Report, Role, Severity};

use super::graph::Graph;
use super::page::printable;
use super::{count, first_of, relative, report};

const MOST_LINKS: usize = 12;
const MOST_ROWS: usize = 40;

/// For HTML and XML alike.
pub fn escaped(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace(['\u{fffe}', '\u{ffff}'], "")
}

fn facts<'f>(rows: impl IntoIterator<Item = (&'f str, String)>) -> String {
    rows.into_iter().fold("<dl>".to_string(), |out, (label, value)| {
        format!("{out}<dt>{}</dt><dd>{}</dd>", escaped(label), escaped(&value))
    }) + "</dl>"
}

pub fn render(report: &Report, certificates: &[ListedCertificate], repair: &str) -> String {
    let (graph, (totals, next)) = (Graph::of(report), report::summary(report));
    let (class, verdict) = match (report.count_findings(Severity::Error), report.complete) {
        (0, true) => ("ok", "✓ No errors".into()),
        (0, false) => ("unknown", "? Not everything could be read".into()),
        (errors, _) => ("fails", format!("✕ {}", count(errors, "error"))),
    };
    let mut out = format!(
        "<!doctype html><html lang=\"en\"><meta charset=\"utf-8\"><meta name=\"viewport\" content=\"width=device-width\">\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\
         <title>kubepki: {verdict}</title><style>{}</style><h1 class=\"{class}\">{verdict}</h1><p>{}</p><p class=\"soft\">Judged by kubepki for {}.</p>\
         <figure>{}<figcaption>Arrows run from client to server: solid works, dashed fails, dotted is unknown. Click one for details.</figcaption></figure>",
        include_str!("style.css"),
        escaped(&(totals + &next)),
        report.at,
        map::draw(&graph, report)
    );
    arrows(&mut out, &graph, report, certificates);
    out += "<h2>Findings</h2>";
    for group in report::fold(&report.findings, false) {
        let first = group[0];
        let title =
            format!("<span class=\"{0}\">{0}[{1}]</span> {2}", first.severity, first.rule, escaped(&first.message));
        let _ = write!(
            out,
            "<article><h3>{title}</h3><p><code>{}</code></p>{}</article>",
            escaped(&report::place(first)),
            facts(report::details(report, &group, repair))
        );
    }
    report::notes(report).iter().for_each(|note| out += &format!("<p class=\"soft\">Note: {}</p>", escaped(note)));
    authorities(&mut out, certificates);
    timeline(&mut out, report, certificates);
    out + "</html>\n"
}

fn arrows(out: &mut String, graph: &Graph, report: &Report, certificates: &[ListedCertificate]) {
    let leaves = certificates.iter().rev().filter(|listed| !listed.certificate.is_ca);
    let by_file: HashMap<_, _> = leaves.map(|listed| ((&listed.node, &listed.path), &listed.certificate)).collect();
    let reasons: HashMap<_, _> = report
        .findings
        .iter()
        .rev()
        .flat_map(|finding| finding.links.iter().map(move |link| (*link, finding)))
        .collect();
    let presented = |end: &End| {
        let path = end.presents.as_ref()?;
        let cert = by_file
            .get(&(&end.node, path))
            .map(|cert| format!(": {}, from {}, until {}", cert.subject, cert.issuer, cert.not_after));
        Some(format!("{path}{}", cert.unwrap_or_default()))
    };
    for ((from, to), links) in &graph.arrows {
        let _ = write!(out, "<section class=\"arrow\" id=\"a{from}-{to}\">");
        for index in links.iter().take(MOST_LINKS) {
            let link = &report.links[*index];
            let reason = reasons.get(index).map(|finding| format!("{} ({})", finding.message, report::place(finding)));
            let rows = [
                ("reason", reason),
                ("needs", link.missing.clone()),
                ("client presents", presented(&link.client)),
                ("server presents", presented(&link.server)),
            ];
            let _ = write!(
                out,
                "<h3><span class=\"{0}\">{0}</span> {1}</h3>",
                link.verdict,
                escaped(&report::describe(link))
            );
            *out += &facts(rows.into_iter().filter_map(|(label, value)| Some((label, value?))));
        }
        *out += &links
            .len()
            .checked_sub(MOST_LINKS)
            .filter(|more| *more > 0)
            .map(|more| format!("<p class=\"soft\">and {more} more</p>"))
            .unwrap_or_default();
        *out += "</section>";
    }
}

fn authorities(out: &mut String, certificates: &[ListedCertificate]) {
    let cas: HashMap<_, _> =
        certificates.iter().map(|listed| (&listed.certificate.fingerprint, &listed.certificate)).collect();
    let mut tree: BTreeMap<String, BTreeMap<&str, Vec<&str>>> = BTreeMap::new();
    for listed in certificates
        .iter()
        .filter(|listed| !listed.roles.is_empty() && listed.signed_by.as_ref() != Some(&listed.certificate.fingerprint))
    {
        let ca = match listed.signed_by.as_ref().and_then(|fingerprint| cas.get(fingerprint)) {
            _ if listed.certificate.issuer.contains("-ca@") && listed.roles == [Role::KubeletServer] => {
                "the kubelets' own CAs".into()
            }
            Some(ca) => format!("{}, key {}", ca.subject, ca.key_id),
            None => format!("{}, a CA that no node holds", listed.certificate.issuer),
        };
        tree.entry(ca).or_default().entry(&listed.path).or_default().push(&listed.node);
    }
    *out += "<h2>CAs, and what they signed</h2>";
    for (ca, files) in tree.iter().take(MOST_ROWS) {
        let items: String = files
            .iter()
            .take(MOST_ROWS)
            .map(|(path, nodes)| format!("<li><code>{}</code> on {}</li>", escaped(path), escaped(&first_of(nodes, 5))))
            .collect();
        let _ = write!(out, "<details open><summary><b>{}</b></summary><ul>{items}</ul></details>", escaped(ca));
    }
}

fn timeline(out: &mut String, report: &Report, certificates: &[ListedCertificate]) {
    let mut days: BTreeMap<i64, Vec<&ListedCertificate>> = BTreeMap::new();
    for listed in certificates.iter().filter(|listed| !listed.roles.is_empty()) {
        days.entry((listed.certificate.not_after.unix() - report.at.unix()).div_euclid(86_400))
            .or_default()
            .push(listed);
    }
    *out += "<h2>Expiry</h2><p class=\"soft\">A full bar is two years or more.</p><table>";
    for (left, group) in days.iter().take(MOST_ROWS) {
        let mut names: Vec<_> = group.iter().map(|listed| listed.path.rsplit('/').next().unwrap_or("")).collect();
        names.sort_unstable();
        names.dedup();
        let class = if *left < 0 {
            "fails"
        } else if *left < 30 {
            "unknown"
        } else {
            "ok"
        };
        let (when, width) = (relative(group[0].certificate.not_after, report.at), left.clamp(&0, &730) * 100 / 730);
        let _ = write!(
            out,
            "<tr><td class=\"{class}\">{when}</td><td><div class=\"bar {class}\" style=\"width:{width}%\"></div></td><td>{}</td></tr>",
            escaped(&first_of(names, 5))
        );
    }
    *out += "</table>";
}
