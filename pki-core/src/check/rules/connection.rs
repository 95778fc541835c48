//! Connections that fail before any certificate is looked at.

use std::sync::Arc;

use strum::IntoStaticStr;

use super::definition::RuleDefinition;
use crate::check::context::{CheckContext, NodeContext};
use crate::check::diagnostic::Diagnostic;
use crate::check::judge::{Judge, LinkFault};
use crate::cluster::{Cluster, ClusterLink, Dial, Server};
use crate::config::url::Url;
use crate::model::{ClientKind, LinkKind, Location};
use crate::text::some_of;

const NOT_A_HANDSHAKE: &str = "tls: first record does not look like a TLS handshake";

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum SchemeMismatch {
    Client,
    Server,
}

impl RuleDefinition for SchemeMismatch {
    const ID: &str = "scheme-mismatch";
    const MEANING: &str = "One end speaks TLS and the other plain HTTP.";
    const LOGS: &str = "server: tls: first record does not look like a TLS handshake\nclient: http: server gave HTTP response to HTTPS client";
    const FIX: &str = "Correct the scheme in the URL.";
}

/// Only logs and live trials show it, so it has no details of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum TlsNegotiation {}

impl RuleDefinition for TlsNegotiation {
    const ID: &str = "tls-negotiation";
    const MEANING: &str =
        "The two ends have no TLS version, cipher suite or application protocol in common.";
    const LOGS: &str = "server: tls: no cipher suite supported by both client and server\nclient: remote error: tls: protocol version not supported";
    const FIX: &str = "Compare the cipher suites and minimum TLS versions of both ends.";
}

/// Only logs and live trials show it, so it has no details of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum ConnectionClosed {}

impl RuleDefinition for ConnectionClosed {
    const ID: &str = "connection-closed";
    const MEANING: &str = "The connection was cut with no certificate error: by a balancer with no backend, a restarting server, or a \
        health check that only opens a port.";
    const LOGS: &str = "either end: EOF, unexpected EOF, or connection reset by peer";
    const FIX: &str = "`kubepki probe` the balancer, then each server behind it.";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[cfg_attr(
    not(feature = "live"),
    allow(dead_code, reason = "a live check raises some")
)]
pub(crate) enum Unreachable {
    /// kubepki could not read the node.
    Node,
    NoListener,
    /// A client dials etcd's peer port.
    PeerPort,
    /// A balancer sends clients to a node without an API server.
    Backend,
    /// It answers none of its clients.
    Down,
    /// It answers some of its clients.
    Blocked,
    MemberNotGiven,
    /// A caller names a Service, or a port of one, that does not exist.
    Service,
}

impl RuleDefinition for Unreachable {
    const ID: &str = "unreachable";
    const MEANING: &str = "Nothing answers at the address: the server is down or listens elsewhere, or a firewall, proxy or DNS is in the way.";
    const LOGS: &str = "client: connection refused, no route to host, or i/o timeout";
    const FIX: &str = "Read the server's own log, then `kubepki probe` it from the client's node.";

    fn check_node(node: &NodeContext) -> Vec<Diagnostic> {
        let Some(why) = &node.node.facts.unreachable else {
            return Vec::new();
        };
        let message = format!("{} could not be read", node.machine.name);
        let diagnostic = Diagnostic::new(
            Unreachable::Node,
            Location::whole_node(node.machine.index),
            message,
        )
        .fact("because", why)
        .with_fix("make the node reachable, and check again");
        vec![diagnostic.warning()]
    }
}

/// Whether there is a TLS handshake to judge.
pub(in crate::check) fn agrees_on_tls(judge: &mut Judge, server: &Arc<Server>) -> bool {
    let link = judge.link;
    let Some(dial) = &link.dial else {
        return server.listens.iter().all(|url| url.tls);
    };
    let listener = if dial.is_balanced || link.kind == LinkKind::Kubelet {
        server.listens.first()
    } else {
        let hosts = &judge.cluster.machines[link.client.node].hosts;
        server.listener(&dial.url, &hosts.resolve(&dial.url.host))
    };
    let Some(listener) = listener else {
        judge.fail(NoListener {
            server: server.clone(),
            dial: dial.clone(),
        });
        return false;
    };
    // etcd can serve both schemes on one port.
    let is_same_address = |url: &Url| url.host == listener.host && url.port == listener.port;
    let mut listeners = server.listens.iter();
    if !listeners.any(|url| url.tls == dial.url.tls && is_same_address(url)) {
        judge.fail(OtherScheme {
            server: server.clone(),
            listener: listener.clone(),
        });
        return false;
    }
    dial.url.tls
}

#[derive(Debug)]
struct NoListener {
    server: Arc<Server>,
    dial: Arc<Dial>,
}

impl LinkFault for NoListener {
    fn diagnose(&self, _: &CheckContext, link: &ClusterLink) -> Vec<Diagnostic> {
        let client = &link.client;
        let message = format!(
            "{} dials {}, where the server does not listen",
            client.name(),
            self.dial.url.address()
        );
        let diagnostic = Diagnostic::at_setting(
            Unreachable::NoListener,
            client.node,
            &self.dial.origin,
            message,
        )
        .fact("listens on", some_of(&self.server.listens))
        .client_logs("connect: connection refused")
        .with_fix("correct the address, or make the server listen there");
        vec![diagnostic]
    }
}

/// The listener's scheme is not the one that the client dials with.
#[derive(Debug)]
struct OtherScheme {
    server: Arc<Server>,
    listener: Url,
}

impl LinkFault for OtherScheme {
    fn diagnose(&self, context: &CheckContext, link: &ClusterLink) -> Vec<Diagnostic> {
        let OtherScheme { server, listener } = self;
        let diagnostic = if self.is_servers_fault(context.cluster) {
            self.blame_server()
        } else {
            self.blame_client(link)
        };
        let setting = context.locate_setting(server.node, &server.listen_origin);
        let diagnostic = diagnostic.fact("listener", format!("{listener} ({setting})"));
        vec![if listener.tls {
            diagnostic
                .client_logs("EOF, or a timeout")
                .server_logs(NOT_A_HANDSHAKE)
        } else {
            diagnostic.client_logs(NOT_A_HANDSHAKE)
        }]
    }

    #[cfg(feature = "live")]
    fn explains_silence(&self) -> bool {
        true
    }
}

impl OtherScheme {
    /// The server is the odd one if it contradicts its own advertisement, or most of its clients.
    fn is_servers_fault(&self, cluster: &Cluster) -> bool {
        let mut dials = Vec::new();
        for link in &cluster.links {
            if let Some(dial) = &link.dial
                && link.importance.is_listed()
                && link.leads_to(&self.server)
                && link.client.kind != ClientKind::Gateway
            {
                dials.push((link.client.node, dial));
            }
        }
        // Each setting has one vote.
        dials.dedup_by_key(|(node, dial)| (*node, dial.origin.clone()));
        let against = dials
            .iter()
            .filter(|(_, dial)| dial.url.tls != self.listener.tls)
            .count();
        let has_unused_certificate = !self.listener.tls && self.server.credential.is_some();
        self.contradicts_itself() && against * 2 >= dials.len()
            || has_unused_certificate && against * 2 > dials.len()
    }

    fn contradicts_itself(&self) -> bool {
        let advertised = &self.server.advertised;
        !advertised.is_empty() && advertised.iter().all(|url| url.tls != self.listener.tls)
    }

    /// The scheme that it listens with, and the one that it is dialled with.
    fn schemes(&self) -> (&'static str, &'static str) {
        if self.listener.tls {
            ("https", "http")
        } else {
            ("http", "https")
        }
    }

    fn blame_server(&self) -> Diagnostic {
        let (served, dialled) = self.schemes();
        let origin = &self.server.listen_origin;
        let message = format!(
            "{} listens with {served}, and is dialled with {dialled}",
            self.server.program.name
        );
        Diagnostic::at_setting(SchemeMismatch::Server, self.server.node, origin, message)
            .with_fix(format!("write {dialled}:// in {}", origin.name()))
    }

    fn blame_client(&self, link: &ClusterLink) -> Diagnostic {
        let (served, dialled) = self.schemes();
        let origin = link.dial_origin();
        // A peer dials what the server advertises, and that setting is on the server's node.
        let follows_server =
            link.kind == LinkKind::EtcdPeer && origin == self.server.advertised_origin;
        let node = if follows_server && self.contradicts_itself() {
            self.server.node
        } else {
            link.client.node
        };
        let message = format!(
            "{} dials with {dialled}, and {} listens with {served}",
            link.client.name(),
            self.server.program.name
        );
        Diagnostic::at_setting(SchemeMismatch::Client, node, &origin, message)
            .with_fix(format!("write {served}:// in {}", origin.name()))
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::*;

    #[test]
    fn a_client_that_dials_with_http_is_the_odd_one() {
        let mut cluster = kubeadm(1);
        replace(
            &mut cluster,
            "cp1",
            API_MANIFEST,
            "etcd-servers=https",
            "etcd-servers=http",
        );
        assert_eq!(
            findings(&cluster),
            [format!(
                "error[scheme-mismatch] client at cp1:{API_MANIFEST}"
            )]
        );
    }
}
