//! `kubepki collect`: writes a support bundle.

use std::path::PathBuf;

use pki_core::unstable::has_objects;

use crate::exit::{CommandResult, Exit};
use crate::flags::SourceArgs;
use crate::output;
use crate::output::words::count;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki collect -i hosts.yaml -o bundle.tar.gz")]
pub struct CollectArgs {
    /// The bundle to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    source: SourceArgs,
}

impl CollectArgs {
    pub fn run(self) -> CommandResult {
        let snapshot = self.source.open()?.read_for_audit()?;
        let mut bundle = Vec::new();
        let collected = pki_core::collect(&snapshot, &mut bundle)?;
        output::file::write(&self.output, &bundle)?;
        let nodes = count(snapshot.node_names().count(), "node");
        let content = match (snapshot.node_names().next(), has_objects(&snapshot)) {
            (_, false) => nodes,
            (None, true) => "the cluster's objects".into(),
            (Some(_), true) => format!("{nodes} and the cluster's objects"),
        };
        output::note(&format!(
            "wrote {} with {content}; it holds names, addresses, certificates and the settings that kubepki reads, and no private key",
            self.output.display()
        ));
        if !collected.complete {
            output::note("error: some nodes or files could not be read; the bundle records which");
            return Ok(Exit::CannotJudge);
        }
        Ok(Exit::Clean)
    }
}
