//! A report to paste into an issue.

use pki_core::Report;

use super::escape::printable;
use super::report::Verbosity;
use super::words::place_of;
use super::{credentials, finding_group, summary};

/// `repair` is the command that repairs the report's sources.
pub fn render(report: &Report, repair: &str) -> String {
    let totals = summary::totals(report);
    let command = if report.credentials.is_some() {
        "audit"
    } else {
        "check"
    };
    let mut text = format!(
        "## kubepki {command}\n\n**{totals}** Judged for {}.\n",
        report.at
    );
    if let Some(listed) = &report.credentials {
        text += &format!(
            "\n| {} |\n|---|---|---|---|---|\n",
            credentials::HEADINGS.join(" | ")
        );
        for [opens, user, groups, end, whereabouts] in credentials::rows(listed, Verbosity::Folded)
        {
            let [user, groups, whereabouts] =
                [user, groups, whereabouts].map(|cell| code_span(&cell));
            text += &format!("| {opens} | {user} | {groups} | {end} | {whereabouts} |\n");
        }
    }
    for group in finding_group::fold(&report.findings) {
        let first = group.first;
        text += &format!("\n### {}: {}\n\n", first.severity, first.rule);
        text += &format!("{}\n\n", code_span(&first.message));
        text += "| | |\n|---|---|\n";
        text += &table_row(
            if first.object.is_some() {
                "object"
            } else {
                "file"
            },
            &place_of(first),
        );
        for row in group.table(report, repair) {
            text += &table_row(row.label, &row.value);
        }
    }
    for note in summary::notes(report) {
        text += &format!("\nNote: {}\n", code_span(&note));
    }
    text
}

fn table_row(label: &str, value: &str) -> String {
    format!("| {label} | {} |\n", code_span(value))
}

/// In a code span nothing is markup, a link or a mention.
fn code_span(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let inside = printable(text).replace('`', "'").replace('|', "\\|");
    format!("`{inside}`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_can_end_neither_its_span_nor_its_cell() {
        assert_eq!(
            table_row("subject", "a`b|c\n"),
            "| subject | `a'b\\|c\\n` |\n"
        );
    }
}
