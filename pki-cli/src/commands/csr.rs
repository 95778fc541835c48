use std::path::PathBuf;

use pki_core::{Audit, Severity};

use crate::failure::{About, Outcome, Status};
use crate::input::read_input;
use crate::live::{KubeconfigArgs, TimeoutArgs};
use crate::output::page::{BAD, GOOD, Page, style_of};
use crate::output::{self, Format, count};

/// Audit the kubelets' certificate requests; it approves nothing
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubepki csr --expect worker1,worker2\n  kubectl get csr,nodes -o json | kubepki csr -"
)]
pub struct Args {
    /// Saved output of `kubectl get csr,nodes -o json`; - is standard input [default: ask the API]
    #[arg(value_name = "FILE", conflicts_with = "file")]
    saved: Option<PathBuf>,
    /// The nodes that should join [default: those of the Node list]
    #[arg(long, value_name = "NODES", value_delimiter = ',')]
    expect: Vec<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
    #[command(flatten)]
    timeout: TimeoutArgs,
}

impl Args {
    pub fn run(self) -> Outcome {
        let expected: Vec<_> = self.expect.iter().map(String::as_str).collect();
        let audit = match &self.saved {
            Some(file) => pki_core::audit_requests(&read_input(file)?, &expected).about(file)?,
            None => pki_core::live::audit_requests(&self.kubeconfig.access(), &expected, &self.timeout.options())?,
        };
        output::print(&if self.format == Format::Json { output::json(&audit) } else { render(&audit) })?;
        Ok(Status::findings_if(audit.findings.iter().any(|finding| finding.severity == Severity::Error)))
    }
}

fn render(audit: &Audit) -> String {
    let mut page = Page::default();
    for alike in audit.findings.chunk_by(|a, b| (a.rule, &a.detail, &a.evidence) == (b.rule, &b.detail, &b.evidence)) {
        let first = &alike[0];
        page.line(
            style_of(first.severity),
            &format!("{}[{}]", first.severity, first.rule),
            &format!(": {}", first.message),
            2,
        );
        first.evidence.iter().for_each(|fact| page.fact(&fact.label, &fact.value));
        if alike.len() > 1 {
            page.fact("likewise", &output::first_of(alike[1..].iter().map(|finding| &finding.node), 8));
        }
        page.fact("fix", &first.fix);
        page.gap();
    }
    audit.approve.iter().for_each(|command| page.command("safe", command));
    page.gap();
    let totals =
        format!("{} by kubelets, {}.", count(audit.requests.len(), "request"), count(audit.findings.len(), "finding"));
    page.line(if audit.findings.is_empty() { GOOD } else { BAD }, &totals, "", 0);
    page.0
}
