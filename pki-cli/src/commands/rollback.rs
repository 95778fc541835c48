//! `kubepki rollback`: undoes the last change.

use crate::change;
use crate::exit::CommandResult;
use crate::flags::{ChangeArgs, SourceArgs};

/// Undo the last change, byte for byte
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
        change::run(&self.change, &self.source, |sources| {
            Ok(pki_core::plan_rollback(sources)?)
        })
    }
}
