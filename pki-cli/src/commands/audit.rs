//! `kubepki audit`: says who can get in, and what is exposed.

use crate::exit::CommandResult;
use crate::flags::{FixCommands, SourceArgs};
use crate::reporting::ReportArgs;

/// List who can get in, and find the keys and files that expose the cluster
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubepki audit ./nodes\n  kubepki audit -i hosts.yaml --become --format sarif"
)]
pub struct AuditArgs {
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl AuditArgs {
    pub fn run(self) -> CommandResult {
        let options = self.report.options(&self.source)?;
        let sources = self.source.open()?;
        let snapshot = sources.read_for_audit()?;
        let mut report = pki_core::audit(&snapshot, &options)?;
        let commands = FixCommands::new(&self.source, &sources);
        for finding in &mut report.findings {
            commands.complete(finding);
        }
        // Closes the ssh connections, which the output may outlast in a pager.
        drop(sources);
        self.report
            .conclude(&report, Some(&snapshot), &commands.repair())
    }
}
