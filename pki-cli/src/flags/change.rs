//! The flags of every command that makes a plan.

use std::path::PathBuf;

use super::restart::RestartArgs;
use super::values::OutputFormat;
use crate::exit::{CommandError, CommandResult};

#[derive(clap::Args)]
pub struct ChangeArgs {
    /// Carry the plan out; without this, nothing is changed
    #[arg(long)]
    pub apply: bool,
    /// Write each node's changes to DIR, for `kubepki apply` on that node
    #[arg(long, value_name = "DIR", conflicts_with = "apply")]
    pub export: Option<PathBuf>,
    /// Where to write certificate requests, if no node holds a CA's key
    #[arg(long, value_name = "DIR", default_value = "kubepki-requests")]
    pub requests: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    pub format: OutputFormat,
    /// Order the restarts by the running cluster's health; with --apply, carry them out and check the result
    #[arg(long)]
    pub restart: bool,
    #[command(flatten)]
    pub restart_args: RestartArgs,
}

impl ChangeArgs {
    /// clap's `requires` cannot say this: `rotate-ca` takes the same two flags, and has no `--restart`.
    pub fn validate(&self) -> CommandResult<()> {
        if self.restart_args.is_set() && !self.restart {
            return Err(CommandError::new(
                "--restart-command and --wait go with --restart",
            ));
        }
        Ok(())
    }
}
