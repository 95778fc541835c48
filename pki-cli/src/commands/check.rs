//! `kubepki check`: judges a cluster, and reports in one of many formats.

use std::path::{Path, PathBuf};

use pki_core::{CheckOptions, Ignore, ListedCertificate, Report, Severity, Snapshot, Time, live};

use crate::exit::{CommandError, CommandResult, Exit, WithPath};
use crate::flags::{AccessArgs, FixCommands, SourceArgs, TimeoutArgs, as_strs};
use crate::input;
use crate::output::report::Verbosity;
use crate::output::{self, dot, html, json, junit, markdown, prometheus, sarif};

const DEFAULT_CONFIG: &str = "/etc/kubepki.toml";

/// Judge every TLS connection of a cluster, and name the files at fault
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubepki check ./nodes\n  kubepki check -i hosts.yaml --become --at 2027-03-01\n  kubepki check k8s:// --live\n  helm template ./chart | kubepki check -\n  kubepki check ~/.kube/config\n  kubepki check --command 'etcd --cert-file a.crt --key-file a.key …'"
)]
pub struct CheckArgs {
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
    #[arg(long, value_name = "SEVERITY", value_enum, default_value = "error")]
    fail_on: FailOn,
    /// Leave matching findings out
    #[arg(long, value_name = "RULE[:NODE[:PATH]]")]
    ignore: Vec<Ignore>,
    /// Show every finding in full, and every connection
    #[arg(short, long)]
    verbose: bool,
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

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Error,
    Warning,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    #[serde(default)]
    ignore: Vec<String>,
}

impl CheckArgs {
    pub fn run(self) -> CommandResult {
        let options = self.options()?;
        if self.access.names_servers() {
            let report = self.check_servers(&options)?;
            return self.conclude(&report, None, &self.source.command("repair"));
        }
        if self.access.names_files() {
            return Err(CommandError::new(
                "--cacert, --cert and --key go with --live and --endpoints",
            ));
        }
        let sources = self.source.open_with_commands(&self.command)?;
        let snapshot = sources.read()?;
        let mut report = if self.live {
            live::check(&sources, &snapshot, &options, &self.timeout.options())?
        } else {
            pki_core::check(&snapshot, &options)?
        };
        let commands = FixCommands::new(&self.source, &sources);
        for finding in &mut report.findings {
            commands.complete(finding);
        }
        // Closes the ssh connections, which the output may outlast in a pager.
        drop(sources);
        self.conclude(&report, Some(&snapshot), &commands.repair())
    }

    fn options(&self) -> CommandResult<CheckOptions> {
        let mut options = CheckOptions::at(self.at.unwrap_or_else(Time::now));
        options.warn_days = self.warn_days;
        options.trust_clock = self.at.is_some();
        options.ignore = self.ignore.clone();
        if let Some(file) = self.config_file() {
            options.ignore.extend(configured_ignores(file)?);
        }
        Ok(options)
    }

    fn config_file(&self) -> Option<&Path> {
        let default = Path::new(DEFAULT_CONFIG);
        match &self.config {
            Some(file) => Some(file),
            None if default.exists() => Some(default),
            None => None,
        }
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

    fn conclude(
        &self,
        report: &Report,
        snapshot: Option<&Snapshot>,
        repair: &str,
    ) -> CommandResult {
        let text = self.render(report, snapshot, repair)?;
        match &self.output {
            Some(file) => {
                let without_colour = anstream::adapter::strip_str(&text).to_string();
                output::file::write(file, without_colour.as_bytes())?;
            }
            None => output::print(&text)?,
        }
        let failing = self.failing_severity();
        if report
            .findings
            .iter()
            .any(|finding| finding.severity >= failing)
        {
            Ok(Exit::Findings)
        } else if report.complete {
            Ok(Exit::Clean)
        } else {
            Ok(Exit::CannotJudge)
        }
    }

    fn render(
        &self,
        report: &Report,
        snapshot: Option<&Snapshot>,
        repair: &str,
    ) -> CommandResult<String> {
        let verbosity = if self.verbose {
            Verbosity::Full
        } else {
            Verbosity::Folded
        };
        Ok(match self.format {
            ReportFormat::Text => output::report::render(report, repair, verbosity),
            ReportFormat::Json => json::render(report),
            ReportFormat::Html => html::render(report, &certificates(snapshot)?, repair),
            ReportFormat::Markdown => markdown::render(report, repair),
            ReportFormat::Dot => dot::render(report),
            ReportFormat::Prometheus => prometheus::render(report, &certificates(snapshot)?),
            ReportFormat::Sarif => sarif::render(report),
            ReportFormat::Junit => junit::render(report, self.failing_severity()),
        })
    }

    /// The mildest that fails the check.
    fn failing_severity(&self) -> Severity {
        match self.fail_on {
            FailOn::Error => Severity::Error,
            FailOn::Warning => Severity::Warning,
        }
    }
}

fn certificates(snapshot: Option<&Snapshot>) -> CommandResult<Vec<ListedCertificate>> {
    match snapshot {
        Some(snapshot) => Ok(pki_core::list(snapshot)?.certificates),
        None => Ok(Vec::new()),
    }
}

fn configured_ignores(file: &Path) -> CommandResult<Vec<Ignore>> {
    let config: Config = toml::from_slice(&input::read(file)?)
        .map_err(|why| CommandError::at(file, why.message()))?;
    config
        .ignore
        .iter()
        .map(|entry| entry.parse().with_path(file))
        .collect()
}
