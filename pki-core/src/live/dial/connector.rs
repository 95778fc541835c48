//! Makes diallers for the links and servers of a cluster, with the certificates in its files.

use std::io::Read;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::dialler::Dialler;
use super::socket::{Socket, Via};
use super::tls::ClientCert;
use crate::cluster::{
    Client, Cluster, ClusterLink, Dial, EtcdMember, Server, Target, Trust, is_localhost,
};
use crate::config::url::Url;
use crate::layout::Role;
use crate::model::LinkKind;
use crate::source::Sources;
use crate::store::NodeStore;
use crate::x509::Host;

/// How many certificates are tried on one server.
const MAX_CLIENT_CERTS: usize = 4;
/// sudo drops the variable, so the script falls back on the environment of the shell's grandparent.
const PRINT_SSH_CONNECTION: &str = "echo ${SSH_CONNECTION:-$(tr '\\0' '\\n' </proc/$(cut -d' ' -f4 /proc/$PPID/stat)/environ | sed -n 's/^SSH_CONNECTION=//p')}";

pub(crate) struct Connector<'a> {
    pub sources: &'a Sources,
    pub cluster: &'a Cluster<'a>,
    pub timeout: Duration,
    /// For each node, once tried: whether connections can start there.
    can_dial_from: Vec<OnceLock<bool>>,
}

impl<'a> Connector<'a> {
    pub fn new(sources: &'a Sources, cluster: &'a Cluster<'a>, timeout: Duration) -> Connector<'a> {
        Connector {
            sources,
            cluster,
            timeout,
            can_dial_from: vec![OnceLock::new(); cluster.machines.len()],
        }
    }

    /// The members on the nodes given.
    pub fn etcd_members(&self) -> impl Iterator<Item = &'a EtcdMember> + use<'a> {
        self.cluster
            .machines
            .iter()
            .flat_map(|machine| &machine.etcd)
    }

    /// The node itself, if it is running and can be reached.
    pub fn store(&self, node: usize) -> Option<&'a NodeStore> {
        let store = self.sources.store(&self.cluster.machines[node].name).ok()?;
        let was_read = self.cluster.snapshot.nodes[node]
            .facts
            .unreachable
            .is_none();
        if store.facts.is_live && was_read {
            Some(store)
        } else {
            None
        }
    }

    /// The way to connect from `node`, if there is one.
    fn via(&self, node: usize) -> Option<Via<'a>> {
        let store = self.store(node)?;
        let can_dial = self.can_dial_from[node]
            .get_or_init(|| !is_over_ssh(store) || self.forwards_ports(store));
        if *can_dial {
            Some(Via::Node(store))
        } else {
            None
        }
    }

    /// ssh reports a forbidden forwarding like a closed port, so this tries sshd's own port, which is open.
    fn forwards_ports(&self, store: &NodeStore) -> bool {
        let Ok(connection) = store.shell(PRINT_SSH_CONNECTION) else {
            return false;
        };
        let (host, port) =
            sshd_address(&connection.printed).unwrap_or((Host::parse("localhost"), 22));
        let deadline = Instant::now() + self.timeout;
        let Ok(mut socket) = Socket::open(Via::Node(store), &host, port, deadline) else {
            return false;
        };
        socket.read(&mut [0; 4]).is_ok_and(|length| length > 0)
    }

    /// Dials as the link's client does. `None` if the outcome would not be that client's own.
    pub fn for_link(&self, link: &ClusterLink) -> Option<Dialler<'a>> {
        let server = link.server()?;
        let dial = link.dial.as_ref()?;
        self.as_client_of(link, self.route(link, server, dial)?)
    }

    /// Dials an API server whose node was not given, from the node of the component that uses it.
    ///
    /// A person's kubeconfig may be for any cluster, so it is not tried.
    pub fn for_absent_api_server(&self, link: &ClusterLink) -> Option<Dialler<'a>> {
        let (Target::Absent(name), Some(dial)) = (&link.target, &link.dial) else {
            return None;
        };
        let is_of_component = link.client.kubeconfig.as_ref()?.reader.is_some();
        if !is_of_component || dial.terminator.is_some() {
            return None;
        }
        let mut url = dial.url.clone();
        if dial.is_balanced {
            url = self.backend_named(name, dial)?.clone();
            url.tls = dial.url.tls;
        }
        let via = self.via(link.client.node)?;
        self.as_client_of(link, Dialler::new(via, url, self.timeout))
    }

    /// Through the balancer, nobody could tell which backend has answered.
    fn backend_named(&self, name: &str, dial: &Dial) -> Option<&'a Url> {
        for machine in &self.cluster.machines {
            let balancers = machine.balancers.iter();
            for balancer in balancers.filter(|balancer| balancer.listens.port == dial.url.port) {
                for (url, _) in balancer.backends.iter() {
                    let is_in_hosts_file = url
                        .host
                        .ip()
                        .is_some_and(|ip| machine.hosts.names_of(ip).any(|known| known == name));
                    if is_in_hosts_file || url.host.to_string() == name {
                        return Some(url);
                    }
                }
            }
        }
        None
    }

    /// Gives `dialler` the name that the link's client verifies, its CAs and its certificate.
    fn as_client_of(&self, link: &ClusterLink, mut dialler: Dialler<'a>) -> Option<Dialler<'a>> {
        let client = &link.client;
        // kubepki does not sign in with a key that it came across in a user's home.
        if client.is_aside() && self.cluster.node(client.node).is_whole() {
            return None;
        }
        dialler.server_name = link.host()?.clone();
        dialler.go = client.go;
        match &client.trust {
            Trust::File(file) => {
                let roots = self.cluster.machines[client.node].roots_with(file);
                if roots.is_empty() {
                    return None;
                }
                dialler.roots = Some(roots);
            }
            Trust::System | Trust::Unseen if dialler.url.tls => return None,
            Trust::System | Trust::Unseen | Trust::Anything => {}
        }
        if let Some(credential) = &client.credential {
            dialler.cert = Some(ClientCert::of(credential)?);
        }
        Some(dialler)
    }

    /// Chooses where the connection for a link starts, and which address it goes to.
    fn route(&self, link: &ClusterLink, server: &Server, dial: &Dial) -> Option<Dialler<'a>> {
        let via = self.via(link.client.node);
        let is_direct = !dial.is_balanced
            && link.kind != LinkKind::Kubelet
            && (via.is_some() || !is_localhost(&dial.url.host));
        let mut url = dial.url.clone();
        if !is_direct {
            // As k3s's API server, behind its supervisor: only its own node reaches it.
            if listens_only_on_loopback(server)
                && let Some(mut local) = self.for_server(server)
            {
                local.url.tls = dial.url.tls;
                return Some(local);
            }
            url = self.external_url(server, server.listens.first()?.port)?;
            url.tls = dial.url.tls;
        }
        if let Some(via) = via {
            return Some(Dialler::new(via, url, self.timeout));
        }
        if server.checks_source {
            return None;
        }
        // This machine may not know the names in the client's hosts file.
        let hosts = &self.cluster.machines[link.client.node].hosts;
        if let Some(ip) = hosts.resolve(&url.host).first() {
            url.host = Host::Ip(*ip);
        }
        Some(Dialler::new(Via::Here, url, self.timeout))
    }

    /// An address at which other machines reach the server.
    fn external_url(&self, server: &Server, port: u16) -> Option<Url> {
        let mut stated = server.advertised.iter().chain(&server.listens);
        if let Some(url) = stated.find(|url| !is_localhost(&url.host)) {
            return Some(url.clone());
        }
        let wildcard = server
            .listens
            .iter()
            .find(|url| url.host.is_unspecified())?;
        let address = self.cluster.machines[server.node].address()?;
        Some(Url {
            tls: wildcard.tls,
            host: Host::Ip(address),
            port,
        })
    }

    /// Reaches a server by any way, presenting and verifying nothing.
    pub fn for_server(&self, server: &Server) -> Option<Dialler<'a>> {
        let listener = server.listens.iter().max_by_key(|url| url.tls)?;
        if let Some(via) = self.via(server.node) {
            let mut url = listener.clone();
            if url.host.is_unspecified() {
                url.host = Host::parse("localhost");
            }
            return Some(Dialler::new(via, url, self.timeout));
        }
        if listens_only_on_loopback(server) {
            return None;
        }
        let url = self.external_url(server, listener.port)?;
        Some(Dialler::new(Via::Here, url, self.timeout))
    }

    /// Reaches a port that listens only on the node's loopback address.
    pub fn for_local_port(&self, node: usize, port: u16) -> Option<Dialler<'a>> {
        let url = Url::https(Host::parse("127.0.0.1"), port);
        Some(Dialler::new(self.via(node)?, url, self.timeout))
    }

    /// Dials `url` from the client's node with the client's files. The server need not be among the nodes given.
    pub fn for_client(&self, client: &Client, url: Url) -> Option<Dialler<'a>> {
        let mut dialler = Dialler::new(self.via(client.node)?, url, self.timeout);
        dialler.roots = client.trust.file().map(|file| file.certificates());
        dialler.cert = client.credential.as_deref().and_then(ClientCert::of);
        dialler.go = client.go;
        Some(dialler)
    }

    /// Some of the certificates that clients present to `server`, those from its own node first.
    pub fn client_certs_for(&self, server: &Server) -> Vec<ClientCert> {
        let mut credentials = Vec::new();
        for link in &self.cluster.links {
            if let Some(target) = link.server()
                && target.node == server.node
                && target.listens == server.listens
                && !link.client.is_aside()
                && let Some(credential) = &link.client.credential
            {
                credentials.push(credential);
            }
        }
        credentials.sort_by_key(|credential| {
            (
                credential.node() != server.node,
                credential.role != Role::EtcdClient,
            )
        });
        credentials.dedup_by_key(|credential| Arc::as_ptr(credential));
        let usable = credentials
            .into_iter()
            .filter_map(|credential| ClientCert::of(credential));
        usable.take(MAX_CLIENT_CERTS).collect()
    }

    /// Reaches a server with the certificate that it is likeliest to admit.
    pub fn for_server_as_client(&self, server: &Server) -> Option<Dialler<'a>> {
        let mut dialler = self.for_server(server)?;
        dialler.cert = self.client_certs_for(server).into_iter().next();
        Some(dialler)
    }
}

pub(crate) fn is_over_ssh(store: &NodeStore) -> bool {
    store.tunnel("").is_some()
}

fn listens_only_on_loopback(server: &Server) -> bool {
    server.listens.iter().all(|url| url.host.is_loopback())
}

/// `SSH_CONNECTION` holds the client's address and port, then the server's.
fn sshd_address(ssh_connection: &str) -> Option<(Host, u16)> {
    let mut words = ssh_connection.split_whitespace().skip(2);
    let host = Host::parse(words.next()?);
    let port = words.next()?.parse().ok()?;
    Some((host, port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sshds_address_is_the_second_half_of_ssh_connection() {
        assert_eq!(
            sshd_address("10.0.0.1 51000 10.0.0.11 2222\n"),
            Some((Host::parse("10.0.0.11"), 2222))
        );
        assert_eq!(sshd_address("\n"), None);
        assert_eq!(sshd_address("a b c d"), None);
    }
}
