//! The links from etcd's clients to its members.

use std::sync::Arc;

use super::etcd_peers::{PLANNED_MEMBERS, PlacedMember};
use super::router::Router;
use crate::cluster::client::Client;
use crate::cluster::file_use::Trust;
use crate::cluster::link::{ClusterLink, Dial, Importance, Target};
use crate::cluster::machine::EtcdClient;
use crate::cluster::problem::{Problem, ProblemKind};
use crate::cluster::server::Server;
use crate::config::url::Url;
use crate::layout::Component;
use crate::model::{ClientKind, LinkKind};
use crate::x509::Host;

impl Router<'_> {
    pub(super) fn link_etcd_clients(&mut self, members: &[PlacedMember]) {
        for machine in self.machines {
            for EtcdClient { client, dials } in &machine.etcd_clients {
                if dials.is_empty() {
                    self.link_to_every_member(client, members);
                }
                for dial in dials {
                    self.link_to_endpoint(client, dial, members);
                }
            }
        }
        for placed in members {
            // Its own gateway does not count as a client.
            let mut links = self.found.links.iter();
            let has_clients = links.any(|link| link.leads_to(&placed.member.clients));
            self.link_gateway(placed);
            self.link_advertised_urls(placed, has_clients);
        }
    }

    /// Of several etcd clusters, the first is meant.
    fn link_to_every_member(&mut self, client: &Arc<Client>, members: &[PlacedMember]) {
        let Some(first) = members.first() else {
            let target = Target::Absent(Component::Etcd.name().into());
            self.add(ClusterLink::new(LinkKind::EtcdClient, client, target));
            return;
        };
        for placed in members {
            if placed.etcd_cluster == first.etcd_cluster {
                let dial = self.first_advertised(&placed.member.clients);
                self.add(link_to(placed, client, dial));
            }
        }
    }

    fn link_to_endpoint(&mut self, client: &Arc<Client>, dial: &Dial, members: &[PlacedMember]) {
        let url = &dial.url;
        let owner = self.owner(client.node, &url.host);
        let on_node = || {
            members
                .iter()
                .filter(|placed| Some(placed.member.clients.node) == owner)
        };
        if on_node().any(|placed| placed.member.peers.listens_on_port(url.port)) {
            let message = format!(
                "sends {} to {url}, which is etcd's peer port",
                client.name()
            );
            self.report(
                client.node,
                Problem::in_setting(ProblemKind::PeerPort, &dial.origin, message),
            );
        }
        let reached =
            on_node().find(|placed| self.reaches(client.node, &placed.member.clients, url));
        // A member that has the port on another address is the one meant, and the link will fail.
        let meant = reached
            .or_else(|| on_node().find(|placed| placed.member.clients.listens_on_port(url.port)));
        self.add(match meant {
            Some(placed) => link_to(placed, client, Some(dial.clone())),
            None => ClusterLink {
                dial: Some(dial.clone().into()),
                ..ClusterLink::new(
                    LinkKind::EtcdClient,
                    client,
                    self.absent(client.node, &url.host),
                )
            },
        });
    }

    fn link_gateway(&mut self, placed: &PlacedMember) {
        let server = &placed.member.clients;
        if let Some(gateway) = &placed.member.gateway
            && let Some(listener) = server.first_tls_listener()
        {
            let mut url = Url::https(listener.host.clone(), listener.port);
            if url.host.is_unspecified() {
                url.host = Host::parse("127.0.0.1");
            }
            self.add(link_to(
                placed,
                gateway,
                Some(Dial::new(url, &server.listen_origin)),
            ));
        }
    }

    /// Whoever follows the URLs that the member advertises, or the names that the operator has planned for it.
    fn link_advertised_urls(&mut self, placed: &PlacedMember, has_clients: bool) {
        let server = &placed.member.clients;
        let mut dials = Vec::new();
        for url in &server.advertised {
            if url.tls && !url.host.is_unspecified() {
                dials.push(self.advertised_dial(server, url));
            }
        }
        dials.extend(self.planned_aliases(server));

        let is_planned = self.machines[server.node].planned_address.is_some();
        let importance = if has_clients && !is_planned {
            Importance::Possible
        } else {
            Importance::Implied
        };
        let origin = server.advertised_origin.clone();
        let anyone = Arc::new(Client::unseen(
            server.node,
            ClientKind::Anyone,
            Trust::Unseen,
            origin,
        ));
        for dial in dials {
            self.add(ClusterLink {
                importance,
                ..link_to(placed, &anyone, Some(dial))
            });
        }
    }

    fn planned_aliases(&self, server: &Server) -> Vec<Dial> {
        let topology = &self.snapshot.topology;
        let address = self.machines[server.node].planned_address.as_ref();
        let mut dials = Vec::new();
        if let Some((name, _)) = topology
            .etcd_members
            .iter()
            .find(|(_, host)| Some(host) == address)
            && let Some(listener) = server.first_tls_listener()
        {
            for alias in topology.aliases(name) {
                dials.push(Dial::new(
                    Url::https(alias.clone(), listener.port),
                    &PLANNED_MEMBERS,
                ));
            }
        }
        dials
    }
}

fn link_to(placed: &PlacedMember, client: &Arc<Client>, dial: Option<Dial>) -> ClusterLink {
    let target = Target::Known(placed.member.clients.clone());
    ClusterLink {
        etcd_cluster: placed.etcd_cluster,
        dial: dial.map(Arc::new),
        ..ClusterLink::new(LinkKind::EtcdClient, client, target)
    }
}
