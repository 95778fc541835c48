use std::path::{Path, PathBuf};

use pki_core::{CheckOptions, Ignore, Report, Severity, Snapshot, Time, live};

use crate::failure::{About, Failure, Outcome, Status};
use crate::input::read_input;
use crate::live::{AccessArgs, TimeoutArgs};
use crate::output;
use crate::sources::SourceArgs;

/// Judge every TLS connection of a cluster, and name the files at fault
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kubepki check ./nodes\n  kubepki check -i hosts.yaml --become --at 2027-03-01")]
pub struct Args {
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    /// Write the report to this file, atomically
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A TOML file with `ignore = ["RULE:NODE:PATH", …]` [default: /etc/kubepki.toml, if it exists]
    #[arg(long, value_name = "FILE", env = "KUBEPKI_CONFIG")]
    config: Option<PathBuf>,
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

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum ReportFormat {
    #[default]
    Text,
    Json,
    Html,
    Markdown,
    Dot,
    Prometheus,
    Sarif,
    Junit,
}

impl Args {
    fn judge(&self, options: &CheckOptions) -> Outcome<(Report, Option<Snapshot>)> {
        if !self.access.endpoints.is_empty() || self.access.kubeconfig.file.is_some() {
            if !self.live || !self.source.is_empty() {
                return Err(Failure("--endpoints and --kubeconfig go with --live, and with no SOURCE; to check a kubeconfig as a file, name it as the SOURCE".into()));
            }
            let endpoints: Vec<_> = self.access.endpoints.iter().map(String::as_str).collect();
            return Ok((live::discover(&endpoints, &self.access.access(), options, &self.timeout.options())?, None));
        }
        if self.access.names_files() {
            return Err(Failure("--cacert, --cert and --key go with --live and --endpoints".into()));
        }
        let sources = self.source.open()?;
        let snapshot = sources.read()?;
        let report = if self.live {
            live::check(&sources, &snapshot, options, &self.timeout.options())?
        } else {
            pki_core::check(&snapshot, options)?
        };
        Ok((report, Some(snapshot)))
    }

    pub fn run(self) -> Outcome {
        let mut options = CheckOptions::at(self.at.unwrap_or_else(Time::now));
        (options.warn_days, options.ignore) = (self.warn_days, self.ignore.clone());
        options.trust_clock = self.at.is_some();
        options.ignore.extend(configured_ignores(self.config.as_deref())?);
        let (report, snapshot) = self.judge(&options)?;
        let least = if self.fail_on == "warning" { Severity::Warning } else { Severity::Error };
        let (repair, certificates) = (self.source.command("repair"), || {
            snapshot
                .as_ref()
                .map_or(Ok(Vec::new()), |snapshot| pki_core::list(snapshot).map(|listing| listing.certificates))
        });
        let text = match self.format {
            ReportFormat::Text => output::report::render(&report, &repair, self.verbose),
            ReportFormat::Json => output::json(&report),
            ReportFormat::Html => output::html::render(&report, &certificates()?, &repair),
            ReportFormat::Markdown => output::markdown::render(&report, &repair),
            ReportFormat::Dot => output::graph::dot(&report),
            ReportFormat::Prometheus => output::prometheus::render(&report, &certificates()?),
            ReportFormat::Sarif => output::sarif::render(&report),
            ReportFormat::Junit => output::junit::render(&report, least),
        };
        match &self.output {
            Some(file) => output::write_file(file, anstream::adapter::strip_str(&text).to_string().as_bytes())?,
            None => output::print(&text)?,
        }
        Ok(match report.findings.iter().any(|finding| finding.severity >= least) {
            false if !report.complete => Status::CannotJudge,
            found => Status::findings_if(found),
        })
    }
}

fn configured_ignores(file: Option<&Path>) -> Outcome<Vec<Ignore>> {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Config {
        #[serde(default)]
        ignore: Vec<String>,
    }
    let Some(file) = file.or(Some(Path::new("/etc/kubepki.toml")).filter(|default| default.exists())) else {
        return Ok(Vec::new());
    };
    let config: Config = toml::from_slice(&read_input(file)?).map_err(|why| why.message().to_string()).about(file)?;
    config.ignore.iter().map(|entry| entry.parse().about(file)).collect()
}
