//! `kubepki explain`: goes from a log to the cause of its failure.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use pki_core::{Explainer, Time};

use crate::exit::{CommandError, CommandResult, Exit};
use crate::flags::{ConfigArgs, FixCommands, OutputFormat, RemoteArgs, SourceArgs};
use crate::{input, output};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  journalctl -u etcd | kubepki explain\n  kubepki explain ansible.log --cluster ./nodes"
)]
pub struct ExplainArgs {
    /// Logs, best those of both ends; - is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    /// Join the log with this cluster's files, to name the file at fault
    #[arg(long, value_name = "SOURCE")]
    cluster: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: OutputFormat,
    #[command(flatten)]
    remote: RemoteArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

impl ExplainArgs {
    pub fn run(self) -> CommandResult {
        if [&self.files, &self.cluster]
            .iter()
            .all(|paths| paths.iter().any(|path| input::is_stdin(path)))
        {
            return Err(CommandError::new(
                "standard input can hold the log or the objects, and not both",
            ));
        }
        let explainer = read_logs(&self.files)?;
        let source = SourceArgs {
            sources: self.cluster,
            remote: self.remote,
            config: self.config,
            ..SourceArgs::default()
        };
        let sources = source.open()?;
        let commands = FixCommands::new(&source, &sources);
        let mut explanation = if source.is_empty() {
            explainer.explain()
        } else {
            explainer.explain_with(&sources.read()?, Time::now())?
        };
        for finding in explanation
            .causes
            .iter_mut()
            .flat_map(|cause| &mut cause.finding)
        {
            commands.complete(finding);
        }
        output::print(&match self.format {
            OutputFormat::Text => {
                let repair = commands.repair();
                output::explanation::render(&explanation, &repair, self.files.len())
            }
            OutputFormat::Json => output::json::render(&explanation),
        })?;
        Ok(Exit::findings_if(!explanation.causes.is_empty()))
    }
}

/// A log that cannot be read is only a warning, as long as another can.
fn read_logs(files: &[PathBuf]) -> CommandResult<Explainer> {
    let mut explainer = Explainer::new();
    let mut errors = Vec::new();
    for path in files {
        if let Err(CommandError(message)) = read_log(&mut explainer, path) {
            errors.push(message);
        }
    }
    if errors.len() == files.len() {
        return Err(CommandError(errors.join("; ")));
    }
    for message in errors {
        output::note(&format!("warning: {message}"));
    }
    Ok(explainer)
}

fn read_log(explainer: &mut Explainer, path: &Path) -> CommandResult<()> {
    let name = if input::is_stdin(path) {
        if std::io::stdin().is_terminal() {
            output::note("paste the log, then press Ctrl-D");
        }
        "standard input".into()
    } else {
        path.display().to_string()
    };
    Ok(explainer.read(&name, input::open(path)?)?)
}
