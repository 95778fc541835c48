//! The result of an unattended renewal, for a journal and for node_exporter.

use pki_core::Time;
use pki_core::live::{RenewalOutcome, UnattendedRenewal};

use super::page::{DOUBT, GOOD, Page};
use super::words::{count, distinct_file_names, first_of, restarts_by_component};

const MOST_FILE_NAMES: usize = 20;
/// `None` is a run that ended in an error.
const RESULTS: [(Option<RenewalOutcome>, &str); 4] = [
    (Some(RenewalOutcome::NothingDue), "nothing-due"),
    (Some(RenewalOutcome::Renewed), "renewed"),
    (Some(RenewalOutcome::Skipped), "skipped"),
    (None, "failed"),
];

pub fn render(renewal: &UnattendedRenewal) -> String {
    let mut page = Page::default();
    let changes = renewal.plan.changes();
    match (renewal.outcome, &renewal.reason) {
        (_, Some(reason)) => page.line(DOUBT, "Nothing is changed: ", reason, 0),
        (RenewalOutcome::Renewed, None) => {
            page.heading(GOOD, &format!("Renewed {}.", count(changes.len(), "file")));
            let names = distinct_file_names(changes.iter().map(|change| &change.path));
            page.fact("changed", &first_of(names, MOST_FILE_NAMES));
            page.facts("restarted", restarts_by_component(renewal.plan.restarts()));
        }
        _ => page.heading(GOOD, "Nothing is due."),
    }
    page.into_text()
}

pub fn metrics(outcome: Option<RenewalOutcome>, now: Time) -> String {
    let mut text =
        "# HELP kubepki_renewal_result 1 for the result of the last unattended renewal.\n\
                    # TYPE kubepki_renewal_result gauge\n"
            .to_string();
    for (result, name) in RESULTS {
        text += &format!(
            "kubepki_renewal_result{{result=\"{name}\"}} {}\n",
            u8::from(result == outcome)
        );
    }
    text + &format!(
        "# HELP kubepki_renewal_timestamp_seconds When it ended, in Unix time.\n\
         # TYPE kubepki_renewal_timestamp_seconds gauge\n\
         kubepki_renewal_timestamp_seconds {}\n",
        now.unix()
    )
}
