//! Derives the links of webhooks, aggregated APIs, Ingresses and Gateways.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::serving::{USUAL_CERT, USUAL_KEY};
use super::{members, system};
use crate::cluster::client::Client;
use crate::cluster::components::{Loading, Opener};
use crate::cluster::derive::Cluster;
use crate::cluster::file_use::{FileKind, Trust};
use crate::cluster::link::{ClusterLink, Dial, ObjectEnds, Target};
use crate::cluster::machine::Machine;
use crate::cluster::program::{Launch, Program};
use crate::cluster::server::{ClientAuth, Server};
use crate::config::path;
use crate::config::settings::{ConfigValue, Settings};
use crate::config::url::Url;
use crate::layout::{Component, Role};
use crate::model::{ClientKind, LinkKind, ObjectKind, ObjectName, Origin};
use crate::snapshot::objects::{Caller, Objects, Pair, Reach, Route};
use crate::snapshot::{Snapshot, View};
use crate::text::some_of;
use crate::x509::Host;

/// The objects are the snapshot's only node.
pub(super) const NODE: usize = 0;

pub(super) struct Linker<'a> {
    pub objects: &'a Objects,
    pub opener: Opener<'a>,
    pub machine: Machine,
    pub links: Vec<ClusterLink>,
    /// By the Service, and the pair that its pods serve.
    servers: BTreeMap<(&'a ObjectName, Option<&'a Pair>), Arc<Server>>,
}

pub(in crate::cluster) fn derive<'s>(snapshot: &'s Snapshot, objects: &Objects) -> Cluster<'s> {
    let node = &snapshot.nodes[NODE];
    let view = View::of(node);
    let mut linker = Linker {
        objects,
        opener: Opener::new(&view, NODE, &[]),
        machine: Machine {
            name: node.name.clone(),
            omissions: objects.omissions.clone(),
            ..Machine::default()
        },
        links: Vec::new(),
        servers: BTreeMap::new(),
    };
    for (index, caller) in objects.callers.iter().enumerate() {
        linker.link_caller(index, caller);
    }
    members::link(&mut linker);
    for route in &objects.routes {
        linker.link_route(route);
    }

    let mut assumptions = BTreeSet::new();
    let unverified = objects
        .callers
        .iter()
        .filter(|caller| caller.skips_verification);
    let unverified: Vec<_> = unverified
        .filter_map(|caller| ObjectName::of(&caller.bundle))
        .collect();
    if !unverified.is_empty() {
        assumptions.insert(format!(
            "any certificate will do for {}, since insecureSkipTLSVerify is set",
            some_of(unverified)
        ));
    }

    let mut machine = linker.machine;
    machine.files = linker.opener.files;
    machine.credentials = linker.opener.credentials;
    let used: BTreeSet<&Arc<str>> = machine.files.iter().map(|file| file.path()).collect();
    // Every namespace has the same copy of the cluster's CA, and one stands for all.
    let mut root_cas = system::root_cas(node);
    let mut seen = BTreeSet::new();
    root_cas.retain(|(_, content)| !seen.insert(content.bytes()));
    let repeated: BTreeSet<&Arc<str>> = root_cas.iter().map(|(path, _)| path).collect();
    let unused = node
        .present()
        .map(|(path, _)| path)
        .filter(|path| !used.contains(path) && !repeated.contains(path));
    machine.unused_files = unused.cloned().collect();
    Cluster {
        snapshot,
        machines: vec![machine],
        links: linker.links,
        problems: Vec::new(),
        assumptions,
        indices: Default::default(),
    }
}

/// A program whose paths are those of the objects.
fn program_called(name: &str) -> Arc<Program> {
    Arc::new(Program {
        name: name.into(),
        ..Program::new(Component::InPod, Launch::Unmanaged, Settings::default())
    })
}

fn dial(host: &str, port: u16, origin: &Origin) -> Arc<Dial> {
    Arc::new(Dial {
        is_balanced: true,
        ..Dial::new(Url::https(Host::parse(host), port), origin)
    })
}

impl<'a> Linker<'a> {
    pub fn ends(&self, client: Option<Arc<str>>, server: Option<&ObjectName>) -> ObjectEnds {
        ObjectEnds {
            source: self.machine.name.clone(),
            client,
            server: server.map(|object| object.path().into()),
            ..ObjectEnds::default()
        }
    }

    /// There is one link for each pair that the Service's pods serve.
    fn link_caller(&mut self, index: usize, caller: &'a Caller) {
        let Some(object) = ObjectName::of(&caller.bundle) else {
            return;
        };
        let origin = Origin::in_object(
            &object,
            if caller.service.is_some() {
                "its service"
            } else {
                "its url"
            },
        );
        let trust = self.bundle(caller);
        let mut lacks = None;
        if matches!(trust, Trust::Unseen) {
            lacks = Some(format!(
                "the caBundle of {object}, which is left out or not filled in yet"
            ));
        }
        let mut targets = Vec::new();
        match (&caller.service, &caller.reach) {
            (Some(service), Reach::Pods(backends)) => {
                let mut pairs = BTreeMap::new();
                for backend in backends {
                    pairs.insert(
                        backend.pair.as_ref(),
                        self.objects.pods[backend.pod].written_in(),
                    );
                }
                for (pair, workload) in pairs {
                    let unseen = pair.is_none().then(|| format!("what {workload} serves, which no Secret is seen to hold (--live shows it)"));
                    targets.push((Target::Known(self.server(service, pair, workload)), unseen));
                }
            }
            (Some(service), Reach::Unknown(what)) => targets.push((
                Target::Known(self.server(service, None, service)),
                Some(what.clone()),
            )),
            (None, Reach::Unknown(what)) => targets.push((
                Target::Absent(caller.host.as_str().into()),
                Some(what.clone()),
            )),
            _ => targets.push((Target::Absent(caller.host.as_str().into()), None)),
        }

        let kind = if object.kind == ObjectKind::ApiService {
            LinkKind::Apiservice
        } else {
            LinkKind::Webhook
        };
        let name = ClientKind::Program(Component::ApiServer.name().into());
        let client = Arc::new(Client::unseen(NODE, name, trust, origin.clone()));
        for (target, unseen) in targets {
            let ends = ObjectEnds {
                lacks: lacks
                    .clone()
                    .or(unseen.filter(|_| !caller.skips_verification)),
                caller: Some(index),
                ..self.ends(Some(caller.bundle.clone()), caller.service.as_ref())
            };
            self.links.push(ClusterLink {
                dial: Some(dial(&caller.host, caller.port, &origin)),
                objects: Some(ends.into()),
                ..ClusterLink::new(kind, &client, target)
            });
        }
    }

    /// An empty bundle means the API server's system roots. No public CA signs for a Service, so there it trusts nothing.
    fn bundle(&mut self, caller: &Caller) -> Trust {
        if caller.skips_verification {
            return Trust::Anything;
        }
        let name = ConfigValue::new(&*caller.bundle, Origin::Found);
        let file = self
            .opener
            .read(None, &name, FileKind::Pool, Loading::OnChange);
        let is_installed = self
            .objects
            .metadata_at(&caller.bundle)
            .is_some_and(|metadata| metadata.is_installed);
        let Some(content) = &file.content else {
            return Trust::Unseen;
        };
        match (content.bytes().is_empty(), &caller.service) {
            (true, None) => Trust::System,
            _ if !is_installed && file.certificates().is_empty() => Trust::Unseen,
            (true, Some(_)) => {
                let file = Arc::new(file);
                self.opener.files.push(file.clone());
                Trust::File(file)
            }
            (false, _) => Trust::File(self.opener.keep(file)),
        }
    }

    fn server(
        &mut self,
        service: &'a ObjectName,
        pair: Option<&'a Pair>,
        workload: &ObjectName,
    ) -> Arc<Server> {
        if let Some(server) = self.servers.get(&(service, pair)) {
            return server.clone();
        }
        let server = self.serving(service, pair, workload, Role::Webhook);
        self.servers.insert((service, pair), server.clone());
        server
    }

    /// The server that `object` stands for. `written_in` names the pair.
    fn serving(
        &mut self,
        object: &ObjectName,
        pair: Option<&Pair>,
        written_in: &ObjectName,
        role: Role,
    ) -> Arc<Server> {
        let program = program_called(&object.to_string());
        let credential = pair.map(|pair| {
            let named =
                |path: &str| ConfigValue::new(path, Origin::in_object(written_in, &pair.setting));
            self.opener.pair_at(
                &program,
                role,
                &named(&pair.cert),
                &named(&pair.key),
                Loading::AtStart,
            )
        });
        Arc::new(Server {
            listens: vec![Url::https(Host::parse("0.0.0.0"), 0)],
            credential,
            ..Server::new(NODE, &program, ClientAuth::Never, Trust::System)
        })
    }

    fn link_route(&mut self, route: &Route) {
        let secret = route.secret.path();
        let pair = Pair {
            cert: path::join(&secret, USUAL_CERT),
            key: path::join(&secret, USUAL_KEY),
            setting: "tls".into(),
        };
        let server = self.serving(&route.object, Some(&pair), &route.object, Role::Ingress);
        let origin = Origin::in_object(&route.object, "its hosts");
        let client = Arc::new(Client::unseen(
            NODE,
            ClientKind::Anyone,
            Trust::Unseen,
            origin.clone(),
        ));
        let ends = Arc::new(ObjectEnds {
            lacks: Some("which CAs the clients of an Ingress or Gateway trust".into()),
            ..self.ends(None, Some(&route.object))
        });
        // Clients dial one of the names that a wildcard covers, and a certificate for a few of them may be enough.
        let hosts = route.hosts.iter().filter(|host| !host.starts_with('*'));
        let mut dials: Vec<_> = hosts
            .map(|host| Some(dial(host, route.port, &origin)))
            .collect();
        if dials.is_empty() {
            dials.push(None);
        }
        for dial in dials {
            self.links.push(ClusterLink {
                dial,
                objects: Some(ends.clone()),
                ..ClusterLink::new(LinkKind::Ingress, &client, Target::Known(server.clone()))
            });
        }
    }
}
