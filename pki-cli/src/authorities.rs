//! The folder through which CAs come from elsewhere: requests and keys go into it, and certificates come back.

use std::path::{Path, PathBuf};

use pki_core::{AuthorityRequest, KeyAlgorithm, PrivateKey, Realm, SuppliedAuthority};
use serde::Serialize;

use crate::exit::{CommandError, CommandResult, Exit, WithPath};
use crate::flags::OutputFormat;
use crate::output::page::Page;
use crate::{input, output};

/// What each CA's files are called.
const STEMS: [(Realm, &str); 3] = [
    (Realm::Etcd, "etcd"),
    (Realm::Kubernetes, "kubernetes"),
    (Realm::FrontProxy, "front-proxy"),
];

#[derive(clap::Args)]
#[command(next_help_heading = "Under another CA")]
pub struct AuthorityArgs {
    /// Only write a key and a request for each intermediate CA to DIR
    #[arg(long, value_name = "DIR", conflicts_with = "with")]
    pub request_cas: Option<PathBuf>,
    /// Take the new CAs from DIR: etcd.crt, kubernetes.crt or front-proxy.crt, each with its chain and its .key
    #[arg(long, value_name = "DIR")]
    pub with: Option<PathBuf>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct WrittenRequests {
    requests: Vec<String>,
    applied: bool,
}

impl AuthorityArgs {
    pub fn supplied(&self) -> CommandResult<Vec<SuppliedAuthority>> {
        let Some(folder) = &self.with else {
            return Ok(Vec::new());
        };
        let mut supplied = Vec::new();
        for (realm, stem) in STEMS {
            let [cert_file, key_file, request] =
                ["crt", "key", "csr"].map(|end| folder.join(format!("{stem}.{end}")));
            if cert_file.exists() {
                let key = PrivateKey::from_pem(&input::read(&key_file)?).with_path(&key_file)?;
                supplied.push(SuppliedAuthority::new(
                    realm,
                    input::read_chain(&cert_file)?,
                    key,
                ));
            } else if request.exists() {
                // Otherwise that CA would silently be a root of its own.
                return Err(CommandError::at(
                    &request,
                    format!("has no answer yet; save that beside it as {stem}.crt"),
                ));
            }
        }
        if supplied.is_empty() {
            return Err(CommandError::at(
                folder,
                "holds none of etcd.crt, kubernetes.crt and front-proxy.crt",
            ));
        }
        Ok(supplied)
    }
}

pub struct Requests<'a> {
    pub folder: &'a Path,
    pub realms: Vec<Realm>,
    pub algorithm: KeyAlgorithm,
}

impl Requests<'_> {
    /// Writes them if `apply` is set, and says what follows. The work is never done yet, so it exits with 1.
    pub fn conclude(&self, apply: bool, format: OutputFormat) -> CommandResult {
        let mut requests = Vec::new();
        for (realm, stem) in STEMS
            .into_iter()
            .filter(|(realm, _)| self.realms.contains(realm))
        {
            let file = self.folder.join(format!("{stem}.csr"));
            if apply {
                let request = AuthorityRequest::new(realm, self.algorithm)?;
                output::file::write_private(
                    &file.with_extension("key"),
                    request.key.expose_pem().as_bytes(),
                )?;
                output::file::write(&file, request.pem.as_bytes())?;
            }
            requests.push(file.display().to_string());
        }
        output::print(&match format {
            OutputFormat::Text => self.render(&requests, apply),
            OutputFormat::Json => output::json::render(&WrittenRequests {
                requests,
                applied: apply,
            }),
        })?;
        Ok(Exit::Findings)
    }

    fn render(&self, requests: &[String], applied: bool) -> String {
        let mut page = Page::default();
        let requests = requests.join(", ");
        if applied {
            page.paragraph(&format!(
                "Wrote {requests}, each with its key. Keep the keys to yourself."
            ));
            page.paragraph(&format!(
                "Have each request signed as a CA. Save the answer beside it as a .crt file, with the CAs above it, and \
                 repeat this command with --with {} in place of --request-cas.",
                self.folder.display()
            ));
        } else {
            page.paragraph(&format!(
                "This would write {requests}, each with its key. Add --apply to carry it out."
            ));
        }
        page.into_text()
    }
}
