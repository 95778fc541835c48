//! The last lines of a changing command: what has happened, and what to do next.

use std::path::Path;

use pki_core::{Operation, Plan};

use super::page::{BOLD, DOUBT, GOOD, Page};
use super::words::count;

/// What was done with a plan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PlanFate<'a> {
    Shown,
    Exported {
        folder: &'a Path,
    },
    Applied {
        /// The command that undoes it.
        rollback: &'a str,
    },
}

/// Unless the plan was only shown, its certificate requests are in `requests_folder`.
pub fn render(plan: &Plan, fate: PlanFate, requests_folder: &Path) -> String {
    let mut page = Page::default();
    if !plan.is_empty() {
        write_fate(&mut page, plan, fate);
    } else if has_nothing_to_say(plan) {
        page.heading(GOOD, "Nothing to do.");
    } else {
        page.heading(DOUBT, "kubepki changes no file.");
    }
    write_requests(&mut page, plan, fate, requests_folder);
    if !plan.is_empty() && !plan.unseen_nodes().is_empty() {
        let when = match fate {
            PlanFate::Applied { .. } => "Now",
            PlanFate::Shown | PlanFate::Exported { .. } => "Afterwards,",
        };
        let nodes = plan.unseen_nodes().join(", then on ");
        page.paragraph(&format!("{when} run this on {nodes}."));
    }
    page.into_text()
}

fn has_nothing_to_say(plan: &Plan) -> bool {
    plan.remaining().is_empty()
        && plan.requests().is_empty()
        && plan.refused().is_empty()
        && plan.waves().is_empty()
}

fn write_fate(page: &mut Page, plan: &Plan, fate: PlanFate) {
    let changes = plan.changes();
    let nodes = changes.chunk_by(|a, b| a.node == b.node).count();
    let extent = format!(
        "{} on {}",
        count(changes.len(), "file"),
        count(nodes, "node")
    );
    match fate {
        PlanFate::Shown => {
            let lead = format!("This would change {extent}.");
            page.line(BOLD, &lead, " Add --apply to carry it out.", 0);
        }
        PlanFate::Exported { folder } => {
            let advice = format!(
                " to {}. Each file holds keys: take it to its node, and run `kubepki apply FILE --apply`.",
                folder.display()
            );
            page.line(BOLD, &format!("Exported {extent}"), &advice, 0);
        }
        PlanFate::Applied { .. } if plan.operation() == Operation::Rollback => {
            page.heading(GOOD, &format!("Restored {extent}."));
        }
        PlanFate::Applied { rollback } => {
            let advice = format!(" `{rollback} --apply` undoes it.");
            page.line(GOOD, &format!("Changed {extent}."), &advice, 0);
        }
    }
}

fn write_requests(page: &mut Page, plan: &Plan, fate: PlanFate, folder: &Path) {
    let Some(first) = plan.requests().first() else {
        return;
    };
    page.paragraph(&format!(
        "No node given holds the key of {}, which must sign {}.",
        first.authority,
        count(plan.requests().len(), "certificate")
    ));
    if fate == PlanFate::Shown {
        page.paragraph(
            "Give a node that does, such as a control plane, or add --apply to write certificate requests.",
        );
    } else {
        let folder = folder.display();
        page.paragraph(&format!(
            "The requests are in {folder}. Where the key is, run `kubepki sign {folder} --apply`, or hand them to \
             your CA; then repeat this command with --signed {folder}."
        ));
    }
}
