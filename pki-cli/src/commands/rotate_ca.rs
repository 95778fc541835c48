//! `kubepki rotate-ca`: replaces the CAs of a running cluster.

use std::path::{Path, PathBuf};

use pki_core::live::{self, RotateOptions, RotationStep};
use pki_core::{PrivateKey, Realm};

use crate::exit::{CommandError, CommandResult, Exit, WithPath};
use crate::flags::{CaName, OutputFormat, RestartArgs, SourceArgs};
use crate::input;
use crate::output::{self, rotation};

/// What `--with` calls each CA's files.
const CA_FILE_STEMS: [(Realm, &str); 3] = [
    (Realm::Etcd, "etcd"),
    (Realm::Kubernetes, "kubernetes"),
    (Realm::FrontProxy, "front-proxy"),
];

/// Replace the CAs of a running cluster, without downtime
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubepki rotate-ca -i hosts.yaml\n  kubepki rotate-ca -i hosts.yaml --ca etcd --apply"
)]
pub struct RotateCaArgs {
    /// Only this CA [default: all]
    #[arg(long, value_name = "NAME", value_enum, value_delimiter = ',')]
    ca: Vec<CaName>,
    /// Take the new CAs from DIR: etcd.crt, kubernetes.crt or front-proxy.crt, each with its .key
    #[arg(long, value_name = "DIR")]
    with: Option<PathBuf>,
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
        if let Some(folder) = &self.with {
            add_successors(&mut options, folder)?;
        }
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

fn add_successors(options: &mut RotateOptions, folder: &Path) -> CommandResult<()> {
    let mut found_any = false;
    for (realm, stem) in CA_FILE_STEMS {
        let cert_file = folder.join(format!("{stem}.crt"));
        let key_file = folder.join(format!("{stem}.key"));
        if !cert_file.exists() {
            continue;
        }
        let certificate = input::read_chain(&cert_file)?.remove(0);
        let key = PrivateKey::from_pem(&input::read(&key_file)?).with_path(&key_file)?;
        options.add_successor(realm, certificate, key);
        found_any = true;
    }
    if !found_any {
        return Err(CommandError::at(
            folder,
            "holds none of etcd.crt, kubernetes.crt and front-proxy.crt",
        ));
    }
    Ok(())
}
