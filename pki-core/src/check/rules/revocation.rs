//! Certificates on etcd's revocation list.

use std::sync::Arc;

use strum::IntoStaticStr;

use super::definition::RuleDefinition;
use super::problems;
use crate::check::context::CheckContext;
use crate::check::diagnostic::Diagnostic;
use crate::check::judge::{Judge, LinkFault};
use crate::cluster::{ClusterLink, Credential, FileUse, Server};
use crate::text::hex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Revoked {
    Serial,
}

impl RuleDefinition for Revoked {
    const ID: &str = "revoked";
    const MEANING: &str = "etcd's revocation list holds the certificate's serial number.";
    const LOGS: &str =
        "etcd: transport: certificate serial … revoked\nclient: EOF, or connection reset by peer";
    const FIX: &str = "Find out why it was revoked. Then `kubepki renew --new-keys` for that node, or correct the list.";
}

pub(in crate::check) fn check(judge: &mut Judge, credential: &Arc<Credential>, server: &Server) {
    if let Some(file) = &server.crl
        && problems::loads(judge, file)
        && let Some(list) = file.crl()
        && credential
            .cert
            .material
            .certificates()
            .any(|cert| list.lists(cert))
    {
        judge.fail(OnRevocationList {
            credential: credential.clone(),
            list: file.clone(),
        });
    }
}

#[derive(Debug)]
struct OnRevocationList {
    credential: Arc<Credential>,
    list: Arc<FileUse>,
}

impl LinkFault for OnRevocationList {
    fn diagnose(&self, context: &CheckContext, link: &ClusterLink) -> Vec<Diagnostic> {
        let serial = self
            .credential
            .leaf()
            .map(|leaf| hex(leaf.serial(), ""))
            .unwrap_or_default();
        let message = format!("{} presents a revoked certificate", link.client.name());
        let diagnostic = Diagnostic::at(Revoked::Serial, &self.credential.cert, message)
            .with_fix("find out why it was revoked, and correct the list if that was a mistake")
            .with_command("otherwise give that node a new key with `kubepki renew --new-keys`")
            .fact("serial", &serial)
            .fact("listed in", context.cluster.locate(&self.list.location))
            .client_logs("EOF")
            .server_logs(format!("transport: certificate serial {serial} revoked"));
        vec![diagnostic]
    }

    fn suspects(&self, _: &ClusterLink) -> Vec<&Arc<FileUse>> {
        vec![&self.credential.cert]
    }
}
