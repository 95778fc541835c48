//! The links from the users of kubeconfigs to API servers, directly or through a balancer.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;

use super::router::Router;
use crate::cluster::client::{Client, Identity};
use crate::cluster::link::{ClusterLink, Dial, Importance, Target, TlsTerminator};
use crate::cluster::machine::{ApiClient, Machine};
use crate::cluster::problem::{Problem, ProblemKind};
use crate::cluster::server::Server;
use crate::config::balancer::Balancer;
use crate::config::url::Url;
use crate::layout::{Component, Role};
use crate::model::{LinkKind, Origin};
use crate::x509::{Host, holds_authority};

/// Where a dial leads, and what is known about its way there.
struct Route {
    targets: Vec<Target>,
    dial: Option<Arc<Dial>>,
}

impl<'a> Router<'a> {
    pub(super) fn link_api_clients(&mut self) {
        let endpoints = self.cluster_endpoints();
        let asides = self.machines.iter().flat_map(|machine| &machine.asides);
        for user in self.api_clients().chain(asides) {
            let mut route = match &user.dial {
                Some(dial) => {
                    let is_endpoint = endpoints.contains(&dial.url)
                        || user.client.personal.is_some() && self.is_served(&dial.url.host);
                    self.route(&user.client, dial, is_endpoint)
                }
                // Nothing says which cluster it is for.
                None if user.client.is_aside() => Route {
                    targets: Vec::new(),
                    dial: None,
                },
                None => Route {
                    targets: self.every_api_server(),
                    dial: None,
                },
            };
            if route.targets.is_empty() {
                route
                    .targets
                    .push(Target::Absent(Component::ApiServer.name().into()));
            }
            for target in route.targets {
                self.add(ClusterLink {
                    dial: route.dial.clone(),
                    importance: user.importance,
                    ..ClusterLink::new(LinkKind::ApiserverClient, &user.client, target)
                });
            }
        }
    }

    fn api_clients(&self) -> impl Iterator<Item = &'a ApiClient> + use<'a> {
        self.machines
            .iter()
            .flat_map(|machine| &machine.api_clients)
    }

    fn every_api_server(&self) -> Vec<Target> {
        let servers = self.api_servers.iter();
        servers
            .map(|api| Target::Known(api.server.clone()))
            .collect()
    }

    /// The URLs that kubelets and administrators dial. These lead to this cluster, wherever they point.
    fn cluster_endpoints(&self) -> HashSet<&'a Url> {
        let mut endpoints = HashSet::new();
        for ApiClient {
            client,
            dial,
            importance,
        } in self.api_clients()
        {
            let is_admin = matches!(client.identity, Identity::Member(_));
            let is_kubelet = client
                .credential
                .as_ref()
                .is_some_and(|pair| pair.role == Role::Kubelet);
            let is_joining = client.has_token && *importance == Importance::Listed;
            if let Some(dial) = dial
                && (is_admin || is_kubelet || is_joining)
                && !endpoints.contains(&dial.url)
                && !self.is_foreign(client, dial)
            {
                endpoints.insert(&dial.url);
            }
        }
        endpoints
    }

    /// A person's kubeconfig may be for any cluster. It is for this one if its address or its certificates say so.
    fn is_foreign(&self, client: &Client, dial: &Dial) -> bool {
        let is_of_person = client
            .kubeconfig
            .as_ref()
            .is_some_and(|file| file.reader.is_none());
        if !is_of_person
            || self.api_servers.is_empty()
            || self.is_own_address(client.node, &dial.url)
        {
            return false;
        }
        let pool = client.trust.file();
        // A kubeconfig that the installer made is the cluster's, unless its CA says otherwise.
        if client.personal.is_none() && pool.is_none_or(|pool| pool.problem.is_some()) {
            return false;
        }
        let mut servers = self.api_servers.iter();
        !servers.any(|api| is_tied_to(client, &dial.url.host, &api.server))
    }

    /// Whether an API server or a balancer surely listens there. Another port of a node may be another cluster's,
    /// and so may a name that only starts like a node's.
    fn is_own_address(&self, from: usize, url: &Url) -> bool {
        let is_exact = match self.owner(from, &url.host) {
            Some(node) => {
                self.machines[node].names.contains(&url.host)
                    || !self.machines[from].hosts.resolve(&url.host).is_empty()
            }
            None => true,
        };
        is_exact
            && (self.api_server_at(from, url).is_some() || self.balancer_at(from, url).is_some())
    }

    /// Whether the API servers' certificates name `host`, and it is none of the nodes. Then it lies in front of them.
    fn is_served(&self, host: &Host) -> bool {
        let mut machines = self.machines.iter();
        let mut servers = self.api_servers.iter();
        servers.any(|api| names(&api.server, host))
            && !machines.any(|machine| machine.names.contains(host))
    }

    fn route(&mut self, client: &Client, dial: &Arc<Dial>, is_endpoint: bool) -> Route {
        let from = client.node;
        let url = &dial.url;
        let direct = |target| Route {
            targets: vec![target],
            dial: Some(dial.clone()),
        };
        let balanced = |targets, terminator| Route {
            targets,
            dial: Some(Arc::new(Dial {
                is_balanced: true,
                terminator,
                ..Dial::clone(dial)
            })),
        };
        if !is_endpoint && self.is_foreign(client, dial) {
            return Route {
                targets: vec![self.absent(from, &url.host)],
                dial: Some(Arc::new(Dial {
                    is_foreign: true,
                    ..Dial::clone(dial)
                })),
            };
        }
        if let Some(server) = self.api_server_at(from, url) {
            return direct(Target::Known(server));
        }
        if let Some((node, balancer)) = self.balancer_at(from, url) {
            let mut targets = Vec::new();
            for (backend, origin) in balancer.backends.iter() {
                targets.push(self.backend(node, backend, origin));
            }
            let origin = balancer.origin.clone();
            return balanced(
                targets,
                balancer.ends_tls.then_some(TlsTerminator { node, origin }),
            );
        }
        let may_be_of_agent = client.personal.is_none();
        if self.leads_to_every_api_server(from, dial, is_endpoint, may_be_of_agent) {
            balanced(self.every_api_server(), None)
        } else {
            direct(self.absent(from, &url.host))
        }
    }

    /// Judges an address behind which no server or balancer is known. If it has to assume one, it notes that.
    fn leads_to_every_api_server(
        &mut self,
        from: usize,
        dial: &Dial,
        is_endpoint: bool,
        may_be_of_agent: bool,
    ) -> bool {
        let url = &dial.url;
        let addresses = self.machines[from].hosts.resolve(&url.host);
        let is_local = addresses.iter().any(IpAddr::is_loopback);
        if self.api_servers.is_empty() || !is_local && self.is_absent_node(from, &url.host) {
            return false;
        }
        let mut floating = self.fronts.iter().flat_map(|machine| &machine.floating);
        if floating
            .any(|host| *host == url.host || host.ip().is_some_and(|ip| addresses.contains(&ip)))
        {
            return true;
        }
        // An agent that runs its own proxy writes its kubeconfigs under /var/lib.
        let is_of_agent = may_be_of_agent
            && dial
                .origin
                .path()
                .is_some_and(|path| path.starts_with("/var/lib/"));
        if !(is_endpoint || is_local && is_of_agent) {
            return false;
        }
        let what = if is_local {
            "a proxy on each node"
        } else {
            "a balancer"
        };
        let assumption = format!(
            "{} is taken for {what} in front of all API servers",
            url.address()
        );
        self.found.assumptions.insert(assumption);
        true
    }

    fn api_server_at(&self, from: usize, url: &Url) -> Option<Arc<Server>> {
        let machine = &self.machines[self.owner(from, &url.host)?];
        let server = &machine.api.as_ref()?.server;
        if server.listens_on_port(url.port) && self.reaches(from, server, url) {
            return Some(server.clone());
        }
        None
    }

    /// The balancer that a client on `from` reaches by dialling `url`, and its node.
    fn balancer_at(&self, from: usize, url: &Url) -> Option<(usize, &'a Balancer)> {
        let on_port = |machine: &'a Machine| {
            let balancers = machine.balancers.iter();
            balancers.filter(|balancer| balancer.listens.port == url.port)
        };
        if let Some(node) = self.owner(from, &url.host) {
            return Some((node, on_port(&self.machines[node]).next()?));
        }
        let addresses = self.machines[from].hosts.resolve(&url.host);
        for machine in &self.fronts {
            for balancer in on_port(machine) {
                if balancer
                    .listens
                    .host
                    .ip()
                    .is_some_and(|ip| addresses.contains(&ip))
                {
                    return Some((machine.index, balancer));
                }
            }
        }
        None
    }

    /// Where the balancer on `node` sends clients for its backend `url`.
    fn backend(&mut self, node: usize, url: &Url, origin: &Origin) -> Target {
        if let Some(server) = self.api_server_at(node, url) {
            return Target::Known(server);
        }
        if let Some(owner) = self
            .owner(node, &url.host)
            .map(|owner| &self.machines[owner])
            && !owner.programs.is_empty()
        {
            let message = format!(
                "sends clients to {}, where {} runs no API server",
                url.address(),
                owner.name
            );
            self.report(
                node,
                Problem::in_setting(ProblemKind::IdleBackend, origin, message),
            );
        }
        self.absent(node, &url.host)
    }

    /// Whether `host` is a node that could not be read, or that others dial as an etcd member.
    fn is_absent_node(&self, from: usize, host: &Host) -> bool {
        if let Some(node) = self.owner(from, host)
            && self.snapshot.nodes[node].facts.unreachable.is_some()
        {
            return true;
        }
        // etcd's links come first.
        let mut etcd_links = self
            .found
            .links
            .iter()
            .take_while(|link| link.kind.is_etcd());
        etcd_links.any(|link| link.server().is_none() && link.host() == Some(host))
    }
}

/// Every cluster's certificates may name the loopback address, so that does not count.
fn names(server: &Server, host: &Host) -> bool {
    let served = server
        .credential_for(Some(host))
        .and_then(|pair| pair.leaf());
    !host.is_loopback() && served.is_some_and(|leaf| leaf.hosts().contains(host))
}

/// Whether anything says that a client which dials `host` is meant for `server`.
fn is_tied_to(client: &Client, host: &Host, server: &Server) -> bool {
    let Some(served) = server
        .credential_for(Some(host))
        .and_then(|pair| pair.leaf())
    else {
        return true;
    };
    let client_cas = server
        .trust
        .file()
        .map(|file| file.certificates())
        .unwrap_or_default();
    let pool = client.trust.file();
    let mut trusted = pool.iter().flat_map(|pool| pool.material.certificates());
    let shares_ca = trusted.any(|ca| served.is_issued_by(ca) || holds_authority(&client_cas, ca));
    let can_sign_in = client
        .credential
        .as_ref()
        .is_some_and(|pair| client_cas.iter().any(|ca| pair.is_issued_by(ca)));
    names(server, host) || shares_ca || can_sign_in
}
