//! `kubepki readdress`: follows a node to its new address.

use std::net::IpAddr;

use pki_core::{ReaddressOptions, Time};

use crate::change;
use crate::exit::CommandResult;
use crate::flags::{ChangeArgs, SigningArgs, SourceArgs};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kubepki readdress -i hosts.yaml --from 10.0.0.13 --to 10.0.0.33 --apply --restart"
)]
pub struct ReaddressArgs {
    /// The address that the node had
    #[arg(long, value_name = "IP")]
    from: IpAddr,
    /// The address that it has now
    #[arg(long, value_name = "IP")]
    to: IpAddr,
    #[command(flatten)]
    signing: SigningArgs,
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl ReaddressArgs {
    pub fn run(self) -> CommandResult {
        let mut options = ReaddressOptions::at(Time::now());
        options.trust_clock = self.signing.trust_clock;
        options.policy = self.source.config.read()?.policy;
        options.signed = self.signing.signed_chains()?;
        change::run(&self.change, &self.source, |sources| {
            Ok(pki_core::readdress(
                &sources.read()?,
                self.from,
                self.to,
                &options,
            )?)
        })
    }
}
