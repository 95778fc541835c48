//! `kubepki renew`: issues the certificates in use again.

use std::path::PathBuf;

use pki_core::{RenewOptions, Role, Time};

use crate::exit::CommandResult;
use crate::flags::{ChangeArgs, SourceArgs};
use crate::{change, input};

/// Issue the certificates in use again, those of kubelets and kubeconfigs too
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubepki renew --within 30 --apply --restart\n  kubepki renew -i hosts.yaml --add-san api.example.com"
)]
pub struct RenewArgs {
    /// Only on this node
    #[arg(long, value_name = "NAME")]
    node: Vec<String>,
    /// Only this role, as `kubepki list` names it; `ca` extends the CAs with their keys
    #[arg(long, value_name = "ROLE")]
    role: Vec<Role>,
    /// Only what ends within this many days
    #[arg(long, value_name = "DAYS")]
    within: Option<u32>,
    /// The new lifetime [default: the old one, and a year at least]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=36_500))]
    days: Option<u32>,
    /// Make new keys too
    #[arg(long)]
    new_keys: bool,
    /// Add a name or address; to the API servers, unless --role says otherwise
    #[arg(long, value_name = "NAME")]
    add_san: Vec<String>,
    /// Take a name or address away
    #[arg(long, value_name = "NAME")]
    remove_san: Vec<String>,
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

impl RenewArgs {
    pub fn run(self) -> CommandResult {
        let mut options = RenewOptions::at(Time::now());
        options.nodes = self.node;
        options.roles = self.role;
        options.within_days = self.within;
        options.days = self.days;
        options.new_keys = self.new_keys;
        options.add_names = self.add_san;
        options.remove_names = self.remove_san;
        options.trust_clock = self.trust_clock;
        if let Some(folder) = &self.signed {
            options.signed = input::read_chains(folder)?;
        }
        change::run(&self.change, &self.source, |sources| {
            Ok(pki_core::renew(&sources.read()?, &options)?)
        })
    }
}
