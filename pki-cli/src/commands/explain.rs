use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use pki_core::{Explainer, Time};

use crate::failure::{Failure, Outcome, Status};
use crate::input::open_input;
use crate::output::{self, Format};
use crate::sources::{RemoteArgs, SourceArgs};

/// Find the failure in a log, and say what caused it
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  journalctl -u etcd | kubepki explain\n  kubepki explain ansible.log --cluster ./nodes"
)]
pub struct Args {
    /// Logs, best those of both ends; - is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    /// Join the log with this cluster's files, to name the file at fault
    #[arg(long, value_name = "SOURCE")]
    cluster: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    remote: RemoteArgs,
}

impl Args {
    pub fn run(self) -> Outcome {
        let (mut explainer, mut unread) = (Explainer::new(), Vec::new());
        for path in &self.files {
            let is_input = path == Path::new("-");
            if is_input && std::io::stdin().is_terminal() {
                output::note("paste the log, then press Ctrl-D");
            }
            let name = if is_input { "standard input".into() } else { path.display().to_string() };
            unread
                .extend(open_input(path).and_then(|log| Ok(explainer.read(&name, log)?)).err().map(|Failure(why)| why));
        }
        if unread.len() == self.files.len() {
            return Err(Failure(unread.join("; ")));
        }
        unread.iter().for_each(|why| output::note(&format!("warning: {why}")));
        let source = SourceArgs { sources: self.cluster, remote: self.remote, ..SourceArgs::default() };
        let explanation = if source.is_empty() {
            explainer.explain()
        } else {
            explainer.explain_with(&source.read()?, Time::now())?
        };
        output::print(&match self.format {
            Format::Text => output::explanation::render(&explanation, &source.command("repair"), self.files.len() > 1),
            Format::Json => output::json(&explanation),
        })?;
        Ok(Status::findings_if(!explanation.causes.is_empty()))
    }
}
