//! Derives the links of etcd members and API servers that run in pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::dns::Resolver;
use super::links::{Linker, NODE};
use crate::cluster::client::Client;
use crate::cluster::file_use::Trust;
use crate::cluster::link::{ClusterLink, Dial, Importance, ObjectEnds, Target};
use crate::cluster::links::is_localhost;
use crate::cluster::machine::{ApiServer, EtcdClient, EtcdMember, Machine};
use crate::cluster::server::Server;
use crate::config::url::Url;
use crate::model::Versions;
use crate::model::{ClientKind, LinkKind, ObjectName, Origin};
use crate::snapshot::objects::Pod;

/// A pod, read as a machine of its own.
struct PodMachine<'a> {
    /// Among the objects' pods.
    index: usize,
    pod: &'a Pod,
    machine: Machine,
    /// The same for all pods of one workload. It keeps their votes on a CA apart from others'.
    group: usize,
}

impl PodMachine<'_> {
    fn member(&self) -> Option<&EtcdMember> {
        self.machine.etcd.first()
    }
}

pub(super) fn link(linker: &mut Linker) {
    let pods = read_pods(linker);
    let mut members = Members {
        linker,
        pods: &pods,
    };
    for from in &pods {
        if let Some(member) = from.member() {
            members.link_peers(from, member);
            members.link_unseen_clients(from, &member.clients, LinkKind::EtcdClient);
        }
        for client in &from.machine.etcd_clients {
            members.link_etcd_client(from, client);
        }
        if let Some(api) = &from.machine.api {
            members.link_api_server(from, api);
        }
    }
}

fn read_pods<'a>(linker: &mut Linker<'a>) -> Vec<PodMachine<'a>> {
    let mut groups: BTreeMap<&ObjectName, usize> = BTreeMap::new();
    let mut pods = Vec::new();
    for (index, pod) in linker.objects.pods.iter().enumerate() {
        let Some(setup) = &pod.setup else { continue };
        let mut machine = Machine {
            name: pod.name.name.as_str().into(),
            ..Machine::default()
        };
        machine.restore(setup, Versions::default());
        for program in machine.programs.clone() {
            machine.add_program(&program, &mut linker.opener);
        }
        linker.machine.problems.append(&mut machine.problems);
        linker.machine.pooled.append(&mut machine.pooled);
        let next_group = groups.len();
        let group = *groups.entry(pod.written_in()).or_insert(next_group);
        pods.push(PodMachine {
            index,
            pod,
            machine,
            group,
        });
    }
    pods
}

struct Members<'l, 'a> {
    linker: &'l mut Linker<'a>,
    pods: &'l [PodMachine<'a>],
}

impl<'l, 'a> Members<'l, 'a> {
    /// `to` is `None` for a server that is in no pod which was given.
    fn add(&mut self, from: Option<&PodMachine>, to: Option<&PodMachine>, link: ClusterLink) {
        let lacks = match &link.target {
            Target::Absent(name) => Some(format!("the pod or node behind {name}")),
            Target::Known(_) if from.is_none() => Some("the clients of the servers in pods".into()),
            Target::Known(_) => None,
        };
        let ends = ObjectEnds {
            lacks,
            dialling_pod: from.map(|from| from.index),
            ..self.linker.ends(
                from.map(|from| from.pod.name.path().into()),
                to.map(|to| &to.pod.name),
            )
        };
        self.linker.links.push(ClusterLink {
            etcd_cluster: to.or(from).map_or(0, |pod| pod.group),
            objects: Some(ends.into()),
            ..link
        });
    }

    /// The members at which a connection from `from` to `url` may arrive, each with whether a Service passes it on.
    fn reached(&self, from: &'l PodMachine<'a>, url: &Url) -> Vec<(&'l PodMachine<'a>, bool)> {
        if is_localhost(&url.host) {
            return from.member().map(|_| (from, false)).into_iter().collect();
        }
        let resolver = Resolver {
            namespace: &from.pod.name.namespace,
            domain: self.linker.objects.system.dns_domain.as_deref(),
        };
        let host = url.host.to_string();
        let mut found = Vec::new();
        for to in self.pods.iter().filter(|to| to.member().is_some()) {
            let address = &to.pod.address;
            let has_address = address.ip.is_some() && address.ip == url.host.ip();
            if has_address || address.names.iter().any(|name| resolver.finds(&host, name)) {
                found.push((to, false));
            } else if address
                .behind
                .iter()
                .any(|(name, port, _)| *port == url.port && resolver.finds(&host, name))
            {
                found.push((to, true));
            }
        }
        found
    }

    /// A member dials those of `--initial-cluster`, and the other pods of its workload, which may have joined later.
    fn link_peers(&mut self, from: &'l PodMachine<'a>, member: &EtcdMember) {
        let mut peers: BTreeMap<usize, (&PodMachine, Dial)> = BTreeMap::new();
        for to in self.pods.iter().filter(|to| to.group == from.group) {
            if let Some(server) = to.member().map(|other| &other.peers)
                && let Some(url) = server
                    .advertised
                    .first()
                    .filter(|url| !url.host.is_loopback())
            {
                peers.insert(
                    to.index,
                    (to, Dial::new(url.clone(), &server.advertised_origin)),
                );
            }
        }
        let mut absent = Vec::new();
        if let Some(list) = member.peers.program.settings.get("initial-cluster") {
            for (name, url) in list.list().filter_map(|entry| entry.split_once('=')) {
                let Some(url) = Url::parse(url) else { continue };
                let dial = Dial::new(url, &list.origin);
                let has_name = |to: &&PodMachine| {
                    to.group == from.group && to.member().is_some_and(|it| *it.name == *name)
                };
                match (
                    &self.reached(from, &dial.url)[..],
                    self.pods.iter().find(has_name),
                ) {
                    (&[(to, is_balanced)], _) => drop(peers.insert(
                        to.index,
                        (
                            to,
                            Dial {
                                is_balanced,
                                ..dial
                            },
                        ),
                    )),
                    (_, Some(to)) => drop(peers.insert(to.index, (to, dial))),
                    _ => absent.push((name, dial)),
                }
            }
        }

        let link = |target, dial: Dial| ClusterLink {
            dial: Some(dial.into()),
            ..ClusterLink::new(LinkKind::EtcdPeer, &member.dialler, target)
        };
        peers.remove(&from.index);
        for (to, dial) in peers.into_values() {
            if let Some(other) = to.member() {
                self.add(
                    Some(from),
                    Some(to),
                    link(Target::Known(other.peers.clone()), dial),
                );
            }
        }
        for (name, dial) in absent {
            self.add(Some(from), None, link(Target::Absent(name.into()), dial));
        }
    }

    /// Whoever they are, they need a certificate that is valid. They may dial the names that it advertises.
    fn link_unseen_clients(&mut self, to: &PodMachine, server: &Arc<Server>, kind: LinkKind) {
        if server.credential.is_none() {
            return;
        }
        let anyone = Arc::new(Client::unseen(
            NODE,
            ClientKind::Anyone,
            Trust::Unseen,
            Origin::Found,
        ));
        let link = ClusterLink::new(kind, &anyone, Target::Known(server.clone()));
        for url in server
            .advertised
            .iter()
            .filter(|url| url.tls && url.host.ip().is_none() && !is_localhost(&url.host))
        {
            let dial = Dial {
                is_balanced: true,
                ..Dial::new(url.clone(), &server.advertised_origin)
            };
            let importance = Importance::Possible;
            self.add(
                None,
                Some(to),
                ClusterLink {
                    dial: Some(dial.into()),
                    importance,
                    ..link.clone()
                },
            );
        }
        self.add(None, Some(to), link);
    }

    fn link_etcd_client(&mut self, from: &'l PodMachine<'a>, client: &EtcdClient) {
        for dial in &client.dials {
            let link = |target, is_balanced| ClusterLink {
                dial: Some(Arc::new(Dial {
                    is_balanced,
                    ..dial.clone()
                })),
                ..ClusterLink::new(LinkKind::EtcdClient, &client.client, target)
            };
            let reached = self.reached(from, &dial.url);
            if reached.is_empty() {
                self.add(
                    Some(from),
                    None,
                    link(Target::Absent(dial.url.host.to_string().into()), false),
                );
            }
            for (to, is_balanced) in reached {
                if let Some(member) = to.member() {
                    self.add(
                        Some(from),
                        Some(to),
                        link(Target::Known(member.clients.clone()), is_balanced),
                    );
                }
            }
        }
    }

    fn link_api_server(&mut self, from: &PodMachine, api: &ApiServer) {
        self.link_unseen_clients(from, &api.server, LinkKind::ApiserverClient);
        let to_kubelets = ClusterLink::new(
            LinkKind::Kubelet,
            &api.to_kubelets,
            Target::Absent("the kubelets".into()),
        );
        self.add(
            Some(from),
            None,
            ClusterLink {
                importance: Importance::Implied,
                ..to_kubelets
            },
        );
        if let Some(proxy) = &api.front_proxy {
            let target = Target::Known(proxy.server.clone());
            self.add(
                Some(from),
                Some(from),
                ClusterLink::new(LinkKind::FrontProxy, &proxy.client, target),
            );
        }
    }
}
