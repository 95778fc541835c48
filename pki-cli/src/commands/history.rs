use pki_core::HistoryEntry;
use serde::Serialize;

use crate::failure::{Outcome, Status};
use crate::output::page::{BAD, DIM, PLAIN, Page};
use crate::output::{self, Format, count, first_of};
use crate::sources::SourceArgs;

/// List the changes that kubepki has made
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki history -i hosts.yaml")]
pub struct Args {
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct History {
    changes: Vec<HistoryEntry>,
}

impl Args {
    pub fn run(self) -> Outcome {
        let changes = pki_core::history(&self.source.open()?)?;
        let row = |record: &HistoryEntry| {
            let (style, state) = if record.interrupted {
                (BAD, "interrupted")
            } else if record.undone {
                (DIM, "undone")
            } else {
                (PLAIN, "done")
            };
            let files = count(record.files.values().map(Vec::len).sum(), "file");
            (
                style,
                vec![
                    record.time.to_string(),
                    record.title.clone(),
                    state.into(),
                    format!("{files} on {}", first_of(record.files.keys(), 5)),
                ],
            )
        };
        let mut page = Page::default();
        page.table(&changes.iter().map(row).collect::<Vec<_>>());
        if changes.is_empty() {
            page.paragraph("kubepki has changed nothing here.");
        }
        output::print(&if self.format == Format::Json { output::json(&History { changes }) } else { page.0 })?;
        Ok(Status::Clean)
    }
}
