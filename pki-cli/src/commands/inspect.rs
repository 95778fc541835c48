use std::path::PathBuf;

use pki_core::{Inspected, Time};
use serde::Serialize;

use crate::failure::{About, Failure, Outcome, Status};
use crate::input::read_input;
use crate::output::page::{BOLD, Page};
use crate::output::{self, Format};

/// Show what a certificate, bundle, key, request, revocation list or kubeconfig holds
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubepki inspect /etc/kubernetes/admin.conf\n  kubectl get secret tls -o jsonpath='{.data.tls\\.crt}' | kubepki inspect"
)]
pub struct Args {
    /// PEM, DER, base64 or a kubeconfig; - is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Inspection {
    files: Vec<InspectedFile>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct InspectedFile {
    path: String,
    items: Vec<Inspected>,
}

impl Args {
    pub fn run(self) -> Outcome {
        let (mut files, mut status) = (Vec::new(), Status::Clean);
        for path in &self.files {
            match read_input(path).and_then(|bytes| pki_core::inspect(&bytes).about(path)) {
                Ok(items) => files.push(InspectedFile { path: path.display().to_string(), items }),
                Err(Failure(message)) => {
                    output::note(&format!("error: {message}"));
                    status = Status::CannotJudge;
                }
            }
        }
        output::print(&if self.format == Format::Json { output::json(&Inspection { files }) } else { render(&files) })?;
        Ok(status)
    }
}

fn render(files: &[InspectedFile]) -> String {
    let mut page = Page::default();
    for (file, item) in files.iter().flat_map(|file| file.items.iter().map(move |item| (file, item))) {
        page.gap();
        let entry = item.entry.as_ref().map(|entry| format!(" ({entry})")).unwrap_or_default();
        page.line(BOLD, &item.kind.to_string(), &format!(" in {}{entry}", file.path), 2);
        item.facts.iter().for_each(|fact| page.fact(&fact.label, &fact.value));
        item.certificate.iter().for_each(|cert| page.fact("expires", &output::relative(cert.not_after, Time::now())));
        item.problem.iter().for_each(|problem| page.fact("refused", problem));
    }
    page.0
}
