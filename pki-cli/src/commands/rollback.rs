use crate::change::ChangeArgs;
use crate::failure::Outcome;
use crate::sources::SourceArgs;

/// Undo the last change, byte for byte
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki rollback ./nodes --apply")]
pub struct Args {
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl Args {
    pub fn run(self) -> Outcome {
        self.change.run(&self.source, |sources| Ok(pki_core::plan_rollback(sources)?))
    }
}
