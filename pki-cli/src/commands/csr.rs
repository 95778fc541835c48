//! `kubepki csr`: audits the kubelets' certificate requests.

use std::path::PathBuf;

use pki_core::{Audit, Finding, Severity, live};

use crate::exit::{CommandResult, Exit, WithPath};
use crate::flags::{KubeconfigArgs, OutputFormat, TimeoutArgs, as_strs};
use crate::output::page::{BAD, GOOD, Page};
use crate::output::words::{count, first_of};
use crate::{input, output};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubepki csr --expect worker1,worker2\n  kubectl get csr,nodes -o json | kubepki csr -"
)]
pub struct CsrArgs {
    /// Saved output of `kubectl get csr,nodes -o json`; - is standard input [default: ask the API]
    #[arg(value_name = "FILE", conflicts_with = "file")]
    saved: Option<PathBuf>,
    /// The nodes that should join [default: those of the Node list]
    #[arg(long, value_name = "NODES", value_delimiter = ',')]
    expect: Vec<String>,
    #[arg(long, value_enum, default_value_t)]
    format: OutputFormat,
    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
    #[command(flatten)]
    timeout: TimeoutArgs,
}

impl CsrArgs {
    pub fn run(self) -> CommandResult {
        let expected = as_strs(&self.expect);
        let audit = match &self.saved {
            Some(file) => {
                pki_core::audit_requests(&input::read(file)?, &expected).with_path(file)?
            }
            None => {
                let access = self.kubeconfig.access();
                live::audit_requests(&access, &expected, &self.timeout.options())?
            }
        };
        output::print(&match self.format {
            OutputFormat::Text => render(&audit),
            OutputFormat::Json => output::json::render(&audit),
        })?;
        let has_errors = audit
            .findings
            .iter()
            .any(|finding| finding.severity == Severity::Error);
        Ok(Exit::findings_if(has_errors))
    }
}

fn render(audit: &Audit) -> String {
    let mut page = Page::default();
    for alike in audit.findings.chunk_by(are_alike) {
        let first = &alike[0];
        page.finding_headline(first);
        page.evidence(&first.evidence);
        if alike.len() > 1 {
            let other_nodes = alike[1..].iter().map(|finding| &finding.node);
            page.fact("likewise", &first_of(other_nodes, 8));
        }
        page.fact("fix", &first.fix);
        page.gap();
    }
    if let Some(command) = &audit.approve {
        page.command("safe", command);
    }
    page.gap();
    let totals = format!(
        "{} by kubelets, {}.",
        count(audit.requests.len(), "request"),
        count(audit.findings.len(), "finding")
    );
    let style = if audit.findings.is_empty() { GOOD } else { BAD };
    page.heading(style, &totals);
    page.into_text()
}

fn are_alike(a: &Finding, b: &Finding) -> bool {
    a.rule == b.rule && a.detail == b.detail && a.evidence == b.evidence
}
