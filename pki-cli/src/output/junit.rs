//! JUnit XML: a test for each finding and each connection. Only root causes are failures.

use pki_core::{Report, Severity, Verdict};

use super::html::escaped;
use super::report;

/// Findings of the severity `least` or worse fail.
pub fn render(report: &Report, least: Severity) -> String {
    let case = |class: &str, name: &str, element: Option<(&str, &str)>| {
        let inside =
            element.map(|(tag, message)| format!("<{tag} message=\"{}\"/>", escaped(message))).unwrap_or_default();
        format!("  <testcase classname=\"{class}\" name=\"{}\">{inside}</testcase>\n", escaped(name))
    };
    let findings = report.findings.iter().map(|finding| {
        case(
            finding.rule.id(),
            &report::place(finding),
            Some((if finding.severity >= least { "failure" } else { "skipped" }, &finding.message)),
        )
    });
    let links = report.links.iter().map(|link| {
        let why = (link.verdict != Verdict::Ok)
            .then(|| ("skipped", link.missing.as_deref().unwrap_or("fails; see the findings")));
        case(&link.kind.to_string(), &report::describe(link), why)
    });
    let (tests, failures) = (
        report.findings.len() + report.links.len(),
        report.findings.iter().filter(|finding| finding.severity >= least).count(),
    );
    let cases: String = findings.chain(links).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuite name=\"kubepki\" tests=\"{tests}\" failures=\"{failures}\">\n{cases}</testsuite>\n"
    )
}
