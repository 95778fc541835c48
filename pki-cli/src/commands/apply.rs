//! `kubepki apply`: carries out one node's part of an exported plan.

use std::path::PathBuf;

use pki_core::Plan;

use crate::exit::{CommandResult, WithPath};
use crate::flags::{ChangeArgs, SourceArgs};
use crate::{change, input};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki apply cp2.json --apply --restart")]
pub struct ApplyArgs {
    /// This node's file from the export
    #[arg(value_name = "FILE")]
    file: PathBuf,
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl ApplyArgs {
    pub fn run(self) -> CommandResult {
        let export = input::read(&self.file)?;
        change::run(&self.change, &self.source, |sources| {
            Plan::import(&export, sources).with_path(&self.file)
        })
    }
}
