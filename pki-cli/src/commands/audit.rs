//! `kubepki audit`: says who can get in, and what is exposed.

use crate::exit::CommandResult;
use crate::flags::SourceArgs;
use crate::reporting::ReportArgs;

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
        let report = pki_core::audit(&snapshot, &options)?;
        self.report
            .conclude_for_sources(report, &snapshot, &self.source, sources)
    }
}
