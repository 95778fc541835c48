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
        pki_core::collect(&snapshot, &mut bundle)?;
        output::write_file(&self.output, &bundle)?;
        let nodes = output::count(snapshot.node_names().count(), "node");
        output::note(&format!(
            "wrote {} with {nodes}; it holds names and addresses, and no key, token or password",
            self.output.display()
        ));
        let complete = pki_core::check(&snapshot, &pki_core::CheckOptions::at(pki_core::Time::now()))?.complete;
        if !complete {
            output::note("error: some nodes or files could not be read; the bundle records which");
        }
        Ok(if complete { Status::Clean } else { Status::CannotJudge })
    }
}
