//! `kubepki check`: judges a cluster, and reports in one of many formats.

use pki_core::{CheckOptions, Report, live};

use crate::exit::{CommandError, CommandResult};
use crate::flags::{AccessArgs, SourceArgs, TimeoutArgs, as_strs};
use crate::reporting::ReportArgs;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubepki check ./nodes\n  kubepki check -i hosts.yaml --become --at 2027-03-01\n  kubepki check k8s:// --live\n  helm template ./chart | kubepki check -\n  kubepki check ~/.kube/config\n  kubepki check --command 'etcd --cert-file a.crt --key-file a.key …'"
)]
pub struct CheckArgs {
    #[command(flatten)]
    report: ReportArgs,
    /// Warn of certificates that end within this many days
    #[arg(long, value_name = "DAYS", default_value_t = 30)]
    warn_days: u32,
    /// Also try each connection, and ask etcd for its members
    #[arg(long)]
    live: bool,
    /// The command line of etcd, etcdctl or kube-apiserver, with paths on this machine; it is not run
    #[arg(
        long,
        value_name = "LINE",
        help_heading = "Sources",
        allow_hyphen_values = true,
        conflicts_with_all = ["endpoints", "file"]
    )]
    command: Vec<String>,
    #[command(flatten)]
    timeout: TimeoutArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    access: AccessArgs,
}

impl CheckArgs {
    pub fn run(self) -> CommandResult {
        let mut options = self.report.options(&self.source)?;
        options.warn_days = self.warn_days;
        if self.access.names_servers() {
            let report = self.check_servers(&options)?;
            return self
                .report
                .conclude(&report, None, &self.source.command("repair"));
        }
        if self.access.names_files() {
            return Err(CommandError::new(
                "--cacert, --cert and --key go with --live and --endpoints",
            ));
        }
        let sources = self.source.open_with_commands(&self.command)?;
        let snapshot = sources.read()?;
        let report = if self.live {
            live::check(&sources, &snapshot, &options, &self.timeout.options())?
        } else {
            pki_core::check(&snapshot, &options)?
        };
        self.report
            .conclude_for_sources(report, &snapshot, &self.source, sources)
    }

    /// Judges by what the servers say, without any node's files.
    fn check_servers(&self, options: &CheckOptions) -> CommandResult<Report> {
        if !self.live || !self.source.is_empty() {
            return Err(CommandError::new(
                "--endpoints and --kubeconfig go with --live, and with no SOURCE; to check a kubeconfig as a file, name it as the SOURCE",
            ));
        }
        let endpoints = as_strs(&self.access.endpoints);
        let access = self.access.access();
        Ok(live::discover(
            &endpoints,
            &access,
            options,
            &self.timeout.options(),
        )?)
    }
}
