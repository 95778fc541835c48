//! The last lines of a changing command: what has happened, and what to do next.

use std::collections::BTreeSet;
use std::path::Path;

use pki_core::{Change, Operation, Plan};

use super::page::{BOLD, DOUBT, GOOD, Page};
use super::words::{count, whole_object};

/// What was done with a plan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PlanFate<'a> {
    Shown,
    /// It was shown, and is for objects that cannot be written.
    OfCopy,
    Exported {
        folder: &'a Path,
    },
    Applied {
        /// The command that undoes it.
        rollback: &'a str,
    },
}

impl PlanFate<'_> {
    pub fn is_only_shown(self) -> bool {
        matches!(self, PlanFate::Shown | PlanFate::OfCopy)
    }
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
    if !plan.is_empty() && !plan.unseen_nodes().is_empty() && plan.operation() != Operation::Issue {
        let when = match fate {
            PlanFate::Applied { .. } => "Now",
            _ => "Afterwards,",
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

/// Such as "3 files on 2 nodes and 1 object".
fn extent(changes: &[Change]) -> String {
    let (of_files, of_objects): (Vec<_>, Vec<_>) =
        changes.iter().partition(|change| change.object.is_none());
    let mut parts = Vec::new();
    if !of_files.is_empty() {
        let nodes = of_files.chunk_by(|a, b| a.node == b.node).count();
        parts.push(format!(
            "{} on {}",
            count(of_files.len(), "file"),
            count(nodes, "node")
        ));
    }
    let objects: BTreeSet<_> = of_objects
        .iter()
        .flat_map(|change| &change.object)
        .map(whole_object)
        .collect();
    if !objects.is_empty() {
        parts.push(count(objects.len(), "object"));
    }
    parts.join(" and ")
}

fn write_fate(page: &mut Page, plan: &Plan, fate: PlanFate) {
    let extent = extent(plan.changes());
    match fate {
        PlanFate::Shown => {
            let lead = format!("This would change {extent}.");
            let advice = match plan.operation() {
                Operation::Readdress if !plan.is_observed() => {
                    " Add --apply to carry it out, and on running nodes --restart."
                }
                _ => " Add --apply to carry it out.",
            };
            page.line(BOLD, &lead, advice, 0);
        }
        PlanFate::OfCopy => {
            let lead = format!("This would change {extent}.");
            page.line(
                BOLD,
                &lead,
                " To carry it out, give k8s:// in place of the copy, and add --apply.",
                0,
            );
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
    if fate.is_only_shown() {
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
