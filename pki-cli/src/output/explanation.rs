//! What a log's failures mean, as text.

use pki_core::{Cause, Explanation};

use super::page::{BAD, BOLD, DOUBT, GOOD, Page};
use super::{count, report};

const MOST_FAILURES: usize = 5;

pub fn render(explanation: &Explanation, repair: &str, names_files: bool) -> String {
    let mut page = Page::default();
    if explanation.failures.is_empty() {
        page.line(GOOD, "Nothing in this log went wrong.", "", 0);
    }
    for (index, failure) in explanation.failures.iter().enumerate().take(MOST_FAILURES) {
        let causes: Vec<_> = explanation.causes.iter().filter(|cause| cause.failure == Some(index)).collect();
        let tag = if let [only] = causes[..] { only.rule.id() } else { "undecided" };
        let (style, word) = if index == 0 { (BAD, "error") } else { (DOUBT, "also") };
        page.gap();
        page.line(style, &format!("{word}[{tag}]"), &format!(": {}", failure.summary), 2);
        page.gap();
        for quote in failure.quotes.iter().take(if index == 0 { 4 } else { 1 }) {
            let file = if names_files { format!("{}: ", quote.file) } else { String::new() };
            page.fact(&format!("line {}", quote.line), &format!("{file}{}", quote.text));
        }
        if failure.count > 1 {
            page.fact("seen", &format!("on {} lines", failure.count));
        }
        failure.facts.iter().for_each(|fact| page.fact(&fact.label, &fact.value));
        page.gap();
        if index == 0 || causes.iter().any(|cause| cause.finding.is_some()) {
            list_causes(&mut page, &causes, repair);
            let is_settled = causes.iter().all(|cause| cause.finding.is_some());
            failure
                .next
                .iter()
                .filter(|_| !is_settled)
                .for_each(|command| page.command(if causes.len() > 1 { "to settle it" } else { "next" }, command));
        }
    }
    if explanation.failures.len() > MOST_FAILURES {
        page.paragraph(&format!(
            "and {}; --format json lists them",
            count(explanation.failures.len() - MOST_FAILURES, "more failure")
        ));
    }
    page.0.trim_end().to_string() + "\n"
}

pub fn list_causes(page: &mut Page, causes: &[&Cause], repair: &str) {
    for (index, cause) in causes.iter().enumerate().take(8) {
        match &cause.finding {
            Some(finding) => {
                page.fact("cause", &format!("{}: {}", cause.rule, finding.message));
                page.line(BOLD, "            --> ", &report::place(finding), 16);
                finding.evidence.iter().for_each(|fact| page.fact(&fact.label, &fact.value));
                if finding.repairable { page.command("fix", repair) } else { page.fact("fix", &finding.fix) }
            }
            None if causes.len() == 1 => {
                page.fact("cause", cause.rule.meaning());
                page.fact("fix", cause.rule.remedy());
            }
            None => {
                let gist = cause.rule.meaning().split(['.', ':']).next().unwrap_or("");
                page.fact(if index == 0 { "candidates" } else { "" }, &format!("{}: {gist}", cause.rule));
            }
        }
    }
}
