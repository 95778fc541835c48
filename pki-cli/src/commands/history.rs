//! `kubepki history`: lists the changes in the nodes' journals.

use pki_core::HistoryEntry;
use serde::Serialize;

use crate::exit::{CommandResult, Exit};
use crate::flags::{OutputFormat, SourceArgs};
use crate::output;
use crate::output::page::{BAD, DIM, PLAIN, Page, TableRow};
use crate::output::words::{count, first_of};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki history -i hosts.yaml")]
pub struct HistoryArgs {
    #[arg(long, value_enum, default_value_t)]
    format: OutputFormat,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct History {
    changes: Vec<HistoryEntry>,
}

impl HistoryArgs {
    pub fn run(self) -> CommandResult {
        let changes = pki_core::history(&self.source.open()?)?;
        output::print(&match self.format {
            OutputFormat::Text => render(&changes),
            OutputFormat::Json => output::json::render(&History { changes }),
        })?;
        Ok(Exit::Clean)
    }
}

fn render(changes: &[HistoryEntry]) -> String {
    let mut page = Page::default();
    if changes.is_empty() {
        page.paragraph("kubepki has changed nothing here.");
    }
    let rows: Vec<TableRow> = changes.iter().map(row).collect();
    page.table(&rows);
    page.into_text()
}

fn row(change: &HistoryEntry) -> TableRow {
    let (style, state) = if change.interrupted {
        (BAD, "interrupted")
    } else if change.undone {
        (DIM, "undone")
    } else {
        (PLAIN, "done")
    };
    let files = count(change.files.values().map(Vec::len).sum(), "file");
    let nodes = first_of(change.files.keys(), 5);
    let cells = vec![
        change.time.to_string(),
        change.title.clone(),
        state.into(),
        format!("{files} on {nodes}"),
    ];
    TableRow { style, cells }
}
