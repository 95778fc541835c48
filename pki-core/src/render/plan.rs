//! A plan, as text.

use super::finding_group;
use super::page::{BAD, BOLD, DOUBT, Page};
use super::words::{
    count, describe_link, first_of, place, place_of, rest_in_json, restarts_by_component,
};
use crate::plan::{Operation, Plan, Restart};

const MOST_CHANGES: usize = 60;
const MOST_HEALED_LINKS: usize = 4;
const MOST_WAVES: usize = 12;

impl Plan {
    /// What `kubepki` prints of a plan, without colour. It is for people, and its wording and layout may change.
    pub fn to_text(&self) -> String {
        render_on(Page::plain(), self)
    }
}

pub fn render(plan: &Plan) -> String {
    render_on(Page::default(), plan)
}

fn render_on(mut page: Page, plan: &Plan) -> String {
    write_changes(&mut page, plan);
    if !plan.is_empty() || !plan.waves().is_empty() {
        page.heading(BOLD, "Altogether");
    }
    write_healed_links(&mut page, plan);
    write_waves(&mut page, plan);
    page.gap();
    for note in plan.notes() {
        page.note(DOUBT, note);
    }
    write_instructions(&mut page, plan);
    write_refused_edits(&mut page, plan);
    write_remaining_findings(&mut page, plan);
    page.gap();
    page.into_text()
}

fn write_changes(page: &mut Page, plan: &Plan) {
    for change in plan.changes().iter().take(MOST_CHANGES) {
        page.line(
            BOLD,
            "",
            &place(&change.node, Some(&change.path), change.object.as_ref()),
            2,
        );
        for reason in &change.reasons {
            page.fact("why", reason);
        }
        page.evidence(&change.differences);
        page.gap();
    }
    if let Some(rest) = rest_in_json(plan.changes().len(), MOST_CHANGES, "file") {
        page.paragraph(&rest);
        page.gap();
    }
}

fn write_healed_links(page: &mut Page, plan: &Plan) {
    let links = plan.heals();
    page.facts(
        "heals",
        links.iter().take(MOST_HEALED_LINKS).map(describe_link),
    );
    if links.len() > MOST_HEALED_LINKS {
        let rest = count(links.len() - MOST_HEALED_LINKS, "more connection");
        page.fact("", &format!("and {rest}"));
    }
}

fn write_waves(page: &mut Page, plan: &Plan) {
    let mut shown_commands = Vec::new();
    for (index, wave) in plan.waves().iter().take(MOST_WAVES).enumerate() {
        let restarts = describe_restarts(&wave.restarts);
        page.fact(
            &format!("wave {}", index + 1),
            &format!("restart {restarts}"),
        );
        if let Some(held) = &wave.held {
            let component = &held.component;
            page.fact(
                "",
                &format!("--restart keeps {component} down until etcd is back"),
            );
        }
        for warning in &wave.warnings {
            page.fact("warning", warning);
        }
        // Under --restart, kubepki runs the commands itself.
        if plan.is_observed() {
            continue;
        }
        for restart in &wave.restarts {
            if let Some(command) = &restart.command
                && !shown_commands.contains(&command)
            {
                page.command("", command);
                shown_commands.push(command);
            }
        }
    }
    if let Some(rest) = rest_in_json(plan.waves().len(), MOST_WAVES, "wave") {
        page.fact("", &rest);
    }
    if plan.restarts().is_empty() && !plan.is_empty() {
        page.fact(
            "restart",
            "nothing: what runs will pick the files up by itself",
        );
    }
}

fn describe_restarts(restarts: &[Restart]) -> String {
    if let [only] = restarts
        && let Some(workload) = &only.object
    {
        return workload.to_string();
    }
    if let Some(first) = restarts.first()
        && restarts.iter().all(|restart| restart.node == first.node)
    {
        let components: Vec<&str> = restarts.iter().map(|restart| &*restart.component).collect();
        return format!("{} on {}", components.join(", then "), first.node);
    }
    restarts_by_component(restarts).join("; ")
}

fn write_instructions(page: &mut Page, plan: &Plan) {
    for instruction in plan.instructions() {
        page.gap();
        page.line(
            BOLD,
            &format!("On {}", instruction.node),
            &format!(", {}:", instruction.purpose),
            0,
        );
        for line in &instruction.lines {
            page.verbatim(line);
        }
    }
}

fn write_refused_edits(page: &mut Page, plan: &Plan) {
    let refused = plan.refused();
    for alike in refused.chunk_by(|a, b| a.reason == b.reason && a.fix == b.fix) {
        let places = alike
            .iter()
            .map(|edit| place(&edit.node, edit.path.as_deref(), edit.object.as_ref()));
        page.gap();
        page.headline(BAD, "refused", &alike[0].reason);
        page.place(&first_of(places, 3));
        page.fact("you must", &alike[0].fix);
    }
}

fn write_remaining_findings(page: &mut Page, plan: &Plan) {
    let verb = match plan.operation() {
        Operation::Rollback => "returns",
        _ => "remains",
    };
    for group in finding_group::fold(plan.remaining()) {
        let first = group.first;
        page.gap();
        page.headline(BAD, &format!("{verb}[{}]", first.rule), &first.message);
        page.place(&place_of(first));
        for line in group.other_files() {
            page.fact("likewise", &line);
        }
        if !first.repairable {
            page.fact("you must", &first.fix);
        }
    }
}
