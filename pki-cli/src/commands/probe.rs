//! `kubepki probe`: connects to a server, and shows each step.

use pki_core::Verdict;
use pki_core::live::{self, Attempt, Probe};

use crate::exit::{CommandResult, Exit};
use crate::flags::{AccessArgs, OutputFormat, TimeoutArgs, as_strs};
use crate::output;
use crate::output::explanation::write_causes;
use crate::output::page::{BAD, BOLD, Page, verdict_style};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubepki probe https://10.0.0.11:2379 --cacert ca.pem --cert admin.pem --key admin-key.pem\n  kubepki probe --kubeconfig /etc/kubernetes/admin.conf"
)]
pub struct ProbeArgs {
    /// A URL, or a host and port
    #[arg(value_name = "ENDPOINT", value_delimiter = ',')]
    named: Vec<String>,
    /// How often to connect to what may be a balancer
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u8).range(1..=100))]
    connections: u8,
    #[arg(long, value_enum, default_value_t)]
    format: OutputFormat,
    #[command(flatten)]
    timeout: TimeoutArgs,
    #[command(flatten)]
    access: AccessArgs,
}

impl ProbeArgs {
    pub fn run(self) -> CommandResult {
        let endpoints = self.access.all_endpoints(&self.named);
        let mut options = self.timeout.options();
        options.connections = self.connections.into();
        let probe = live::probe(&as_strs(&endpoints), &self.access.access(), &options)?;
        output::print(&match self.format {
            OutputFormat::Text => render(&probe),
            OutputFormat::Json => output::json::render(&probe),
        })?;
        Ok(Exit::findings_if(probe.verdict == Verdict::Fails))
    }
}

fn render(probe: &Probe) -> String {
    let mut page = Page::default();
    for attempt in &probe.attempts {
        page.gap();
        write_headline(&mut page, probe, attempt);
        write_steps(&mut page, attempt);
        let mut causes: Vec<_> = attempt.causes.iter().collect();
        if attempt.decided {
            causes.truncate(1);
        }
        if !causes.is_empty() {
            page.gap();
            write_causes(&mut page, &causes, "");
        }
    }
    page.into_text()
}

/// Behind a balancer, the connections to one endpoint may end in several ways. Each way is an attempt.
fn write_headline(page: &mut Page, probe: &Probe, attempt: &Attempt) {
    let total: usize = probe
        .attempts
        .iter()
        .filter(|other| other.endpoint == attempt.endpoint)
        .map(|other| other.connections)
        .sum();
    let mut text = format!(": {}", attempt.endpoint);
    if total > attempt.connections {
        text += &format!(", {} of {total} connections", attempt.connections);
    }
    let verdict = attempt.verdict;
    page.line(verdict_style(verdict), &verdict.to_string(), &text, 2);
}

fn write_steps(page: &mut Page, attempt: &Attempt) {
    for step in &attempt.steps {
        let (style, mark) = if step.passed {
            (BOLD, "ok")
        } else {
            (BAD, "FAILED")
        };
        page.line(
            style,
            &format!("  {mark:7}{:19}", step.name),
            &step.text,
            28,
        );
    }
}
