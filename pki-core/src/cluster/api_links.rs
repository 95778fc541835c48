//! The links into API servers, and out of them to kubelets and aggregated APIs.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;

use super::model::{Client, Dial, Identity, LinkKind, Problem, Server, Target, Trust, Weight};
use super::route::Router;
use super::{ApiServer, Machine};
use crate::config::balancer::Balancer;
use crate::config::origin::Origin;
use crate::config::url::Url;
use crate::layout::Role;
use crate::x509::{Go, Host};
use crate::{Rule, Severity};

impl<'a> Router<'a> {
    pub fn link_kubernetes(&mut self) {
        let apis: Vec<&ApiServer> = self.machines.iter().filter_map(|machine| machine.api.as_deref()).collect();
        let clients = || self.machines.iter().flat_map(|machine| &machine.api_clients);
        let is_core = |client: &Client| {
            matches!(client.identity, Identity::Member(_))
                || client.credential.as_ref().is_some_and(|own| own.role == Role::Kubelet)
        };
        let core =
            clients().filter(|(client, _, weight)| is_core(client) || client.has_token && *weight == Weight::Listed);
        let mut shared: HashSet<&Url> = HashSet::new();
        for (client, dial, _) in core {
            if let Some(dial) =
                dial.as_ref().filter(|dial| !shared.contains(&dial.url) && !self.is_foreign(client, dial, &apis))
            {
                shared.insert(&dial.url);
            }
        }
        for (client, dial, weight) in clients() {
            let (targets, dial) = match dial {
                Some(dial) if !shared.contains(&dial.url) && self.is_foreign(client, dial, &apis) => {
                    let foreign = Dial { is_foreign: true, ..(**dial).clone() };
                    (vec![self.absent(client.node, &dial.url.host)], Some(foreign.into()))
                }
                Some(dial) => self.route(client.node, dial, &apis, shared.contains(&dial.url)),
                None => (apis.iter().map(|api| Target::Known(api.server.clone())).collect(), None),
            };
            let targets = if targets.is_empty() { vec![Target::Absent("kube-apiserver".into())] } else { targets };
            for target in targets {
                self.link(LinkKind::ApiserverClient, 0, client, target, dial.clone(), *weight);
            }
        }
        for api in &apis {
            self.link_unseen_clients(&api.server);
            for machine in self.machines {
                self.link_kubelet(api, machine);
            }
            if let Some((client, server)) = &api.front_proxy {
                self.link(LinkKind::FrontProxy, 0, client, Target::Known(server.clone()), None, Weight::Listed);
            }
        }
        for machine in self.machines {
            for (index, signer) in machine.token_signers.iter().enumerate() {
                for api in apis.iter().filter(|api| !api.server.token_keys.is_empty()) {
                    let weight = if index == 0 { Weight::Listed } else { Weight::Implied };
                    self.link(LinkKind::ServiceAccount, 0, signer, Target::Known(api.server.clone()), None, weight);
                }
            }
        }
    }

    /// A person's kubeconfig may be for any cluster. It is for this one if its address or its certificates say so.
    fn is_foreign(&self, client: &Client, dial: &Dial, apis: &[&ApiServer]) -> bool {
        let is_of_person = client.kubeconfig.as_ref().is_some_and(|file| file.reader.is_none());
        let host = &dial.url.host;
        if !is_of_person
            || apis.is_empty()
            || self.owner(client.node, host).is_some()
            || self.balancer_at(client.node, &dial.url).is_some()
        {
            return false;
        }
        let Some(trusted) = client.trust.file().filter(|file| file.problem.is_none()) else { return false };
        let is_tied_to = |api: &&ApiServer| {
            let Some(served) = api.server.credential_for(Some(host)).and_then(|own| own.leaf()) else { return true };
            let client_cas = api.server.trust.file().map(|file| file.certificates()).unwrap_or_default();
            let login = client.credential.as_ref().and_then(|own| own.leaf());
            served.hosts().contains(host)
                || trusted
                    .material
                    .certificates()
                    .any(|ca| served.is_issued_by(ca) || client_cas.iter().any(|own| own.is_same_authority(ca)))
                || login.is_some_and(|login| client_cas.iter().any(|ca| login.is_issued_by(ca)))
        };
        !apis.iter().any(is_tied_to)
    }

    fn route(
        &mut self,
        from: usize,
        dial: &Arc<Dial>,
        apis: &[&ApiServer],
        is_shared: bool,
    ) -> (Vec<Target>, Option<Arc<Dial>>) {
        let url = &dial.url;
        if let Some(server) = self.api_server_at(from, url) {
            return (vec![Target::Known(server)], Some(dial.clone()));
        }
        let balanced = |ended_by| Some(Arc::new(Dial { is_balanced: true, ended_by, ..(**dial).clone() }));
        if let Some((node, balancer)) = self.balancer_at(from, url) {
            let targets =
                balancer.backends.iter().map(|(backend, origin)| self.backend(node, backend, origin)).collect();
            return (targets, balanced(balancer.ends_tls.then(|| (node, balancer.origin.clone()))));
        }
        let addresses = self.machines[from].hosts.resolve(&url.host);
        let is_floating = self
            .fronts
            .iter()
            .flat_map(|machine| &machine.floating)
            .any(|vip| *vip == url.host || vip.ip().is_some_and(|ip| addresses.contains(&ip)));
        let is_local = addresses.iter().any(IpAddr::is_loopback);
        if apis.is_empty()
            || !(is_shared
                || is_floating
                || is_local && dial.origin.path().is_some_and(|path| path.starts_with("/var/lib/")))
            || !is_local && self.is_absent_node(from, &url.host)
        {
            return (vec![self.absent(from, &url.host)], Some(dial.clone()));
        }
        if !is_floating {
            let what = if is_local { "a proxy on each node" } else { "a balancer" };
            self.assumptions.insert(format!("{} is taken for {what} in front of all API servers", url.address()));
        }
        (apis.iter().map(|api| Target::Known(api.server.clone())).collect(), balanced(None))
    }

    fn api_server_at(&self, from: usize, url: &Url) -> Option<Arc<Server>> {
        let server = &self.machines[self.owner(from, &url.host)?].api.as_ref()?.server;
        server
            .listens
            .iter()
            .any(|own| own.port == url.port)
            .then(|| self.listener(from, server, url))
            .flatten()
            .map(|_| server.clone())
    }

    fn balancer_at(&self, from: usize, url: &Url) -> Option<(usize, &'a Balancer)> {
        let addresses = self.machines[from].hosts.resolve(&url.host);
        let on_port = |machine: &'a Machine| {
            machine
                .balancers
                .iter()
                .filter(|balancer| balancer.listens.port == url.port)
                .map(|balancer| (machine.index, balancer))
        };
        match self.owner(from, &url.host) {
            Some(node) => on_port(&self.machines[node]).next(),
            None => self
                .fronts
                .iter()
                .copied()
                .flat_map(on_port)
                .find(|(_, balancer)| balancer.listens.host.ip().is_some_and(|ip| addresses.contains(&ip))),
        }
    }

    fn backend(&mut self, node: usize, url: &Url, origin: &Origin) -> Target {
        if let Some(server) = self.api_server_at(node, url) {
            return Target::Known(server);
        }
        if let Some(owner) =
            self.owner(node, &url.host).map(|owner| &self.machines[owner]).filter(|owner| !owner.programs.is_empty())
        {
            let message = format!("sends clients to {}, where {} runs no API server", url.address(), owner.name);
            let problem = Problem::in_setting(Rule::Unreachable, "backend", origin, message);
            // A balancer that checks its backends passes this one over.
            self.problems.push((node, Problem { severity: Severity::Warning, ..problem }));
        }
        self.absent(node, &url.host)
    }

    /// Whether `host` is a node that others mention as an etcd member, or that could not be read.
    fn is_absent_node(&self, from: usize, host: &Host) -> bool {
        let is_unread =
            self.owner(from, host).is_some_and(|node| self.snapshot.nodes[node].facts.unreachable.is_some());
        let etcd_links = self.links.iter().take_while(|link| link.kind != LinkKind::ApiserverClient);
        is_unread || etcd_links.filter(|link| link.server().is_none()).any(|link| link.host() == Some(host))
    }

    /// Pods, and the clients that will use the names the operator has planned.
    fn link_unseen_clients(&mut self, server: &Arc<Server>) {
        let (settings, topology) = (&server.program.settings, &self.snapshot.topology);
        let mut machines = [&self.machines[server.node]].into_iter().chain(self.machines);
        let pod_trust = machines.find_map(|machine| machine.pod_trust.clone());
        let service_weight = if pod_trust.is_some() { Weight::Listed } else { Weight::Implied };
        let trust = pod_trust.map_or(Trust::Unseen, Trust::File);
        let client = |name| {
            Arc::new(Client {
                has_token: true,
                ..Client::new(server.node, name, Go::ASSUMED, trust.clone(), Origin::Found)
            })
        };
        let (pods, anyone) = (client("pods"), client("any client"));
        let mut dials = Vec::new();
        let mut add = |client: &Arc<Client>, host: Host, origin: &Origin, weight| {
            dials.push((
                client.clone(),
                Dial { is_balanced: true, ..Dial::new(Url::https(host, 443), origin) },
                weight,
            ));
        };
        let planned = Origin::Planned("the planned names");
        let range = settings.get("service-cluster-ip-range").and_then(|word| Some((word.list().next()?, &word.origin)));
        if let Some((range, origin)) = range.or(topology.service_range.as_deref().map(|range| (range, &planned))) {
            first_address(range).into_iter().for_each(|ip| add(&pods, Host::Ip(ip), origin, service_weight));
        }
        let mut kubelets = self.machines.iter().filter_map(|machine| machine.kubelet.as_ref());
        let domain = topology
            .dns_domain
            .as_deref()
            .or_else(|| kubelets.find_map(|kubelet| kubelet.server.program.settings.text("cluster-domain")));
        let in_cluster = Origin::default_of("the kubernetes Service");
        add(&pods, Host::parse("kubernetes.default.svc"), &in_cluster, Weight::Implied);
        let full_name = domain.map(|domain| format!("kubernetes.default.svc.{}", domain.trim_end_matches('.')));
        for name in ["kubernetes", "kubernetes.default"].into_iter().chain(full_name.as_deref()) {
            add(&pods, Host::parse(name), &in_cluster, Weight::Possible);
        }
        topology.api_names.iter().for_each(|name| add(&anyone, name.clone(), &planned, Weight::Implied));
        for word in settings.all("tls-san") {
            word.list().for_each(|name| add(&anyone, Host::parse(name), &word.origin, Weight::Possible));
        }
        let is_planned = self.machines[server.node].planned_address.is_some();
        let weight = if is_planned { Weight::Implied } else { Weight::Possible };
        dials.extend(server.advertised.iter().map(|url| (anyone.clone(), self.advertised_dial(server, url), weight)));
        for (client, dial, weight) in dials {
            self.link(LinkKind::ApiserverClient, 0, &client, Target::Known(server.clone()), Some(dial.into()), weight);
        }
    }

    fn link_kubelet(&mut self, api: &ApiServer, machine: &Machine) {
        let Some(kubelet) = &machine.kubelet else {
            if self.snapshot.nodes[machine.index].facts.unreachable.is_some() {
                self.link(
                    LinkKind::Kubelet,
                    0,
                    &api.to_kubelets,
                    Target::Absent(machine.name.clone()),
                    None,
                    Weight::Listed,
                );
            }
            return;
        };
        let preferred = api.server.program.settings.get("kubelet-preferred-address-types");
        let by_address = preferred.is_some_and(|types| types.list().next().is_some_and(|kind| kind.ends_with("IP")));
        let (host, is_guess) = match by_address {
            true => (machine.address().map(Host::Ip), kubelet.address.is_none() && !machine.is_control_plane()),
            false => (Some(Host::parse(&machine.node_name)), !machine.knows_node_name),
        };
        let origin = preferred.map(|word| word.origin.clone()).unwrap_or_default();
        let dial = host.map(|host| {
            Arc::new(Dial { is_guess, ..Dial::new(Url::https(host, kubelet.server.listens[0].port), &origin) })
        });
        self.link(LinkKind::Kubelet, 0, &api.to_kubelets, Target::Known(kubelet.server.clone()), dial, Weight::Listed);
    }
}

/// The address of the `kubernetes` Service: the first of the first range.
pub(crate) fn first_address(range: &str) -> Option<IpAddr> {
    let (base, bits) = range.split(',').next()?.split_once('/')?;
    let bits: u32 = bits.parse().ok()?;
    Some(match base.parse().ok()? {
        IpAddr::V4(ip) => IpAddr::V4((ip.to_bits() & !u32::MAX.checked_shr(bits)? | 1).into()),
        IpAddr::V6(ip) => IpAddr::V6((ip.to_bits() & !u128::MAX.checked_shr(bits)? | 1).into()),
    })
}
