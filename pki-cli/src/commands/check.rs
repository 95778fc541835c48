use pki_core::{CheckOptions, Ignore, Report, Severity, Time, live};

use crate::failure::{Failure, Outcome, Status};
use crate::live::{AccessArgs, TimeoutArgs};
use crate::output::{self, Format};
use crate::sources::SourceArgs;

/// Judge every TLS connection of a cluster, and name the files at fault
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kubepki check ./nodes\n  kubepki check -i hosts.yaml --become --at 2027-03-01")]
pub struct Args {
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Judge dates as of this day or instant (UTC)
    #[arg(long, value_name = "DATE")]
    at: Option<Time>,
    /// Warn of certificates that end within this many days
    #[arg(long, value_name = "DAYS", default_value_t = 30)]
    warn_days: u32,
    /// The mildest finding that gives exit code 1
    #[arg(long, value_name = "SEVERITY", default_value = "error", value_parser = ["error", "warning"])]
    fail_on: String,
    /// Leave matching findings out
    #[arg(long, value_name = "RULE[:NODE[:PATH]]")]
    ignore: Vec<Ignore>,
    /// Show every finding in full, and every connection
    #[arg(short, long)]
    verbose: bool,
    /// Also try each connection, and ask etcd for its members
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    timeout: TimeoutArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    access: AccessArgs,
}

impl Args {
    fn judge(&self, options: &CheckOptions) -> Outcome<Report> {
        if !self.access.endpoints.is_empty() || self.access.kubeconfig.file.is_some() {
            if !self.live || !self.source.is_empty() {
                return Err(Failure("--endpoints and --kubeconfig go with --live, and with no SOURCE; to check a kubeconfig as a file, name it as the SOURCE".into()));
            }
            let endpoints: Vec<_> = self.access.endpoints.iter().map(String::as_str).collect();
            return Ok(live::discover(&endpoints, &self.access.access(), options, &self.timeout.options())?);
        }
        let sources = self.source.open()?;
        let snapshot = sources.read()?;
        Ok(if self.live {
            live::check(&sources, &snapshot, options, &self.timeout.options())?
        } else {
            pki_core::check(&snapshot, options)?
        })
    }

    pub fn run(self) -> Outcome {
        let mut options = CheckOptions::at(self.at.unwrap_or_else(Time::now));
        (options.warn_days, options.ignore) = (self.warn_days, self.ignore.clone());
        let report = self.judge(&options)?;
        output::print(&match self.format {
            Format::Text => output::report::render(&report, &self.source.command("repair"), self.verbose),
            Format::Json => output::json(&report),
        })?;
        let least = if self.fail_on == "warning" { Severity::Warning } else { Severity::Error };
        Ok(match report.findings.iter().any(|finding| finding.severity >= least) {
            false if !report.complete => Status::CannotJudge,
            found => Status::findings_if(found),
        })
    }
}
