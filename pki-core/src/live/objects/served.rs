//! Asks each pod behind a link which certificate it serves.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::{Cluster, ClusterLink};
use crate::model::{LinkKind, ObjectName};
use crate::parallel;
use crate::snapshot::objects::{Objects, Pod, Reach};
use crate::store::api::{Api, ApiError};
use crate::x509::{Certificate, Host};

/// Each takes a connection through the API server and a kubelet.
const AT_ONCE: usize = 8;

/// A port of a pod, and the name by which it is asked for a certificate.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Port {
    /// An index into the objects' pods.
    pub pod: usize,
    pub number: u16,
    pub host: Host,
}

pub(super) struct Served<'a> {
    objects: &'a Objects,
    chains: BTreeMap<Port, Result<Vec<Certificate>, ApiError>>,
}

/// What one pod behind a link has shown.
pub(super) struct Sighting<'a> {
    pub pod: &'a Pod,
    /// It is never empty.
    pub chain: Result<&'a [Certificate], &'a ApiError>,
}

impl Sighting<'_> {
    /// Whether it serves another certificate than its Secret holds.
    pub fn is_stale(&self, link: &ClusterLink) -> bool {
        let in_secret = link.server_credential().and_then(|pair| pair.leaf());
        self.chain
            .is_ok_and(|chain| in_secret.is_some() && chain.first() != in_secret)
    }
}

impl<'a> Served<'a> {
    /// Only the pods that `is_wanted` are asked.
    pub fn ask(
        api: &dyn Api,
        cluster: &Cluster,
        objects: &'a Objects,
        is_wanted: impl Fn(&Pod) -> bool,
    ) -> Served<'a> {
        let ports: BTreeSet<Port> = cluster
            .links
            .iter()
            .flat_map(|link| ports_of(objects, link))
            .collect();
        let ports: Vec<Port> = ports
            .into_iter()
            .filter(|port| is_wanted(&objects.pods[port.pod]))
            .collect();
        let chains = parallel::map(&ports, AT_ONCE, |port| {
            api.served(&objects.pods[port.pod].name, port.number, &port.host)
        });
        Served {
            objects,
            chains: ports.into_iter().zip(chains).collect(),
        }
    }

    pub fn behind(&self, link: &ClusterLink) -> Vec<Sighting<'_>> {
        let mut sightings = Vec::new();
        for port in ports_of(self.objects, link) {
            sightings.extend(self.chains.get(&port).map(|chain| Sighting {
                pod: &self.objects.pods[port.pod],
                chain: chain.as_deref(),
            }));
        }
        sightings
    }
}

/// Those of the pods that exist.
fn ports_of(objects: &Objects, link: &ClusterLink) -> Vec<Port> {
    let (Some(ends), Some(server)) = (&link.objects, link.server()) else {
        return Vec::new();
    };
    let mut ports = Vec::new();
    if let Some(caller) = ends.caller.map(|index| &objects.callers[index])
        && let Reach::Pods(backends) = &caller.reach
    {
        let own = server.credential.as_ref().map(|pair| &**pair.cert.path());
        for backend in backends
            .iter()
            .filter(|it| it.pair.as_ref().map(|pair| &*pair.cert) == own)
        {
            ports.push(Port {
                pod: backend.pod,
                number: backend.port,
                host: Host::parse(&caller.host),
            });
        }
    } else if matches!(
        link.kind,
        LinkKind::EtcdPeer | LinkKind::EtcdClient | LinkKind::ApiserverClient
    ) && let Some(name) = ends.server.as_deref().and_then(ObjectName::of)
        && let Some(pod) = objects.pods.iter().position(|pod| pod.name == name)
        && let Some(listener) = server
            .first_tls_listener()
            .filter(|_| server.credential.is_some())
    {
        // An address is sent as no name, which selects the server's usual certificate.
        let host = Host::parse("127.0.0.1");
        ports.push(Port {
            pod,
            number: listener.port,
            host,
        });
    }
    ports.retain(|port| objects.pods[port.pod].exists);
    ports
}
