//! `kubepki issue --client`: the files of a client of etcd.

use std::path::Path;

use pki_core::{ClientProtocol, IssueOptions};
use serde::Serialize;

use super::IssueArgs;
use crate::exit::{CommandError, CommandResult, Exit};
use crate::flags::OutputFormat;
use crate::output::{self, page::Page};

/// These talk to etcd's gateway.
const HTTP_CLIENTS: [&str; 2] = ["patroni", "apisix"];

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProtocolName {
    Grpc,
    Http,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct IssuedClient {
    name: String,
    protocol: ProtocolName,
    cacert: String,
    cert: String,
    key: String,
    endpoints: Vec<String>,
    days: u32,
    applied: bool,
}

impl IssueArgs {
    pub(super) fn issue_client(
        &self,
        name: &str,
        folder: &Path,
        options: &IssueOptions,
    ) -> CommandResult {
        if name.contains('/') || name.starts_with('.') || name == "ca" {
            return Err(CommandError(format!(
                "{name:?} cannot name a client's files"
            )));
        }
        let is_http_client = HTTP_CLIENTS
            .iter()
            .any(|known| name.to_lowercase().contains(known));
        let (protocol_name, protocol) = match self.protocol {
            Some(ProtocolName::Http) => (ProtocolName::Http, ClientProtocol::Http),
            None if is_http_client => (ProtocolName::Http, ClientProtocol::Http),
            _ => (ProtocolName::Grpc, ClientProtocol::Grpc),
        };
        let files = pki_core::issue_etcd_client(&self.source.read()?, name, protocol, options)?;
        let [cacert, cert, key] = ["ca.crt", &format!("{name}.crt"), &format!("{name}.key")]
            .map(|file| folder.join(file));
        if self.change.apply {
            output::file::write_private(&key, files.key.expose_pem().as_bytes())?;
            output::file::write(&cert, files.chain_pem.as_bytes())?;
            output::file::write(&cacert, files.cas_pem.as_bytes())?;
        }
        let issued = IssuedClient {
            name: name.into(),
            protocol: protocol_name,
            cacert: cacert.display().to_string(),
            cert: cert.display().to_string(),
            key: key.display().to_string(),
            endpoints: files.endpoints,
            days: options.policy.leaf_days.unwrap_or(options.days),
            applied: self.change.apply,
        };
        output::print(&match self.change.format {
            OutputFormat::Text => render(&issued),
            OutputFormat::Json => output::json::render(&issued),
        })?;
        Ok(Exit::findings_if(!issued.applied))
    }
}

fn render(issued: &IssuedClient) -> String {
    let mut page = Page::default();
    let grant = format!(
        "a client of etcd called {}, for {} days.",
        issued.name, issued.days
    );
    page.paragraph(&if issued.applied {
        format!("Wrote {grant}")
    } else {
        format!("This would write {grant} Add --apply to carry it out.")
    });
    page.fact("endpoints", &issued.endpoints.join(","));
    page.fact("CA", &issued.cacert);
    page.fact("certificate", &issued.cert);
    page.fact("key", &issued.key);
    page.paragraph(match issued.protocol {
        ProtocolName::Http => {
            "It has no common name, since etcd's HTTP gateway refuses one when authentication is on. The client then \
             signs in with a user and a password."
        }
        ProtocolName::Grpc => {
            "When authentication is on, etcd takes its common name for the user, and the HTTP gateway refuses it. For a \
             client of the gateway, add --protocol http."
        }
    });
    page.into_text()
}
