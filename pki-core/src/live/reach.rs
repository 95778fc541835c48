//! How to try a link of a cluster for real, and as whom.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::exchange::Dialler;
use super::socket::{Socket, Via};
use super::tls::Pair;
use crate::cluster::{Cluster, Credential, Link, Server, Trust, is_localhost};
use crate::config::url::Url;
use crate::source::Handle;
use crate::x509::Host;
use crate::{LinkKind, Sources};

pub(super) struct Reach<'a> {
    pub sources: &'a Sources,
    pub cluster: &'a Cluster<'a>,
    pub timeout: Duration,
    forwards: Vec<OnceLock<bool>>,
}

pub(super) fn pair_of(credential: &Credential) -> Option<Pair> {
    let key = credential.key.key().filter(|key| key.has_secret() && !credential.has_wrong_key())?;
    credential.leaf().map(|_| (credential.cert.certificates(), key.clone()))
}

impl<'a> Reach<'a> {
    pub fn new(sources: &'a Sources, cluster: &'a Cluster<'a>, timeout: Duration) -> Reach<'a> {
        Reach { sources, cluster, timeout, forwards: cluster.machines.iter().map(|_| OnceLock::new()).collect() }
    }

    /// The node itself, if it is running and can be reached.
    pub fn handle(&self, node: usize) -> Option<&'a Handle> {
        let facts = &self.cluster.snapshot.nodes[node].facts;
        self.sources
            .handle(&self.cluster.machines[node].name)
            .ok()
            .filter(|handle| handle.facts.is_live && facts.unreachable.is_none())
    }

    /// A way to connect from `node`. ssh reports a forbidden forwarding like a closed port, so its own port is tried first.
    pub fn from(&self, node: usize) -> Option<Via<'a>> {
        let handle = self.handle(node)?;
        let try_forwarding = || {
            let (_, connection) = handle.shell("echo ${SSH_CONNECTION:-$(tr '\\0' '\\n' </proc/$(cut -d' ' -f4 /proc/$PPID/stat)/environ | sed -n 's/^SSH_CONNECTION=//p')}").ok()?;
            let own: Vec<_> = connection.split_whitespace().collect();
            let (host, port) = own
                .get(2)
                .zip(own.get(3).and_then(|port| port.parse().ok()))
                .map_or((Host::parse("localhost"), 22), |(host, port)| (Host::parse(host), port));
            let mut socket = Socket::open(Via::Node(handle), &host, port, Instant::now() + self.timeout).ok()?;
            std::io::Read::read(&mut socket, &mut [0; 4]).ok().filter(|read| *read > 0)
        };
        self.forwards[node]
            .get_or_init(|| handle.tunnel("").is_none() || try_forwarding().is_some())
            .then_some(Via::Node(handle))
    }

    /// An address at which others reach the server.
    fn outer_url(&self, server: &Server, port: u16) -> Option<Url> {
        let machine = &self.cluster.machines[server.node];
        let stated = server.advertised.iter().chain(&server.listens).find(|url| !is_localhost(&url.host)).cloned();
        let listener = server.listens.iter().find(|url| url.host.is_unspecified());
        stated.or_else(|| Some(Url { host: Host::Ip(machine.address()?), port, tls: listener?.tls }))
    }

    /// `None` if the link cannot be tried so that the outcome would be the client's own.
    pub fn link(&self, link: &Link) -> Option<Dialler<'a>> {
        let (server, dial, client) = (link.server()?, link.dial.as_ref()?, &link.client);
        let mut via = self.from(client.node);
        let is_direct =
            !dial.is_balanced && link.kind != LinkKind::Kubelet && (via.is_some() || !is_localhost(&dial.url.host));
        let mut url = if is_direct {
            dial.url.clone()
        } else if let Some(inner) =
            self.server(server).filter(|_| server.listens.iter().all(|url| url.host.is_loopback()))
        {
            // As k3s's API server, behind its supervisor: only its own node reaches it.
            via = Some(inner.via);
            Url { tls: dial.url.tls, ..inner.url }
        } else {
            Url { tls: dial.url.tls, ..self.outer_url(server, server.listens.first()?.port)? }
        };
        if via.is_none() {
            self.cluster.machines[client.node]
                .hosts
                .resolve(&url.host)
                .first()
                .into_iter()
                .for_each(|ip| url.host = Host::Ip(*ip));
        }
        let roots = match &client.trust {
            Trust::File(file) => Some(Some(file.certificates()).filter(|pool| !pool.is_empty())?),
            Trust::Anything => None,
            Trust::System | Trust::Unseen if dial.url.tls => return None,
            _ => None,
        };
        let pair = match &client.credential {
            Some(credential) => Some(pair_of(credential)?),
            None => None,
        };
        let via = via.or(Some(Via::Here).filter(|_| !server.checks_source))?;
        Some(Dialler { name: link.host()?.clone(), roots, pair, go: client.go, ..Dialler::new(via, url, self.timeout) })
    }

    /// Reaches a server by any way, verifying nothing.
    pub fn server(&self, server: &Server) -> Option<Dialler<'a>> {
        let listener = server.listens.iter().max_by_key(|url| url.tls)?;
        match self.from(server.node) {
            Some(via) if listener.host.is_unspecified() => {
                Some(Dialler::new(via, Url { host: Host::parse("localhost"), ..listener.clone() }, self.timeout))
            }
            Some(via) => Some(Dialler::new(via, listener.clone(), self.timeout)),
            None if server.listens.iter().all(|url| url.host.is_loopback()) => None,
            None => Some(Dialler::new(Via::Here, self.outer_url(server, listener.port)?, self.timeout)),
        }
    }

    /// A port that listens only on the node's loopback address.
    pub fn local_port(&self, node: usize, port: u16) -> Option<Dialler<'a>> {
        Some(Dialler::new(self.from(node)?, Url::https(Host::parse("127.0.0.1"), port), self.timeout))
    }

    /// The pairs that clients present to `server`, those from its own node first.
    pub fn pairs_for(&self, server: &Server) -> Vec<Pair> {
        let is_to_it =
            |link: &&Link| link.server().is_some_and(|own| own.node == server.node && own.listens == server.listens);
        let mut credentials: Vec<_> =
            self.cluster.links.iter().filter(is_to_it).filter_map(|link| link.client.credential.as_ref()).collect();
        credentials.sort_by_key(|own| (own.cert.node != server.node, own.role != crate::layout::Role::EtcdClient));
        credentials.dedup_by_key(|own| Arc::as_ptr(own));
        credentials.into_iter().filter_map(|own| pair_of(own)).take(4).collect()
    }

    /// The end of a component's log, from the journal or from its pod.
    pub fn log(&self, server: &Server) -> Option<String> {
        let script = match &server.program.launch {
            crate::cluster::Launch::Unit(unit) => {
                format!("journalctl --no-pager -n 400 -u {} 2>/dev/null", crate::text::shell_word(unit))
            }
            _ => format!(
                "tail -qn 400 /var/log/pods/*_{0}-*/*/*.log /var/log/containers/{0}-*.log 2>/dev/null",
                crate::text::shell_word(&server.program.name)
            ),
        };
        self.handle(server.node)?
            .shell(&script)
            .ok()
            .map(|(_, printed)| printed)
            .filter(|printed| !printed.trim().is_empty())
    }
}
