//! `kubepki inspect`: shows what single files hold.

use std::path::{Path, PathBuf};

use pki_core::{Inspected, Time};
use serde::Serialize;

use crate::exit::{CommandError, CommandResult, Exit, WithPath};
use crate::flags::OutputFormat;
use crate::output::page::{BOLD, Page};
use crate::output::words::relative;
use crate::{input, output};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubepki inspect /etc/kubernetes/admin.conf\n  kubectl get secret tls -o jsonpath='{.data.tls\\.crt}' | kubepki inspect"
)]
pub struct InspectArgs {
    /// PEM, DER, base64 or a kubeconfig; - is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: OutputFormat,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Inspection {
    files: Vec<InspectedFile>,
}

#[derive(Serialize, schemars::JsonSchema)]
struct InspectedFile {
    path: String,
    items: Vec<Inspected>,
}

impl InspectArgs {
    pub fn run(self) -> CommandResult {
        let mut files = Vec::new();
        let mut exit = Exit::Clean;
        for path in &self.files {
            match inspect(path) {
                Ok(file) => files.push(file),
                Err(CommandError(message)) => {
                    output::note(&format!("error: {message}"));
                    exit = Exit::CannotJudge;
                }
            }
        }
        output::print(&match self.format {
            OutputFormat::Text => render(&files),
            OutputFormat::Json => output::json::render(&Inspection { files }),
        })?;
        Ok(exit)
    }
}

fn inspect(path: &Path) -> CommandResult<InspectedFile> {
    Ok(InspectedFile {
        path: path.display().to_string(),
        items: pki_core::inspect(&input::read(path)?).with_path(path)?,
    })
}

fn render(files: &[InspectedFile]) -> String {
    let mut page = Page::default();
    for file in files {
        for item in &file.items {
            page.gap();
            write_item(&mut page, &file.path, item);
        }
    }
    page.into_text()
}

fn write_item(page: &mut Page, path: &str, item: &Inspected) {
    let place = match &item.entry {
        Some(entry) => format!(" in {path} ({entry})"),
        None => format!(" in {path}"),
    };
    page.line(BOLD, &item.kind.to_string(), &place, 2);
    page.evidence(&item.facts);
    if let Some(cert) = &item.certificate {
        page.fact("expires", &relative(cert.not_after, Time::now()));
    }
    if let Some(problem) = &item.problem {
        page.fact("refused", problem);
    }
}
