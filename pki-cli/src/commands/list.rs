use pki_core::{Listed, Time};
use serde::Serialize;

use crate::failure::{Outcome, Status};
use crate::output::page::{BAD, BOLD, DIM, DOUBT, PLAIN, Page};
use crate::output::{self, Format};
use crate::sources::SourceArgs;

/// List every certificate, with its role, issuer and time left
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki list ssh://root@cp1")]
pub struct Args {
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Count the time left from this day or instant (UTC)
    #[arg(long, value_name = "DATE")]
    at: Option<Time>,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Listing {
    certificates: Vec<Listed>,
}

impl Args {
    pub fn run(self) -> Outcome {
        let snapshot = self.source.read()?;
        let (certificates, now) = (pki_core::list(&snapshot)?, self.at.unwrap_or_else(Time::now));
        output::print(&match self.format {
            Format::Text => render(&certificates, now),
            Format::Json => output::json(&Listing { certificates }),
        })?;
        let report = pki_core::check(&snapshot, &pki_core::CheckOptions::at(now))?;
        if report.complete {
            return Ok(Status::Clean);
        }
        output::note("error: some nodes or files could not be read, and are not listed; `kubepki check` names them");
        Ok(Status::CannotJudge)
    }
}

fn render(certificates: &[Listed], now: Time) -> String {
    let mut page = Page::default();
    let row = |listed: &Listed| {
        let cert = &listed.certificate;
        let style = if cert.not_after < now {
            BAD
        } else if cert.not_after < now.plus_days(30) {
            DOUBT
        } else {
            PLAIN
        };
        let issuer = cert.issuer_parts.get("CN").unwrap_or(&cert.issuer).chars().take(16).collect();
        let role = listed.roles.first().map_or("-", String::as_str);
        (style, vec![role.into(), cert.not_after.relative_to(now), issuer, listed.path.clone()])
    };
    for of_node in certificates.chunk_by(|a, b| a.node == b.node) {
        let (used, unused): (Vec<_>, Vec<_>) = of_node.iter().partition(|listed| !listed.roles.is_empty());
        for (title, group) in [("", used), (", not in use", unused)].into_iter().filter(|(_, group)| !group.is_empty())
        {
            page.gap();
            page.line(BOLD, &of_node[0].node, title, 0);
            let header = (DIM, ["ROLE", "EXPIRES", "ISSUER", "FILE"].map(String::from).into());
            page.table(&[header].into_iter().chain(group.into_iter().map(row)).collect::<Vec<_>>());
        }
    }
    page.0
}
