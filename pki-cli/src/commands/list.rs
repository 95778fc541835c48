use pki_core::{ListedCertificate, Time};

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

impl Args {
    pub fn run(self) -> Outcome {
        let listing = pki_core::list(&self.source.read()?)?;
        output::print(&match self.format {
            Format::Text => render(&listing.certificates, self.at.unwrap_or_else(Time::now)),
            Format::Json => output::json(&listing),
        })?;
        if listing.complete {
            return Ok(Status::Clean);
        }
        output::note("error: some nodes or files could not be read, and are not listed; `kubepki check` names them");
        Ok(Status::CannotJudge)
    }
}

fn render(certificates: &[ListedCertificate], now: Time) -> String {
    let mut page = Page::default();
    let row = |listed: &ListedCertificate| {
        let cert = &listed.certificate;
        let style = if cert.not_after < now {
            BAD
        } else if cert.not_after < now.plus_days(30) {
            DOUBT
        } else {
            PLAIN
        };
        let issuer = cert.issuer_parts.get("CN").and_then(|names| names.last()).unwrap_or(&cert.issuer);
        let issuer =
            if issuer.chars().count() > 16 { issuer.chars().take(15).chain(['…']).collect() } else { issuer.clone() };
        let mark = if cert.not_after < now { "EXPIRED " } else { "" };
        let role =
            if listed.in_chain { "chain".into() } else { listed.roles.first().map_or("-".into(), ToString::to_string) };
        (style, vec![role, format!("{mark}{}", output::relative(cert.not_after, now)), issuer, listed.path.clone()])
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
