//! `kubepki rollback`: undoes the last change.

use pki_core::unstable;

use crate::change;
use crate::exit::CommandResult;
use crate::flags::{ChangeArgs, SourceArgs};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki rollback ./nodes --apply")]
pub struct RollbackArgs {
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl RollbackArgs {
    pub fn run(self) -> CommandResult {
        let flags = &self.change;
        flags.validate()?;
        let sources = self.source.open()?;
        // Recovery may undo an interrupted change by itself, and the change before that must then stay.
        let mut interrupted = None;
        if flags.apply {
            interrupted = unstable::interrupted_change(&sources, flags.restart)?;
        }
        change::recover(flags, &sources)?;
        let plan = unstable::plan_rollback_of(&sources, interrupted.as_deref())?;
        change::conclude(flags, plan, &sources, &self.source.command("rollback"))
    }
}
