//! `kubepki repair`: plans the remedies of the findings.

use std::path::PathBuf;

use pki_core::{Realm, RepairOptions, Time};

use crate::exit::CommandResult;
use crate::flags::{CaName, ChangeArgs, SourceArgs};
use crate::{change, input};

/// Make the cluster's certificates consistent, with the smallest change
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubepki repair ./nodes\n  kubepki repair -i hosts.yaml --apply --restart\n  kubepki repair k8s:// --apply --restart"
)]
pub struct RepairArgs {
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

impl RepairArgs {
    pub fn run(self) -> CommandResult {
        let mut options = RepairOptions::at(Time::now());
        options.trust = self.trust;
        options.trust_clock = self.trust_clock;
        options.policy = self.source.config.read()?.policy;
        options.new_cas = self.new_ca.into_iter().map(Realm::from).collect();
        if let Some(folder) = &self.signed {
            options.signed = input::read_chains(folder)?;
        }
        change::run(&self.change, &self.source, |sources| {
            Ok(pki_core::repair(&sources.read()?, &options)?)
        })
    }
}
