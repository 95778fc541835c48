//! The links that every API server has without any kubeconfig: from pods, to kubelets and aggregated APIs, and tokens.

use std::net::IpAddr;
use std::sync::Arc;

use super::router::Router;
use crate::cluster::client::Client;
use crate::cluster::file_use::Trust;
use crate::cluster::link::{ClusterLink, Dial, Importance, Target};
use crate::cluster::machine::{ApiServer, Machine};
use crate::cluster::server::Server;
use crate::config::url::Url;
use crate::model::{ClientKind, LinkKind, Origin};
use crate::x509::Host;

const SERVICE_PORT: u16 = 443;
const PLANNED_NAMES: Origin = Origin::Planned("the planned names");

impl<'a> Router<'a> {
    pub(super) fn link_api_servers(&mut self) {
        for api in self.api_servers.clone() {
            let pod_trust = self.pod_trust(&api.server);
            self.link_pods(&api.server, &pod_trust);
            self.link_other_names(&api.server, pod_trust);
            for machine in self.machines {
                self.link_kubelet(api, machine);
            }
            if let Some(proxy) = &api.front_proxy {
                let target = Target::Known(proxy.server.clone());
                self.add(ClusterLink::new(
                    LinkKind::FrontProxy,
                    &proxy.client,
                    target,
                ));
            }
        }
        for machine in self.machines {
            self.link_token_signers(machine);
        }
    }

    /// The CA file that the controller manager beside `server` hands to pods, or else that of any other.
    fn pod_trust(&self, server: &Server) -> Trust {
        let beside = self.machines[server.node].pod_trust.as_ref();
        let any = || {
            self.machines
                .iter()
                .find_map(|machine| machine.pod_trust.as_ref())
        };
        match beside.or_else(any) {
            Some(file) => Trust::File(file.clone()),
            None => Trust::Unseen,
        }
    }

    fn link_pods(&mut self, server: &Arc<Server>, trust: &Trust) {
        let pods = Arc::new(Client::unseen(
            server.node,
            ClientKind::Pods,
            trust.clone(),
            Origin::Found,
        ));
        if let Some(dial) = self.service_address(server) {
            let importance = match trust {
                Trust::File(_) => Importance::Listed,
                _ => Importance::Implied,
            };
            self.add(link_to(server, &pods, dial, importance));
        }
        let mut names = vec![
            ("kubernetes.default.svc".to_string(), Importance::Implied),
            ("kubernetes".into(), Importance::Possible),
            ("kubernetes.default".into(), Importance::Possible),
        ];
        if let Some(domain) = self.cluster_domain() {
            let full_name = format!("kubernetes.default.svc.{}", domain.trim_end_matches('.'));
            names.push((full_name, Importance::Possible));
        }
        let origin = Origin::default_of("the kubernetes Service");
        for (name, importance) in names {
            self.add(link_to(
                server,
                &pods,
                indirect(Host::parse(&name), &origin),
                importance,
            ));
        }
    }

    fn service_address(&self, server: &Server) -> Option<Dial> {
        if let Some(ranges) = server.program.settings.get("service-cluster-ip-range")
            && let Some(range) = ranges.list().next()
        {
            return Some(Dial {
                is_guess: matches!(ranges.origin, Origin::Convention { .. }),
                ..indirect(Host::Ip(first_address(range)?), &ranges.origin)
            });
        }
        let range = self.snapshot.topology.service_range.as_ref()?;
        Some(indirect(Host::Ip(first_address(range)?), &PLANNED_NAMES))
    }

    fn cluster_domain(&self) -> Option<&'a str> {
        if let Some(domain) = &self.snapshot.topology.dns_domain {
            return Some(domain);
        }
        let mut kubelets = self
            .machines
            .iter()
            .filter_map(|machine| machine.kubelet.as_ref());
        kubelets.find_map(|kubelet| kubelet.server.program.settings.text("cluster-domain"))
    }

    /// Whoever dials the names that the operator has planned, and those that the server's settings give it.
    fn link_other_names(&mut self, server: &Arc<Server>, trust: Trust) {
        let anyone = Arc::new(Client::unseen(
            server.node,
            ClientKind::Anyone,
            trust,
            Origin::Found,
        ));
        for name in &self.snapshot.topology.api_names {
            self.add(link_to(
                server,
                &anyone,
                indirect(name.clone(), &PLANNED_NAMES),
                Importance::Implied,
            ));
        }
        for names in server.program.settings.all("tls-san") {
            for name in names.list() {
                let dial = indirect(Host::parse(name), &names.origin);
                self.add(link_to(server, &anyone, dial, Importance::Possible));
            }
        }
        let importance = match self.machines[server.node].planned_address {
            Some(_) => Importance::Implied,
            None => Importance::Possible,
        };
        for url in &server.advertised {
            self.add(link_to(
                server,
                &anyone,
                self.advertised_dial(server, url),
                importance,
            ));
        }
    }

    fn link_kubelet(&mut self, api: &ApiServer, machine: &Machine) {
        let link = |target| ClusterLink::new(LinkKind::Kubelet, &api.to_kubelets, target);
        let Some(kubelet) = &machine.kubelet else {
            if self.snapshot.nodes[machine.index]
                .facts
                .unreachable
                .is_some()
            {
                self.add(link(Target::Absent(machine.name.clone())));
            }
            return;
        };
        let preference = api
            .server
            .program
            .settings
            .get("kubelet-preferred-address-types");
        let origin = preference.map_or(&Origin::Found, |types| &types.origin);
        let dial = |host, is_guess| {
            let url = Url::https(host, kubelet.server.listens[0].port);
            Arc::new(Dial {
                is_guess,
                ..Dial::new(url, origin)
            })
        };
        let first_choice = preference.and_then(|types| types.list().next());
        let dial = if first_choice.is_some_and(|address_type| address_type.ends_with("IP")) {
            let is_guess = kubelet.address.is_none() && !states_its_address(machine);
            machine
                .address()
                .map(|address| dial(Host::Ip(address), is_guess))
        } else {
            Some(dial(
                Host::parse(&machine.node_name),
                !machine.knows_node_name,
            ))
        };
        self.add(ClusterLink {
            dial,
            ..link(Target::Known(kubelet.server.clone()))
        });
    }

    /// A report lists one signer for each node. Its others usually share the key.
    fn link_token_signers(&mut self, machine: &Machine) {
        let mut importance = Importance::Listed;
        for signer in &machine.token_signers {
            for api in &self.api_servers {
                if !api.server.token_keys.is_empty() {
                    let target = Target::Known(api.server.clone());
                    self.found.links.push(ClusterLink {
                        importance,
                        ..ClusterLink::new(LinkKind::ServiceAccount, signer, target)
                    });
                }
            }
            importance = Importance::Implied;
        }
    }
}

/// Whether a setting of one of its servers gives the node's address. If not, that comes from the hosts file or from ssh.
fn states_its_address(machine: &Machine) -> bool {
    let address = machine.address();
    machine.servers().any(|server| {
        let mut urls = server.advertised.iter().chain(&server.listens);
        !matches!(server.advertised_origin, Origin::Convention { .. })
            && urls.any(|url| url.host.ip() == address)
    })
}

/// A dial that reaches the server by way of a Service or a balancer.
pub(super) fn indirect(host: Host, origin: &Origin) -> Dial {
    Dial {
        is_balanced: true,
        ..Dial::new(Url::https(host, SERVICE_PORT), origin)
    }
}

pub(super) fn link_to(
    server: &Arc<Server>,
    client: &Arc<Client>,
    dial: Dial,
    importance: Importance,
) -> ClusterLink {
    ClusterLink {
        dial: Some(dial.into()),
        importance,
        ..ClusterLink::new(
            LinkKind::ApiserverClient,
            client,
            Target::Known(server.clone()),
        )
    }
}

/// The address of the `kubernetes` Service: the first of the first range.
pub(crate) fn first_address(ranges: &str) -> Option<IpAddr> {
    let (base, bits) = ranges.split(',').next()?.split_once('/')?;
    let bits: u32 = bits.parse().ok()?;
    Some(match base.parse().ok()? {
        IpAddr::V4(ip) => IpAddr::V4((ip.to_bits() & !u32::MAX.checked_shr(bits)? | 1).into()),
        IpAddr::V6(ip) => IpAddr::V6((ip.to_bits() & !u128::MAX.checked_shr(bits)? | 1).into()),
    })
}

#[cfg(test)]
mod tests {
    use super::first_address;

    #[test]
    fn the_service_has_the_first_address_of_the_first_range() {
        let first = |ranges| first_address(ranges).map(|address| address.to_string());
        assert_eq!(first("10.96.0.0/12,fd00::/108").unwrap(), "10.96.0.1");
        assert_eq!(first("10.100.7.9/12").unwrap(), "10.96.0.1");
        assert_eq!(first("fd00::/108").unwrap(), "fd00::1");
        assert_eq!(first("10.96.0.0/40"), None);
        assert_eq!(first("10.96.0.0"), None);
    }
}
