//! `kubepki repair`: plans the remedies of the findings.

use pki_core::{Realm, RepairOptions, Time};

use crate::change;
use crate::exit::CommandResult;
use crate::flags::{CaName, ChangeArgs, SigningArgs, SourceArgs};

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
    #[command(flatten)]
    signing: SigningArgs,
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl RepairArgs {
    pub fn run(self) -> CommandResult {
        let mut options = RepairOptions::at(Time::now());
        options.trust = self.trust;
        options.trust_clock = self.signing.trust_clock;
        options.policy = self.source.config.read()?.policy;
        options.new_cas = self.new_ca.into_iter().map(Realm::from).collect();
        options.signed = self.signing.signed_chains()?;
        change::run(&self.change, &self.source, |sources| {
            Ok(pki_core::repair(&sources.read()?, &options)?)
        })
    }
}
