//! What `check` and `audit` share: their flags, and what they do with a report.

use std::path::PathBuf;

use pki_core::{
    CheckOptions, Ignore, ListedCertificate, Report, Severity, Snapshot, Sources, Time,
};

use crate::exit::{CommandResult, Exit};
use crate::flags::{FixCommands, SourceArgs};
use crate::output::page::Verbosity;
use crate::output::{self, dot, html, json, junit, markdown, prometheus, sarif};

#[derive(clap::Args)]
pub struct ReportArgs {
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    /// Write the report to this file, atomically
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Judge dates as of this day or instant (UTC)
    #[arg(long, value_name = "DATE")]
    at: Option<Time>,
    /// The mildest finding that gives exit code 1
    #[arg(long, value_name = "SEVERITY", value_enum, default_value = "error")]
    fail_on: FailOn,
    /// Leave matching findings out
    #[arg(long, value_name = "RULE[:NODE[:PATH]]")]
    ignore: Vec<Ignore>,
    /// Show every finding in full, and every connection or credential
    #[arg(short, long)]
    verbose: bool,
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

impl ReportArgs {
    pub fn options(&self, source: &SourceArgs) -> CommandResult<CheckOptions> {
        let config = source.config.read()?;
        let mut options = CheckOptions::at(self.at.unwrap_or_else(Time::now));
        options.trust_clock = self.at.is_some();
        options.ignore = [&self.ignore[..], &config.ignore].concat();
        options.policy = config.policy;
        Ok(options)
    }

    /// Points the report's fixes at the sources that it was made from, and concludes.
    pub fn conclude_for_sources(
        &self,
        mut report: Report,
        snapshot: &Snapshot,
        source: &SourceArgs,
        opened: Sources,
    ) -> CommandResult {
        let commands = FixCommands::new(source, &opened);
        for finding in &mut report.findings {
            commands.complete(finding);
        }
        // Closes the ssh connections, which the output may outlast in a pager.
        drop(opened);
        self.conclude(&report, Some(snapshot), &commands.repair())
    }

    /// Prints or writes the report. `repair` is the command that repairs its sources.
    pub fn conclude(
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
