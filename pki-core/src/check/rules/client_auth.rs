//! A client that sends no certificate, and a server that asks for none.

use std::sync::Arc;

use strum::IntoStaticStr;

use super::definition::RuleDefinition;
use crate::check::context::{CheckContext, NodeContext};
use crate::check::diagnostic::Diagnostic;
use crate::check::judge::{Judge, LinkFault};
use crate::check::rejected::BAD_CERTIFICATE;
use crate::cluster::{ClientAuth, ClusterLink, Server, TlsTerminator};

const NOT_PROVIDED: &str = "tls: client didn't provide a certificate";

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum NoClientCert {
    NotSet,
    BalancerEndsTls,
}

impl RuleDefinition for NoClientCert {
    const ID: &str = "no-client-cert";
    const MEANING: &str =
        "The server demands a certificate, and the client is set up to send none.";
    const LOGS: &str = "server: tls: client didn't provide a certificate\nclient: remote error: tls: bad certificate, or certificate required";
    const FIX: &str = "Name a certificate and key in the client's configuration. If a balancer ends TLS, make it pass TCP through.";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum NoClientAuth {
    NoCa,
    PlainHttp,
}

impl RuleDefinition for NoClientAuth {
    const ID: &str = "no-client-auth";
    const MEANING: &str = "A listener that the network can reach authenticates nobody.";
    const LOGS: &str = "nothing";
    const FIX: &str =
        "Serve https, and set a trusted CA file with client certificate authentication.";

    fn check_node(node: &NodeContext) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        for member in &node.machine.etcd {
            found.extend(open_listener(&member.clients));
            found.extend(open_listener(&member.peers));
        }
        if let Some(kubelet) = &node.machine.kubelet {
            found.extend(open_listener(&kubelet.server));
        }
        found
    }
}

fn open_listener(server: &Server) -> Option<Diagnostic> {
    if server.program.is_assumed {
        return None;
    }
    let url = server
        .exposed_listeners()
        .find(|url| !url.tls || server.client_auth == ClientAuth::Never)?;
    let code = if url.tls {
        NoClientAuth::NoCa
    } else {
        NoClientAuth::PlainHttp
    };
    let message = format!(
        "{} lets anyone in on port {}",
        server.program.name, url.port
    );
    let diagnostic = Diagnostic::at_setting(code, server.node, &server.listen_origin, message);
    Some(diagnostic.fact("listener", url.to_string()).warning())
}

/// The server asks for a certificate, and the client presents none.
pub(in crate::check) fn check_without_certificate(judge: &mut Judge, server: &Arc<Server>) {
    let client = &judge.link.client;
    // It has one that it cannot load, which has failed the link already.
    if client.credential.is_some() {
        return;
    }
    if !client.has_token {
        judge.fail(NoCertificate(server.clone()));
    } else if client.kubeconfig.is_some() {
        judge.lacks("whether the API server accepts its token");
    }
}

#[derive(Debug)]
struct NoCertificate(Arc<Server>);

impl LinkFault for NoCertificate {
    fn diagnose(&self, _: &CheckContext, link: &ClusterLink) -> Vec<Diagnostic> {
        let NoCertificate(server) = self;
        let client = &link.client;
        let message = format!(
            "{} has no client certificate, and {} demands one",
            client.name(),
            server.program.name
        );
        let diagnostic =
            Diagnostic::at_setting(NoClientCert::NotSet, client.node, &client.origin, message);
        vec![match server.client_auth {
            ClientAuth::Handshake if server.program.go().since(21) => diagnostic
                .client_logs("remote error: tls: certificate required")
                .server_logs(NOT_PROVIDED),
            ClientAuth::Handshake => diagnostic
                .client_logs(BAD_CERTIFICATE)
                .server_logs(NOT_PROVIDED),
            _ => diagnostic.client_logs("Unauthorized, or forbidden for system:anonymous"),
        }]
    }
}

/// The client's certificate gets no further than a balancer.
#[derive(Debug)]
pub(in crate::check) struct Decrypted(pub TlsTerminator);

impl LinkFault for Decrypted {
    fn diagnose(&self, _: &CheckContext, _: &ClusterLink) -> Vec<Diagnostic> {
        let Decrypted(balancer) = self;
        let message = "the balancer ends TLS, so client certificates never reach the API servers";
        let diagnostic = Diagnostic::at_setting(
            NoClientCert::BalancerEndsTls,
            balancer.node,
            &balancer.origin,
            message,
        )
        .client_logs("forbidden for system:anonymous")
        .with_fix("make this listener pass TCP through");
        vec![diagnostic]
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::*;

    #[test]
    fn a_client_without_a_certificate_is_mended_in_its_own_settings() {
        let mut cluster = kubeadm(1);
        replace(
            &mut cluster,
            "cp1",
            API_MANIFEST,
            "--etcd-certfile",
            "--other-flag",
        );
        assert_eq!(
            findings(&cluster),
            [format!(
                "error[no-client-cert] not-set at cp1:{API_MANIFEST}"
            )]
        );
    }
}
