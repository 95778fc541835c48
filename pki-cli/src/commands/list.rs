//! `kubepki list`: a table of each node's certificates.

use pki_core::{CertificateInfo, ListedCertificate, Time};

use crate::exit::{CommandResult, Exit};
use crate::flags::{OutputFormat, SourceArgs};
use crate::output;
use crate::output::page::{BAD, BOLD, DIM, DOUBT, PLAIN, Page, TableRow};
use crate::output::words::relative;

const ISSUER_WIDTH: usize = 16;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki list ssh://root@cp1")]
pub struct ListArgs {
    #[arg(long, value_enum, default_value_t)]
    format: OutputFormat,
    /// Count the time left from this day or instant (UTC)
    #[arg(long, value_name = "DATE")]
    at: Option<Time>,
    #[command(flatten)]
    source: SourceArgs,
}

impl ListArgs {
    pub fn run(self) -> CommandResult {
        let listing = pki_core::list(&self.source.read()?)?;
        output::print(&match self.format {
            OutputFormat::Text => render(&listing.certificates, self.at.unwrap_or_else(Time::now)),
            OutputFormat::Json => output::json::render(&listing),
        })?;
        if !listing.complete {
            output::note(
                "error: some nodes or files could not be read, and are not listed; `kubepki check` names them",
            );
            return Ok(Exit::CannotJudge);
        }
        Ok(Exit::Clean)
    }
}

fn render(certificates: &[ListedCertificate], now: Time) -> String {
    let mut page = Page::default();
    for of_node in certificates.chunk_by(|a, b| a.node == b.node) {
        let (unused, used): (Vec<_>, Vec<_>) =
            of_node.iter().partition(|listed| listed.roles.is_empty());
        write_table(&mut page, "", &used, now);
        let remark = if of_node[0].object.is_some() {
            ", with no client that kubepki knows"
        } else {
            ", not in use"
        };
        write_table(&mut page, remark, &unused, now);
    }
    page.into_text()
}

/// `remark` follows the node's name in the heading.
fn write_table(page: &mut Page, remark: &str, certificates: &[&ListedCertificate], now: Time) {
    let Some(first) = certificates.first() else {
        return;
    };
    page.gap();
    page.line(BOLD, &first.node, remark, 0);
    let place = if first.object.is_some() {
        "OBJECT"
    } else {
        "FILE"
    };
    let mut rows = vec![TableRow {
        style: DIM,
        cells: ["ROLE", "EXPIRES", "ISSUER", place]
            .map(String::from)
            .into(),
    }];
    rows.extend(certificates.iter().map(|listed| row(listed, now)));
    page.table(&rows);
}

fn row(listed: &ListedCertificate, now: Time) -> TableRow {
    let cert = &listed.certificate;
    let time_left = relative(cert.not_after, now);
    let (style, expires) = if cert.not_after < now {
        (BAD, format!("EXPIRED {time_left}"))
    } else if cert.not_after < now.plus_days(30) {
        (DOUBT, time_left)
    } else {
        (PLAIN, time_left)
    };
    let role = match listed.roles.first() {
        _ if listed.in_chain => "chain".into(),
        Some(role) => role.to_string(),
        None => "-".into(),
    };
    let place = listed
        .object
        .as_ref()
        .map_or(listed.path.clone(), ToString::to_string);
    let cells = vec![role, expires, short_issuer(cert), place];
    TableRow { style, cells }
}

/// The issuer's common name if it has one, cut to fit its column.
fn short_issuer(cert: &CertificateInfo) -> String {
    let common_name = cert.issuer_parts.get("CN").and_then(|names| names.last());
    let name = common_name.unwrap_or(&cert.issuer);
    if name.chars().count() <= ISSUER_WIDTH {
        return name.clone();
    }
    let start: String = name.chars().take(ISSUER_WIDTH - 1).collect();
    start + "…"
}
