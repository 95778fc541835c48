//! The sections on what is wrong: the findings, and the links behind each arrow of the map.

use std::collections::HashMap;

use maud::{Markup, html};
use pki_core::{CertificateInfo, End, Finding, ListedCertificate, Report};

use crate::output::finding_group::{self, Labelled};
use crate::output::graph::Graph;
use crate::output::words::{describe_link, place_of};

const MOST_LINKS: usize = 12;

pub fn all(report: &Report, repair: &str) -> Markup {
    html! {
        h2 { "Findings" }
        @for group in finding_group::fold(&report.findings) {
            @let first = group.first;
            article {
                h3 {
                    span class=(first.severity) { (first.severity) "[" (first.rule) "]" }
                    " " (first.message)
                }
                p { code { (place_of(first)) } }
                (definitions(&group.table(report, repair)))
            }
        }
    }
}

/// A section for each arrow. The style sheet hides all but the one that was clicked.
pub fn by_arrow(graph: &Graph, report: &Report, certificates: &[ListedCertificate]) -> Markup {
    let details = LinkDetails::new(report, certificates);
    html! {
        @for arrow in &graph.arrows {
            section.arrow id=(arrow.id()) {
                @for index in arrow.links.iter().take(MOST_LINKS) {
                    @let link = &report.links[*index];
                    h3 { span class=(link.verdict) { (link.verdict) } " " (describe_link(link)) }
                    (definitions(&details.rows(*index)))
                }
                @if arrow.links.len() > MOST_LINKS {
                    p.soft { "and " (arrow.links.len() - MOST_LINKS) " more" }
                }
            }
        }
    }
}

fn definitions(rows: &[Labelled]) -> Markup {
    html! {
        dl {
            @for row in rows {
                dt { (row.label) }
                dd { (row.value) }
            }
        }
    }
}

struct LinkDetails<'r> {
    report: &'r Report,
    /// The first finding that affects each link, by the link's index.
    reasons: HashMap<usize, &'r Finding>,
    /// The first certificate that is not a CA, by node and path.
    leaves: HashMap<(&'r str, &'r str), &'r CertificateInfo>,
}

impl<'r> LinkDetails<'r> {
    fn new(report: &'r Report, certificates: &'r [ListedCertificate]) -> LinkDetails<'r> {
        let mut reasons = HashMap::new();
        for finding in &report.findings {
            for index in &finding.links {
                reasons.entry(*index).or_insert(finding);
            }
        }
        let mut leaves = HashMap::new();
        for listed in certificates {
            if !listed.certificate.is_ca {
                let file = (listed.node.as_str(), listed.path.as_str());
                leaves.entry(file).or_insert(&listed.certificate);
            }
        }
        LinkDetails {
            report,
            reasons,
            leaves,
        }
    }

    fn rows(&self, index: usize) -> Vec<Labelled<'static>> {
        let link = &self.report.links[index];
        let mut rows = Vec::new();
        let mut add = |label, value| rows.push(Labelled { label, value });
        if let Some(finding) = self.reasons.get(&index) {
            add(
                "reason",
                format!("{} ({})", finding.message, place_of(finding)),
            );
        }
        if let Some(missing) = &link.missing {
            add("needs", missing.clone());
        }
        if let Some(presented) = self.presented_by(&link.client) {
            add("client presents", presented);
        }
        if let Some(presented) = self.presented_by(&link.server) {
            add("server presents", presented);
        }
        rows
    }

    fn presented_by(&self, end: &End) -> Option<String> {
        let path = end.presents.as_deref()?;
        Some(match self.leaves.get(&(end.node.as_str(), path)) {
            Some(cert) => format!(
                "{path}: {}, from {}, until {}",
                cert.subject, cert.issuer, cert.not_after
            ),
            None => path.into(),
        })
    }
}
