//! The flags of the commands that sign leaves again.

use std::path::PathBuf;

use pki_core::Certificate;

use crate::exit::CommandResult;
use crate::input;

#[derive(clap::Args)]
pub struct SigningArgs {
    /// Take back the certificates that answer earlier requests
    #[arg(long, value_name = "DIR")]
    signed: Option<PathBuf>,
    /// Go on even if the files suggest that the clock is wrong
    #[arg(long)]
    pub trust_clock: bool,
}

impl SigningArgs {
    pub fn signed_chains(&self) -> CommandResult<Vec<Vec<Certificate>>> {
        match &self.signed {
            Some(folder) => input::read_chains(folder),
            None => Ok(Vec::new()),
        }
    }
}
