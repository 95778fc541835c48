//! A report to paste into an issue.

use pki_core::Report;

use super::escape::printable;
use super::page::Verbosity;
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
            let [user, groups, whereabouts] = [user, groups, whereabouts].map(|cell| prose(&cell));
            text += &format!("| {opens} | {user} | {groups} | {end} | {whereabouts} |\n");
        }
    }
    for group in finding_group::fold(&report.findings) {
        let first = group.first;
        text += &format!("\n### {}: {}\n\n", first.severity, first.rule);
        text += &format!("{}\n\n", prose(&first.message));
        text += "| | |\n|---|---|\n";
        text += &table_row(
            if first.object.is_some() {
                "object"
            } else {
                "file"
            },
            &place_of(first),
        );
        for row in group.table(report, &format!("`{repair}`")) {
            text += &table_row(row.label, &row.value);
        }
    }
    for note in summary::notes(report) {
        text += &format!("\nNote: {}\n", prose(&note));
    }
    text
}

fn table_row(label: &str, value: &str) -> String {
    format!("| {label} | {} |\n", prose(value))
}

/// Plain words stay as they are. Commands, paths, names and all that could be markup go into code spans.
fn prose(text: &str) -> String {
    let mut parts = Vec::new();
    for (index, part) in text.split('`').enumerate() {
        let is_command = index % 2 == 1;
        if is_command {
            parts.push(code_span(part));
        } else {
            parts.push(join_words(part));
        }
    }
    // Two spans that touch would read as one with a backtick inside, and the rest as markup.
    parts.concat().replace("``", "")
}

fn join_words(text: &str) -> String {
    let mut words = Vec::new();
    for word in text.split(' ') {
        let rest = word.trim_start_matches(['(', '"']);
        let core = rest.trim_end_matches([')', '"', '.', ',', ';', ':']);
        if is_plain_word(core) {
            words.push(word.to_string());
        } else {
            let (before, after) = (&word[..word.len() - rest.len()], &rest[core.len()..]);
            words.push(format!("{before}{}{after}", code_span(core)));
        }
    }
    words.join(" ")
}

fn is_plain_word(word: &str) -> bool {
    !word.starts_with('-')
        && word
            .chars()
            .all(|c| c.is_alphanumeric() || "-'→".contains(c))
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
    fn only_code_is_in_code_spans() {
        assert_eq!(
            prose("the key (/pki/ca.key) isn't there; run `kubepki repair --apply`."),
            "the key (`/pki/ca.key`) isn't there; run `kubepki repair --apply`."
        );
    }

    #[test]
    fn a_value_is_never_markup_and_never_ends_its_cell() {
        assert_eq!(
            prose("@all [a](b) <i> www.a.b *x* #1"),
            "`@all` `[a](b`) `<i>` `www.a.b` `*x*` `#1`"
        );
        assert_eq!(prose("<a>`<b>`<c>``<d>"), "`<a><b><c><d>`");
        assert_eq!(
            table_row("subject", "a`b|c\n"),
            "| subject | a`b\\|c\\n` |\n"
        );
    }
}
