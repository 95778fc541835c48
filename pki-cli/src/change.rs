//! What every changing command does with its plan: show it, and under `--apply`, carry it out.

use std::fs;
use std::path::Path;

use pki_core::{ErrorKind, Operation, Plan, Report, Severity, Sources, live, unstable};
use serde::Serialize;

use crate::exit::{CommandError, CommandResult, Exit, WithPath};
use crate::flags::{ChangeArgs, OutputFormat, SourceArgs};
use crate::output::closing::PlanFate;
use crate::output::page::Verbosity;
use crate::output::{self, closing, file, report};

// Doc comments here would end up in the published schema.
#[derive(Serialize, schemars::JsonSchema)]
pub struct PlanOutput {
    #[serde(flatten)]
    plan: Plan,
    applied: bool,
    /// The live check after `--restart`.
    #[serde(skip_serializing_if = "Option::is_none")]
    check: Option<Report>,
}

/// The whole of a command whose only work of its own is `make_plan`.
pub fn run(
    flags: &ChangeArgs,
    source: &SourceArgs,
    make_plan: impl FnOnce(&Sources) -> CommandResult<Plan>,
) -> CommandResult {
    flags.validate()?;
    let sources = source.open()?;
    recover(flags, &sources)?;
    let plan = make_plan(&sources)?;
    conclude(flags, plan, &sources, &source.command("rollback"))
}

/// Under `--apply`, settles an interrupted change. This must come before the files are read.
pub fn recover(flags: &ChangeArgs, sources: &Sources) -> CommandResult<()> {
    if flags.apply {
        for recovery in pki_core::recover(sources)? {
            output::note(&format!("note: {recovery}"));
        }
    }
    Ok(())
}

/// Shows the plan, does with it what the flags say, and tells what was done. `rollback` is the command to undo it.
pub fn conclude(
    flags: &ChangeArgs,
    plan: Plan,
    sources: &Sources,
    rollback: &str,
) -> CommandResult {
    if flags.export.is_some() && plan.changes().iter().any(|change| change.object.is_some()) {
        return Err(CommandError::new(
            "--export is for the files of nodes, and this plan changes objects; give only the nodes",
        ));
    }
    let plan = schedule(flags, plan, sources)?;
    if flags.format == OutputFormat::Text {
        output::print(&output::plan::render(&plan))?;
    }
    let check = carry_out(flags, &plan, sources)?;
    if let Some(check) = &check
        && flags.format == OutputFormat::Text
    {
        output::print(&report::render(check, "kubepki repair", Verbosity::Folded))?;
    }

    let fate = match &flags.export {
        Some(folder) => {
            write_exports(&plan, folder)?;
            PlanFate::Exported { folder }
        }
        None if flags.apply => PlanFate::Applied { rollback },
        None if unstable::changes_a_copy(&plan) => PlanFate::OfCopy,
        None => PlanFate::Shown,
    };
    if !fate.is_only_shown() {
        write_requests(&plan, &flags.requests)?;
    }

    let exit = Exit::findings_if(leaves_work(&plan, flags, check.as_ref()));
    let text = match flags.format {
        OutputFormat::Text => closing::render(&plan, fate, &flags.requests),
        OutputFormat::Json => output::json::render(&PlanOutput {
            applied: flags.apply && !plan.is_empty(),
            plan,
            check,
        }),
    };
    output::print(&text)?;
    Ok(exit)
}

/// Under `--restart`, orders the plan's restarts by the running cluster's health.
fn schedule(flags: &ChangeArgs, plan: Plan, sources: &Sources) -> CommandResult<Plan> {
    if !flags.restart {
        return Ok(plan);
    }
    let restart_options = flags.restart_args.options();
    let live_options = flags.restart_args.timeout.options();
    match live::schedule(&plan, sources, &restart_options, &live_options) {
        Ok(scheduled) => Ok(scheduled),
        // A copy has no health to observe, and its plan can still be read.
        Err(error) if error.kind() == ErrorKind::Refused && !flags.apply => Ok(plan),
        Err(error) => Err(error.into()),
    }
}

/// Under `--apply`, writes the plan. Under `--restart` too, returns the live check that follows the restarts.
fn carry_out(flags: &ChangeArgs, plan: &Plan, sources: &Sources) -> CommandResult<Option<Report>> {
    if !flags.apply {
        return Ok(None);
    }
    let live_options = flags.restart_args.timeout.options();
    if flags.restart {
        let restart_options = flags.restart_args.options();
        let check = live::apply_and_restart(plan, sources, &restart_options, &live_options)?;
        return Ok(Some(check));
    }
    live::confirm(plan, sources, &live_options)?;
    plan.apply(sources)?;
    Ok(None)
}

fn write_exports(plan: &Plan, folder: &Path) -> CommandResult<()> {
    for export in plan.exports() {
        let name = format!("{}.json", export.node().replace('/', "-"));
        file::write_private(&folder.join(name), export.expose_json())?;
    }
    Ok(())
}

fn write_requests(plan: &Plan, folder: &Path) -> CommandResult<()> {
    for request in plan.requests() {
        fs::create_dir_all(folder).with_path(folder)?;
        file::write(&folder.join(&request.file_name), request.pem.as_bytes())?;
    }
    Ok(())
}

/// Whether something is left for the user to do.
fn leaves_work(plan: &Plan, flags: &ChangeArgs, check: Option<&Report>) -> bool {
    let is_unapplied = !plan.is_empty() && !flags.apply;
    let is_unrepaired = matches!(plan.operation(), Operation::Repair | Operation::Readdress)
        && !plan.remaining().is_empty();
    let fails_live = check.is_some_and(|report| report.count_findings(Severity::Error) > 0);
    is_unapplied
        || is_unrepaired
        || fails_live
        || unstable::is_unadmitted(plan)
        || !plan.requests().is_empty()
        || !plan.refused().is_empty()
}
