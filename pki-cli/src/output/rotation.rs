//! A CA rotation, as text.

use pki_core::Plan;
use pki_core::live::{Holder, RotationReport};

use super::page::{BAD, BOLD, DOUBT, GOOD, Page};
use super::words::{count, distinct_file_names, first_of, restarts_by_component};

const MOST_FILE_NAMES: usize = 14;

pub fn render_planned(report: &RotationReport) -> String {
    let mut page = steps_and_notes(report);
    if report.is_stopped() {
        write_stop(&mut page, report);
    } else {
        let advice = " Add --apply to carry them out.";
        page.line(BOLD, "Each step is proven in memory.", advice, 0);
    }
    page.into_text()
}

pub fn render_applied(report: &RotationReport) -> String {
    let mut page = steps_and_notes(report);
    if report.is_stopped() {
        write_stop(&mut page, report);
    } else if report.finished {
        page.heading(GOOD, "The CAs are replaced.");
    } else {
        let advice = " Run this again without --until to go on, or `kubepki rollback --restart` to go back a step.";
        page.line(BOLD, "Paused.", advice, 0);
    }
    page.into_text()
}

fn steps_and_notes(report: &RotationReport) -> Page {
    let mut page = Page::default();
    for step in &report.steps {
        write_step(&mut page, step);
    }
    for note in &report.notes {
        page.note(DOUBT, note);
    }
    page
}

fn write_step(page: &mut Page, step: &Plan) {
    page.heading(BOLD, step.title());
    let files = count(step.changes().len(), "file");
    let names = distinct_file_names(step.changes().iter().map(|change| &change.path));
    page.fact(
        "changes",
        &format!("{files}: {}", first_of(names, MOST_FILE_NAMES)),
    );
    for restarts in restarts_by_component(step.restarts()) {
        page.fact("restarts", &restarts);
    }
    page.gap();
}

fn write_stop(page: &mut Page, report: &RotationReport) {
    page.line(BAD, "Stopped: ", "the next step would cut these off.", 0);
    page.gap();
    write_obstacles(
        page,
        report
            .old_pods
            .iter()
            .map(|pod| format!("pod {pod}"))
            .collect(),
        "started before the new CA was published, and would lose the API server",
        "restart it; --restart-workloads does, unless it is a Job's or has no controller",
    );
    write_obstacles(
        page,
        report
            .old_tokens
            .iter()
            .map(|secret| format!("Secret {secret}"))
            .collect(),
        "holds a token that only the old service-account key verifies",
        "delete it, create it anew, and hand the new token to its users",
    );
    let mut holders: Vec<&Holder> = report.holders.iter().collect();
    holders.sort_by_key(|holder| (&holder.message, &holder.fix));
    for alike in holders.chunk_by(|a, b| a.message == b.message && a.fix == b.fix) {
        let places = alike.iter().map(|holder| holder.place.clone()).collect();
        write_obstacles(page, places, &alike[0].message, &alike[0].fix);
    }
    page.paragraph("Then run this again. To go on without them, add --force.");
}

/// Things that stop the rotation for one reason.
fn write_obstacles(page: &mut Page, names: Vec<String>, why: &str, fix: &str) {
    if names.is_empty() {
        return;
    }
    for name in &names {
        page.heading(BOLD, name);
    }
    page.fact("why", why);
    page.fact("fix", fix);
    page.gap();
}
