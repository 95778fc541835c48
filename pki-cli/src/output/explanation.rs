//! What a log's failures mean, as text.

use pki_core::{Cause, Explanation, Finding, LoggedFailure};

use super::page::{BAD, BOLD, DOUBT, GOOD, Page};
use super::words::{place_of, rest_in_json};

const MOST_FAILURES: usize = 5;
const MOST_CAUSES: usize = 8;
/// Of the likeliest candidates.
const MOST_FIXES: usize = 3;
/// Of the main failure. Each further one gets a single quote.
const MOST_QUOTES: usize = 4;

/// `repair` is the command that repairs the cluster, and `log_count` the number of logs that were given.
pub fn render(explanation: &Explanation, repair: &str, log_count: usize) -> String {
    let mut page = Page::default();
    if explanation.failures.is_empty() {
        page.heading(GOOD, "Nothing in this log went wrong.");
    }
    for (index, failure) in explanation.failures.iter().enumerate().take(MOST_FAILURES) {
        let causes: Vec<&Cause> = explanation
            .causes
            .iter()
            .filter(|cause| cause.failure == Some(index))
            .collect();
        let rule = match causes[..] {
            [only] => only.rule.id(),
            _ => "undecided",
        };
        let is_main = index == 0;
        page.gap();
        if is_main {
            page.headline(BAD, &format!("error[{rule}]"), &failure.summary);
            write_evidence(&mut page, failure, MOST_QUOTES, log_count);
        } else {
            page.headline(DOUBT, &format!("also[{rule}]"), &failure.summary);
            write_evidence(&mut page, failure, 1, log_count);
        }
        if is_main || causes.iter().any(|cause| cause.finding.is_some()) {
            write_causes(&mut page, &causes, repair);
            write_next_step(&mut page, failure, &causes);
        }
    }
    if let Some(rest) = rest_in_json(explanation.failures.len(), MOST_FAILURES, "failure") {
        page.paragraph(&rest);
    }
    format!("{}\n", page.into_text().trim_end())
}

fn write_evidence(page: &mut Page, failure: &LoggedFailure, quotes: usize, log_count: usize) {
    page.gap();
    for quote in failure.quotes.iter().take(quotes) {
        let label = format!("line {}", quote.line);
        if log_count > 1 {
            page.fact(&label, &format!("{}: {}", quote.file, quote.text));
        } else {
            page.fact(&label, &quote.text);
        }
    }
    if failure.count > 1 {
        page.fact("seen", &format!("on {} lines", failure.count));
    }
    page.evidence(&failure.facts);
    page.gap();
}

/// A cause that the cluster's files confirm is told in full. Of several that are only possible, each gets a line.
pub fn write_causes(page: &mut Page, causes: &[&Cause], repair: &str) {
    for (index, cause) in causes.iter().enumerate().take(MOST_CAUSES) {
        let meaning = cause.rule.meaning();
        if let Some(finding) = &cause.finding {
            page.fact("cause", &format!("{}: {}", cause.rule, finding.message));
            write_finding(page, finding, repair);
        } else if causes.len() == 1 {
            page.fact("cause", meaning);
            page.fact("fix", cause.fix.as_deref().unwrap_or(cause.rule.remedy()));
        } else {
            let is_first = index == 0 || causes[index - 1].finding.is_some();
            let label = if is_first { "candidates" } else { "" };
            let first_clause = meaning.split(['.', ':']).next().unwrap_or(meaning);
            page.fact(label, &format!("{}: {first_clause}", cause.rule));
        }
    }
    if causes.len() > 1 {
        write_possible_fixes(page, causes);
    }
}

fn write_possible_fixes(page: &mut Page, causes: &[&Cause]) {
    let mut written = Vec::new();
    for cause in causes.iter().take(MOST_FIXES) {
        if let Some(fix) = &cause.fix
            && !written.contains(&fix)
        {
            let label = if written.is_empty() { "fix" } else { "" };
            page.fact(label, &format!("If {}: {fix}", cause.rule));
            written.push(fix);
        }
    }
}

fn write_finding(page: &mut Page, finding: &Finding, repair: &str) {
    page.line(BOLD, "            --> ", &place_of(finding), 16);
    page.evidence(&finding.evidence);
    if finding.repairable {
        page.command("fix", repair);
    } else {
        page.fact("fix", &finding.fix);
    }
}

fn write_next_step(page: &mut Page, failure: &LoggedFailure, causes: &[&Cause]) {
    let is_settled = causes.iter().all(|cause| cause.finding.is_some());
    if !is_settled && let Some(command) = &failure.next {
        let label = if causes.len() > 1 {
            "to settle it"
        } else {
            "next"
        };
        page.command(label, command);
    }
}
