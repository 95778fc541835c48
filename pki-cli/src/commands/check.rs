use pki_core::{CheckOptions, Ignore, Severity, Time};

use crate::failure::{Outcome, Status};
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
    #[command(flatten)]
    source: SourceArgs,
}

impl Args {
    pub fn run(self) -> Outcome {
        let mut options = CheckOptions::at(self.at.unwrap_or_else(Time::now));
        (options.warn_days, options.ignore) = (self.warn_days, self.ignore);
        let report = pki_core::check(&self.source.read()?, &options)?;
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
