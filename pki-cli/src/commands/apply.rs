use std::path::PathBuf;

use pki_core::Plan;

use crate::change::ChangeArgs;
use crate::failure::{About, Outcome};
use crate::input::read_input;
use crate::sources::SourceArgs;

/// Carry out, on a node, the changes that --export wrote for it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki apply cp2.json --apply --restart")]
pub struct Args {
    /// This node's file from the export
    #[arg(value_name = "FILE")]
    file: PathBuf,
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl Args {
    pub fn run(self) -> Outcome {
        let export = read_input(&self.file)?;
        self.change.run(&self.source, |sources| Plan::import(&export, sources).about(&self.file))
    }
}
