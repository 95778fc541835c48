//! A plan, as text.

use std::path::{Path, PathBuf};

use pki_core::{Operation, Plan};

use super::page::{BAD, BOLD, DIM, DOUBT, GOOD, Page};
use super::{count, first_of, report};

const MOST_CHANGES: usize = 60;

pub fn render(plan: &Plan) -> String {
    let mut page = Page::default();
    for change in plan.changes().iter().take(MOST_CHANGES) {
        page.line(BOLD, "", &format!("{}:{}", change.node, change.path), 2);
        change.reasons.iter().for_each(|why| page.fact("why", why));
        change.differences.iter().for_each(|fact| page.fact(&fact.label, &fact.value));
        page.gap();
    }
    if plan.changes().len() > MOST_CHANGES {
        page.paragraph(&format!(
            "and {}; --format json lists them",
            count(plan.changes().len() - MOST_CHANGES, "more file")
        ));
        page.gap();
    }
    if !plan.is_empty() {
        page.line(BOLD, "Altogether", "", 0);
    }
    plan.heals()
        .iter()
        .take(4)
        .enumerate()
        .for_each(|(index, link)| page.fact(if index == 0 { "heals" } else { "" }, &report::describe(link)));
    if plan.heals().len() > 4 {
        page.fact("", &format!("and {}", count(plan.heals().len() - 4, "more connection")));
    }
    for alike in plan.restarts().chunk_by(|a, b| (&a.component, &a.command) == (&b.component, &b.command)) {
        page.fact(
            "restart",
            &format!("{} on {}", alike[0].component, first_of(alike.iter().map(|restart| &restart.node), 6)),
        );
        alike[0].command.iter().for_each(|command| page.command("", command));
    }
    if plan.restarts().is_empty() && !plan.is_empty() {
        page.fact("restart", "nothing: what runs will pick the files up by itself");
    }
    page.gap();
    plan.notes().iter().for_each(|note| page.line(DOUBT, "note: ", note, 6));
    let fate = if plan.operation() == Operation::Rollback { "returns" } else { "remains" };
    for group in report::fold(plan.remaining(), false) {
        page.gap();
        page.line(BAD, &format!("{fate}[{}]", group[0].rule), &format!(": {}", group[0].message), 2);
        page.line(BOLD, "  --> ", &report::place(group[0]), 6);
        report::others(&group).iter().for_each(|line| page.fact("likewise", line));
        if !group[0].repairable {
            page.fact("you must", &group[0].fix);
        }
    }
    page.gap();
    page.0
}

/// What has happened, and what to do next. `undo` is the command that undoes the plan, if it was applied.
pub fn closing(plan: &Plan, undo: Option<&str>, export: Option<&Path>, requests: Option<&PathBuf>) -> String {
    let is_applied = undo.is_some();
    let mut page = Page::default();
    let nodes = plan.changes().chunk_by(|a, b| a.node == b.node).count();
    let extent = format!("{} on {}", count(plan.changes().len(), "file"), count(nodes, "node"));
    match export {
        _ if plan.is_empty() && plan.remaining().is_empty() && plan.requests().is_empty() => {
            page.line(GOOD, "Nothing to do.", "", 0)
        }
        _ if plan.is_empty() => page.line(DOUBT, "kubepki changes no file.", "", 0),
        _ if is_applied && plan.operation() == Operation::Rollback => {
            page.line(GOOD, &format!("Restored {extent}."), "", 0)
        }
        _ if is_applied => page.line(
            GOOD,
            &format!("Changed {extent}."),
            &format!(" `{} --apply` undoes it.", undo.unwrap_or_default()),
            0,
        ),
        Some(folder) => page.line(
            BOLD,
            &format!("Exported {extent}"),
            &format!(
                " to {}. Each file holds keys: take it to its node, and run `kubepki apply FILE --apply`.",
                folder.display()
            ),
            0,
        ),
        None => page.line(BOLD, &format!("This would change {extent}."), " Add --apply to carry it out.", 0),
    }
    if let Some(first) = plan.requests().first() {
        let waiting = format!(
            "No node given holds the key of {}, which must sign {}.",
            first.authority,
            count(plan.requests().len(), "certificate")
        );
        page.line(DIM, "", &waiting, 0);
        match requests {
            Some(folder) => page.paragraph(&format!("The requests are in {0}. Where the key is, run `kubepki sign {0} --apply`, or hand them to your CA; then repeat this command with --signed {0}.", folder.display())),
            None => page.paragraph("Give a node that does, such as a control plane, or add --apply to write certificate requests."),
        }
    }
    if !plan.unseen_nodes().is_empty() && !plan.is_empty() {
        page.paragraph(&format!(
            "{} run this on {}.",
            if is_applied { "Now" } else { "Afterwards," },
            plan.unseen_nodes().join(", then on ")
        ));
    }
    page.0
}
