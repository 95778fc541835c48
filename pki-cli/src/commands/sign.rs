use std::fs;
use std::path::PathBuf;

use pki_core::Time;

use crate::failure::{About, Outcome, Status};
use crate::input::read_input;
use crate::output::page::{BOLD, GOOD, Page};
use crate::output::{self, count};
use crate::sources::SourceArgs;

/// Answer the certificate requests of a repair or renewal, on a node that holds the CA's key
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki sign kubepki-requests --apply")]
pub struct Args {
    /// The folder of .csr files; each answer is written beside its request
    #[arg(value_name = "DIR")]
    requests: PathBuf,
    /// The lifetime of each certificate
    #[arg(long, default_value_t = 365, value_parser = clap::value_parser!(u32).range(1..=36_500))]
    days: u32,
    /// Write the certificates; without this, only show what they would grant
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    source: SourceArgs,
}

impl Args {
    pub fn run(self) -> Outcome {
        let mut files: Vec<_> =
            fs::read_dir(&self.requests).about(&self.requests)?.flatten().map(|entry| entry.path()).collect();
        files.retain(|file| file.extension().is_some_and(|end| end == "csr"));
        files.sort();
        if files.is_empty() {
            return Err("holds no .csr file").about(&self.requests);
        }
        let (snapshot, mut page) = (self.source.read()?, Page::default());
        let sign =
            |file: &PathBuf| pki_core::sign_request(&snapshot, &read_input(file)?, Time::now(), self.days).about(file);
        for (file, signed) in files.iter().zip(files.iter().map(sign).collect::<Outcome<Vec<_>>>()?) {
            let (answer, cert) = (file.with_extension("crt"), &signed.description);
            page.line(BOLD, "", &answer.display().to_string(), 2);
            let facts = [
                ("subject", cert.subject.clone()),
                ("names", cert.names.join(", ")),
                ("usages", cert.usages.join(", ")),
                ("issuer", cert.issuer.clone()),
            ];
            facts.iter().filter(|(_, value)| !value.is_empty()).for_each(|(label, value)| page.fact(label, value));
            page.gap();
            if self.apply {
                output::write_file(&answer, signed.pem.as_bytes())?;
            }
        }
        match self.apply {
            true => page.line(
                GOOD,
                &format!("Signed {}.", count(files.len(), "request")),
                " Take the folder back, and repeat the repair or renewal with --signed.",
                0,
            ),
            false => page.paragraph(
                "Only the requests vouch for these identities. If each is one that you expect, add --apply.",
            ),
        }
        output::print(&page.0)?;
        Ok(Status::findings_if(!self.apply))
    }
}
