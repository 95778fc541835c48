//! `kubepki sign`: answers certificate requests where the CA's key is.

use std::path::{Path, PathBuf};

use pki_core::{CertificateInfo, Time};

use crate::exit::{CommandError, CommandResult, Exit, WithPath};
use crate::flags::SourceArgs;
use crate::output::page::{BOLD, GOOD, Page};
use crate::output::words::count;
use crate::{input, output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki sign kubepki-requests --apply")]
pub struct SignArgs {
    /// The folder of .csr files; each answer is written beside its request
    #[arg(value_name = "DIR")]
    requests: PathBuf,
    /// The lifetime of each certificate [default: the policy's, or 365]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=36_500))]
    days: Option<u32>,
    /// Write the certificates; without this, only show what they would grant
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    source: SourceArgs,
}

impl SignArgs {
    pub fn run(self) -> CommandResult {
        let requests = input::files_in(&self.requests, &["csr"])?;
        if requests.is_empty() {
            return Err(CommandError::at(&self.requests, "holds no .csr file"));
        }
        let policy = self.source.config.read()?.policy;
        let days = self.days.or(policy.leaf_days).unwrap_or(365);
        let snapshot = self.source.read()?;
        // Nothing is written until every request has been signed.
        let mut answers = Vec::new();
        for request in &requests {
            let pem = input::read(request)?;
            let signed =
                pki_core::sign_request(&snapshot, &pem, Time::now(), days).with_path(request)?;
            answers.push((request.with_extension("crt"), signed));
        }

        let mut page = Page::default();
        for (file, signed) in &answers {
            write_certificate(&mut page, file, &signed.description);
            if self.apply {
                output::file::write(file, signed.pem.as_bytes())?;
            }
        }
        if self.apply {
            page.line(
                GOOD,
                &format!("Signed {}.", count(requests.len(), "request")),
                " Take the folder back, and repeat the repair or renewal with --signed.",
                0,
            );
        } else {
            page.paragraph(
                "Only the requests vouch for these identities. If each is one that you expect, add --apply.",
            );
        }
        output::print(&page.into_text())?;
        Ok(Exit::findings_if(!self.apply))
    }
}

fn write_certificate(page: &mut Page, file: &Path, cert: &CertificateInfo) {
    page.line(BOLD, "", &file.display().to_string(), 2);
    let facts = [
        ("subject", cert.subject.clone()),
        ("names", cert.names.join(", ")),
        ("usages", cert.usages.join(", ")),
        ("issuer", cert.issuer.clone()),
    ];
    for (label, value) in facts {
        if !value.is_empty() {
            page.fact(label, &value);
        }
    }
    page.gap();
}
