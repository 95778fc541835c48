//! A plan, as text.

use std::path::{Path, PathBuf};

use pki_core::{Operation, Plan, RefusedEdit};

use super::page::{BAD, BOLD, DIM, DOUBT, GOOD, Page};
use super::{count, first_of, report};

const MOST_CHANGES: usize = 60;
const MOST_WAVES: usize = 12;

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
    if !plan.is_empty() || !plan.waves().is_empty() {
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
    waves(plan, &mut page);
    if plan.restarts().is_empty() && !plan.is_empty() {
        page.fact("restart", "nothing: what runs will pick the files up by itself");
    }
    page.gap();
    plan.notes().iter().for_each(|note| page.line(DOUBT, "note: ", note, 6));
    for alike in plan.refused().chunk_by(|a, b| (&a.reason, &a.fix) == (&b.reason, &b.fix)) {
        let place =
            |edit: &RefusedEdit| edit.path.as_ref().map_or(edit.node.clone(), |path| format!("{}:{path}", edit.node));
        page.gap();
        page.line(BAD, "refused", &format!(": {}", alike[0].reason), 2);
        page.line(BOLD, "  --> ", &first_of(alike.iter().map(place), 3), 6);
        page.fact("you must", &alike[0].fix);
    }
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

fn waves(plan: &Plan, page: &mut Page) {
    let mut printed = Vec::new();
    for (wave, number) in plan.waves().iter().take(MOST_WAVES).zip(1..) {
        let restarts = &wave.restarts;
        let words = if restarts.iter().all(|restart| restart.node == restarts[0].node) {
            let components: Vec<&str> = restarts.iter().map(|restart| &*restart.component).collect();
            format!("{} on {}", components.join(", then "), restarts[0].node)
        } else {
            let alike = restarts.chunk_by(|a, b| a.component == b.component);
            let each = alike.map(|alike| {
                format!("{} on {}", alike[0].component, first_of(alike.iter().map(|restart| &restart.node), 6))
            });
            each.collect::<Vec<_>>().join("; ")
        };
        page.fact(&format!("wave {number}"), &format!("restart {words}"));
        if let Some(held) = &wave.held {
            page.fact("", &format!("--restart keeps {} down until etcd is back", held.component));
        }
        for warning in &wave.warnings {
            page.fact("warning", warning);
        }
        for command in restarts.iter().filter_map(|restart| restart.command.as_ref()).filter(|_| !plan.is_observed()) {
            if !printed.contains(&command) {
                page.command("", command);
                printed.push(command);
            }
        }
    }
    if plan.waves().len() > MOST_WAVES {
        page.fact(
            "",
            &format!("and {}; --format json lists them", count(plan.waves().len() - MOST_WAVES, "more wave")),
        );
    }
}

/// What has happened, and what to do next. `undo` is the command that undoes the plan, if it was applied.
pub fn closing(plan: &Plan, undo: Option<&str>, export: Option<&Path>, requests: Option<&PathBuf>) -> String {
    let is_applied = undo.is_some();
    let mut page = Page::default();
    let nodes = plan.changes().chunk_by(|a, b| a.node == b.node).count();
    let extent = format!("{} on {}", count(plan.changes().len(), "file"), count(nodes, "node"));
    match export {
        _ if plan.is_empty()
            && plan.remaining().is_empty()
            && plan.requests().is_empty()
            && plan.refused().is_empty()
            && plan.waves().is_empty() =>
        {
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
