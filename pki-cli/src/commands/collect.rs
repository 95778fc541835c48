use std::path::PathBuf;

use crate::failure::{Outcome, Status};
use crate::output;
use crate::sources::SourceArgs;

/// Save what `check` needs, without any secret, to attach to a bug report
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki collect -i hosts.yaml -o bundle.tar.gz")]
pub struct Args {
    /// The bundle to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    source: SourceArgs,
}

impl Args {
    pub fn run(self) -> Outcome {
        let (snapshot, mut bundle) = (self.source.read()?, Vec::new());
        let complete = pki_core::collect(&snapshot, &mut bundle)?.complete;
        output::write_file(&self.output, &bundle)?;
        let nodes = output::count(snapshot.node_names().count(), "node");
        output::note(&format!(
            "wrote {} with {nodes}; it holds names, addresses, certificates and the settings that kubepki reads, and no private key",
            self.output.display()
        ));
        if !complete {
            output::note("error: some nodes or files could not be read; the bundle records which");
        }
        Ok(if complete { Status::Clean } else { Status::CannotJudge })
    }
}
