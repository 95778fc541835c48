//! A report to paste into an issue.

use std::fmt::Write;

use pki_core::Report;

use super::page::printable;
use super::report;

/// In a code span nothing is markup, a link or a mention.
fn code(text: &str) -> String {
    format!("`{}`", printable(text).replace('`', "'").replace('|', "\\|"))
}

pub fn render(report: &Report, repair: &str) -> String {
    let mut out = format!("## kubepki check\n\n**{}** Judged for {}.\n", report::summary(report).0, report.at);
    for group in report::fold(&report.findings, false) {
        let first = group[0];
        let _ = write!(
            out,
            "\n### {}: {}\n\n{}\n\n| | |\n|---|---|\n| file | {} |\n",
            first.severity,
            first.rule,
            code(&first.message),
            code(&report::place(first))
        );
        report::details(report, &group, repair)
            .iter()
            .for_each(|(label, value)| out += &format!("| {label} | {} |\n", code(value)));
    }
    report::notes(report).iter().fold(out, |out, note| format!("{out}\nNote: {}\n", code(note)))
}
