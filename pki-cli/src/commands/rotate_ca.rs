//! `kubepki rotate-ca`: replaces the CAs of a running cluster.

use pki_core::live::{self, RotateOptions, RotationStep};
use pki_core::{KeyAlgorithm, Realm, unstable};

use crate::authorities::{AuthorityArgs, Requests};
use crate::exit::{CommandResult, Exit};
use crate::flags::{CaName, OutputFormat, RestartArgs, SourceArgs};
use crate::output::{self, rotation};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubepki rotate-ca -i hosts.yaml\n  kubepki rotate-ca -i hosts.yaml --apply --restart-workloads"
)]
pub struct RotateCaArgs {
    /// Only this CA [default: all]
    #[arg(long, value_name = "NAME", value_enum, value_delimiter = ',')]
    ca: Vec<CaName>,
    /// Also replace the pods that would lose the API server, within their disruption budgets
    #[arg(long)]
    restart_workloads: bool,
    /// Pause after this step; running the command again resumes
    #[arg(long, value_name = "STEP", value_enum)]
    until: Option<StepName>,
    /// Replace the service-account key too
    #[arg(long)]
    service_account: bool,
    /// Replace the service-account key and all keys under these CAs, and take identities from roles
    #[arg(long)]
    compromised: bool,
    /// Go on although a node was not given, the API cannot be read, or something still needs the old CA or token key
    #[arg(long)]
    force: bool,
    /// Carry it out, restarts included; without this, nothing is changed
    #[arg(long)]
    apply: bool,
    #[arg(long, value_enum, default_value_t)]
    format: OutputFormat,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    restart: RestartArgs,
    #[command(flatten)]
    authorities: AuthorityArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum StepName {
    TrustBoth,
    Reissue,
    DropOld,
}

impl From<StepName> for RotationStep {
    fn from(name: StepName) -> RotationStep {
        match name {
            StepName::TrustBoth => RotationStep::TrustBoth,
            StepName::Reissue => RotationStep::Reissue,
            StepName::DropOld => RotationStep::DropOld,
        }
    }
}

impl RotateCaArgs {
    pub fn run(self) -> CommandResult {
        let options = self.options()?;
        let sources = self.source.open()?;
        if let Some(folder) = &self.authorities.request_cas {
            let snapshot = sources.read()?;
            // No one should sign for a rotation that cannot begin.
            live::plan_rotation(&snapshot, &options)?;
            let in_use = unstable::realms_in_use(&snapshot).into_iter();
            let requests = Requests {
                folder,
                realms: in_use
                    .filter(|realm| options.realms.contains(realm))
                    .collect(),
                algorithm: KeyAlgorithm::default(),
            };
            return requests.conclude(self.apply, self.format);
        }
        let report = if self.apply {
            live::rotate(&sources, &options, &self.restart.timeout.options())?
        } else {
            live::plan_rotation(&sources.read()?, &options)?
        };
        output::print(&match self.format {
            OutputFormat::Text if self.apply => rotation::render_applied(&report),
            OutputFormat::Text => rotation::render_planned(&report),
            OutputFormat::Json => output::json::render(&report),
        })?;
        let has_reached_pause = self.until.is_some() && report.steps.is_empty();
        let is_unapplied = !self.apply && !has_reached_pause;
        Ok(Exit::findings_if(report.is_stopped() || is_unapplied))
    }

    fn options(&self) -> CommandResult<RotateOptions> {
        let mut options = RotateOptions::default();
        for authority in self.authorities.supplied()? {
            options.supply(authority);
        }
        options.restart_workloads = self.restart_workloads;
        options.policy = self.source.config.read()?.policy;
        if !self.ca.is_empty() {
            options.realms = self.ca.iter().copied().map(Realm::from).collect();
        }
        options.until = self.until.map(RotationStep::from);
        options.service_account = self.service_account;
        options.compromised = self.compromised;
        options.force = self.force;
        options.restart = self.restart.options();
        Ok(options)
    }
}
