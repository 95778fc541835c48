//! `kubepki renew`: issues the certificates in use again.

use std::path::PathBuf;

use pki_core::live::{self, RenewalOutcome, UnattendedRenewal};
use pki_core::{RenewOptions, Role, Time, unstable};

use crate::exit::{CommandError, CommandResult, Exit};
use crate::flags::{ChangeArgs, OutputFormat, SigningArgs, SourceArgs};
use crate::{change, output};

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
    /// The new lifetime [default: the policy's; or the old one, and a year at least]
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
    #[command(flatten)]
    signing: SigningArgs,
    /// As a timer does: only what is due, one node at a time, with restarts, and only on a healthy cluster
    #[arg(long, conflicts_with_all = ["export", "add_san", "remove_san", "signed", "role"])]
    unattended: bool,
    /// Write the result of --unattended --apply to this file, for node_exporter
    #[arg(long, value_name = "FILE", requires_all = ["unattended", "apply"])]
    metrics: Option<PathBuf>,
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl RenewArgs {
    pub fn run(self) -> CommandResult {
        if self.unattended && self.change.apply {
            return self.run_unattended();
        }
        let mut options = self.options()?;
        if self.unattended {
            options = unstable::unattended(options);
        }
        change::run(&self.change, &self.source, |sources| {
            Ok(pki_core::renew(&sources.read()?, &options)?)
        })
    }

    fn options(&self) -> CommandResult<RenewOptions> {
        let mut options = RenewOptions::at(Time::now());
        options.nodes = self.node.clone();
        options.roles = self.role.clone();
        options.within_days = self.within;
        options.days = self.days;
        options.new_keys = self.new_keys;
        options.add_names = self.add_san.clone();
        options.remove_names = self.remove_san.clone();
        options.trust_clock = self.signing.trust_clock;
        options.policy = self.source.config.read()?.policy;
        options.signed = self.signing.signed_chains()?;
        Ok(options)
    }

    /// Every way in which it can end reaches the metrics.
    fn run_unattended(&self) -> CommandResult {
        let renewal = self.renew_unattended();
        if let Some(file) = &self.metrics {
            let outcome = renewal.as_ref().ok().map(|renewal| renewal.outcome);
            let metrics = output::renewal::metrics(outcome, Time::now());
            if let Err(CommandError(message)) = output::file::write(file, metrics.as_bytes()) {
                output::note(&format!(
                    "warning: the result was not recorded, so make that folder or change --metrics: {message}"
                ));
            }
        }
        let renewal = renewal?;
        output::print(&match self.change.format {
            OutputFormat::Text => output::renewal::render(&renewal),
            OutputFormat::Json => output::json::render(&renewal),
        })?;
        Ok(Exit::findings_if(
            renewal.outcome == RenewalOutcome::Skipped,
        ))
    }

    fn renew_unattended(&self) -> CommandResult<UnattendedRenewal> {
        let flags = &self.change.restart_args;
        let (restart, live_options) = (flags.options(), flags.timeout.options());
        Ok(live::renew_unattended(
            &self.source.open()?,
            &self.options()?,
            &restart,
            &live_options,
        )?)
    }
}
