use std::path::PathBuf;

use pki_core::{RepairOptions, Time};

use crate::change::{CaName, ChangeArgs, read_signed};
use crate::failure::Outcome;
use crate::sources::SourceArgs;

/// Make the cluster's certificates consistent, with the smallest change
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kubepki repair ./nodes\n  kubepki repair -i hosts.yaml --apply --restart")]
pub struct Args {
    /// In a tie, this node is right
    #[arg(long, value_name = "NODE")]
    trust: Option<String>,
    /// Build this CA anew; needs every node, and stops the cluster until all have restarted
    #[arg(long, value_name = "NAME", value_enum)]
    new_ca: Vec<CaName>,
    /// Take back the certificates that answer earlier requests
    #[arg(long, value_name = "DIR")]
    signed: Option<PathBuf>,
    /// Go on even if the files suggest that the clock is wrong
    #[arg(long)]
    trust_clock: bool,
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl Args {
    pub fn run(self) -> Outcome {
        let mut options = RepairOptions::at(Time::now());
        (options.trust, options.signed) = (self.trust, read_signed(self.signed.as_deref())?);
        options.trust_clock = self.trust_clock;
        options.new_cas = self.new_ca.into_iter().map(Into::into).collect();
        self.change.run(&self.source, |sources| Ok(pki_core::repair(&sources.read()?, &options)?))
    }
}
