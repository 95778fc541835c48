//! Turns a working copy into a plan, once its result has been checked in memory.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::data::{Change, Operation, Plan};
use super::difference::difference;
use super::follow_up;
use super::process_table::ProcessTable;
use super::schedule::Need;
use super::unseen::unseen_members;
use super::working_copy::{Remarks, WorkingCopy};
use super::write::{FileState, Write};
use crate::check::rules::files::FileUnreadable;
use crate::check::{Analysis, LinkWriter, Rule, Verdict};
use crate::cluster::{Cluster, LinkId};
use crate::config::path::file_name;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Location, Severity};
use crate::snapshot::{Content, Entry, Node, Snapshot};
use crate::x509::Issuers;

/// Refuses the whole plan if its result has an error that the cluster does not have now.
pub(super) fn prove(operation: Operation, before: &Analysis, copy: WorkingCopy) -> Result<Plan> {
    let plan = copy.with_analysis(before, |after| {
        compare(operation, before, after, &copy.remarks)
    })?;
    Ok(Plan {
        after: copy.snapshot,
        ..plan
    })
}

/// As [`prove`], for a caller that has checked the result already. It leaves the plan's `after` to the caller.
pub(super) fn compare(
    operation: Operation,
    before: &Analysis,
    after: &Analysis,
    remarks: &Remarks,
) -> Result<Plan> {
    require_read(before)?;
    let mut plan = unproven(
        operation,
        before.cluster().snapshot,
        after.cluster().snapshot,
        remarks,
    );
    if !plan.is_empty() {
        let earlier: Verdicts = before
            .links()
            .map(|(link, judgement)| (link.id(), judgement.verdict()))
            .collect();
        require_no_new_error(before, &earlier, after)?;
        add_effects_on_links(&earlier, after, &mut plan);
        plan.notes
            .extend(follow_up::notes(before.cluster(), after.cluster(), &plan));
    }
    plan.remaining = after
        .errors()
        .map(|diagnostic| after.finding(diagnostic))
        .collect();
    plan.unseen_nodes = unseen_members(before.cluster())
        .iter()
        .map(|name| name.to_string())
        .collect();
    add_restarts(before.cluster(), after.cluster(), &mut plan);
    Ok(plan)
}

type Verdicts = HashMap<LinkId, Verdict>;

fn require_read(analysis: &Analysis) -> Result<()> {
    let cluster = analysis.cluster();
    if let Some(unread) = analysis
        .diagnostics
        .iter()
        .find(|diagnostic| diagnostic.is(FileUnreadable::ByKubepki))
    {
        let message = format!(
            "{}: {}, so nothing is changed; for permissions, run as root or with --become",
            cluster.node(unread.node()).name,
            unread.message
        );
        return Err(Error::new(ErrorKind::Io, message));
    }
    for node in &cluster.snapshot.nodes {
        if let Some(why) = &node.facts.unreachable {
            return Err(Error::refused(format!(
                "{} cannot be reached ({why}), so nothing is changed; leave it out with --limit to go on without it",
                node.name
            )));
        }
    }
    Ok(())
}

fn require_no_new_error(before: &Analysis, earlier: &Verdicts, after: &Analysis) -> Result<()> {
    let cluster = after.cluster();
    let at_fault: HashSet<Location> = before
        .errors()
        .map(|diagnostic| diagnostic.real_file())
        .collect();
    // A mended kubeconfig shows the faults of the files that it names, which were there before.
    let in_use: HashSet<Location> = before
        .cluster()
        .files()
        .map(|file| file.real_location().whole_file())
        .collect();
    for diagnostic in after
        .errors()
        .filter(|diagnostic| diagnostic.rule() != Rule::ClockSkew)
    {
        let place = cluster.locate(&diagnostic.location);
        for (link, judgement) in after.links_of(diagnostic) {
            let worked = matches!(
                earlier.get(&link.id()),
                Some(Verdict::Ok | Verdict::Unknown)
            );
            if worked
                && judgement.verdict() == Verdict::Fails
                && link.importance.severity() == Severity::Error
            {
                return Err(Error::refused(format!(
                    "the plan is refused, since it would break {} on {} ({}): {place}: {}",
                    link.client.name(),
                    cluster.machines[link.client.node].name,
                    link.kind,
                    diagnostic.message
                )));
            }
        }
        let file = diagnostic.real_file();
        if diagnostic.links.is_empty() && in_use.contains(&file) && !at_fault.contains(&file) {
            return Err(Error::refused(format!(
                "the plan is refused, since it would add an error at {place}: {}",
                diagnostic.message
            )));
        }
    }
    Ok(())
}

/// The links that are healed, and the clients that stop working.
fn add_effects_on_links(earlier: &Verdicts, after: &Analysis, plan: &mut Plan) {
    let mut writer = LinkWriter::new(after.cluster());
    let mut stopping = BTreeSet::new();
    for (link, judgement) in after
        .links()
        .filter(|(link, _)| link.importance.is_listed())
    {
        match (earlier.get(&link.id()), judgement.verdict()) {
            (Some(Verdict::Ok), Verdict::Fails) => {
                stopping.insert((
                    link.client.name(),
                    &after.cluster().machines[link.client.node].name,
                ));
            }
            // The links of a new node or address are new, and not healed.
            (Some(Verdict::Fails) | None, Verdict::Ok | Verdict::Unknown)
                if !matches!(plan.operation, Operation::Issue | Operation::Readdress) =>
            {
                plan.heals.push(writer.write(link, judgement));
            }
            _ => {}
        }
    }
    for (name, node) in stopping {
        plan.notes.push(format!(
            "{name} on {node} will stop working, and the cluster does not depend on it"
        ));
    }
}

fn add_restarts(before: &Cluster, after: &Cluster, plan: &mut Plan) {
    let mut table = ProcessTable::new(after, &plan.writes);
    // A new node's programs have not been started yet.
    for (process, program) in table.state.processes.iter_mut().zip(&table.programs) {
        let mut started = before
            .machines
            .get(process.node)
            .into_iter()
            .flat_map(|machine| &machine.programs);
        if !started.any(|known| known.name == program.name) {
            process.need = Need::Nothing;
        }
    }
    plan.set_waves(table.waves());
    plan.notes.extend(follow_up::untried_restarts(after, plan));
}

/// The differences between two snapshots. It leaves the plan's `after` to the caller.
pub(super) fn unproven(
    operation: Operation,
    before: &Snapshot,
    after: &Snapshot,
    remarks: &Remarks,
) -> Plan {
    let mut plan = Plan {
        notes: remarks.notes.iter().cloned().collect(),
        requests: remarks.requests.values().cloned().collect(),
        refused: remarks.refused.iter().cloned().collect(),
        ..Plan::empty(operation)
    };
    plan.refused.sort_by(|a, b| a.reason.cmp(&b.reason));
    let mut issuers_by_node = HashMap::new();
    for (file, reasons) in &remarks.reasons {
        let (old_node, node) = (before.nodes.get(file.node), &after.nodes[file.node]);
        let issuers = issuers_by_node.entry(file.node).or_insert_with(|| {
            let both = old_node.into_iter().chain([node]);
            Issuers::among(both.flat_map(Node::certificates))
        });
        add_change(old_node, node, issuers, &file.path, reasons, &mut plan);
    }
    plan
}

fn add_change(
    old_node: Option<&Node>,
    node: &Node,
    issuers: &Issuers,
    real: &Arc<str>,
    reasons: &[String],
    plan: &mut Plan,
) {
    let old_file = old_node.and_then(|node| node.by_real_path(real));
    let new_file = node.by_real_path(real);
    let old = FileState::of(old_file.map(|(_, file)| file));
    let new = FileState::of(new_file.map(|(_, file)| file));
    if old.content().map(Content::bytes) == new.content().map(Content::bytes) {
        return;
    }
    plan.changes.push(Change {
        node: node.name.to_string(),
        path: node.shown(real),
        object: node.object_at(real),
        reasons: reasons.to_vec(),
        differences: difference(old.content(), new.content(), issuers),
    });
    plan.writes.push(Write {
        node: node.name.clone(),
        path: real.clone(),
        old,
        new,
    });

    // A new file that is known by another name needs a symlink of that name.
    if let Some((name, _)) = new_file
        && file_name(name) != file_name(real)
        && old_node.is_none_or(|node| matches!(node.entry(name), Entry::Absent))
    {
        plan.writes.push(Write {
            node: node.name.clone(),
            path: name.clone(),
            old: FileState::Absent,
            new: FileState::Symlink(real.to_string()),
        });
    }
}
