use pki_core::Verdict;
use pki_core::live::Probe;

use crate::failure::{Outcome, Status};
use crate::live::{AccessArgs, TimeoutArgs};
use crate::output::page::{BAD, BOLD, DOUBT, GOOD, Page};
use crate::output::{self, Format, explanation};

/// Connect to an etcd, API server or kubelet, and say at which step it fails and why
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubepki probe https://10.0.0.11:2379 --cacert ca.pem --cert admin.pem --key admin-key.pem\n  kubepki probe --kubeconfig /etc/kubernetes/admin.conf"
)]
pub struct Args {
    /// A URL, or a host and port
    #[arg(value_name = "ENDPOINT", value_delimiter = ',')]
    named: Vec<String>,
    /// How often to connect to what may be a balancer
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u8).range(1..=100))]
    connections: u8,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    timeout: TimeoutArgs,
    #[command(flatten)]
    access: AccessArgs,
}

impl Args {
    pub fn run(self) -> Outcome {
        let (endpoints, mut options) = (self.access.endpoints(&self.named), self.timeout.options());
        options.connections = self.connections.into();
        let probe = pki_core::live::probe(
            &endpoints.iter().map(String::as_str).collect::<Vec<_>>(),
            &self.access.access(),
            &options,
        )?;
        output::print(&if self.format == Format::Json { output::json(&probe) } else { render(&probe) })?;
        Ok(Status::findings_if(probe.verdict == Verdict::Fails))
    }
}

fn render(probe: &Probe) -> String {
    let mut page = Page::default();
    for attempt in &probe.attempts {
        let total: usize = probe
            .attempts
            .iter()
            .filter(|other| other.endpoint == attempt.endpoint)
            .map(|other| other.connections)
            .sum();
        let share = if total > attempt.connections {
            format!(", {} of {total} connections", attempt.connections)
        } else {
            String::new()
        };
        let style = match attempt.verdict {
            Verdict::Ok => GOOD,
            Verdict::Unknown => DOUBT,
            Verdict::Fails => BAD,
        };
        page.gap();
        page.line(style, &attempt.verdict.to_string(), &format!(": {}{share}", attempt.endpoint), 2);
        for step in &attempt.steps {
            let (style, mark) = if step.passed { (BOLD, "ok") } else { (BAD, "FAILED") };
            page.line(style, &format!("  {mark:7}{:19}", step.name), &step.text, 28);
        }
        if !attempt.causes.is_empty() {
            page.gap();
            let shown = if attempt.decided { 1 } else { attempt.causes.len() };
            explanation::list_causes(&mut page, &attempt.causes.iter().take(shown).collect::<Vec<_>>(), "");
        }
    }
    page.0
}
