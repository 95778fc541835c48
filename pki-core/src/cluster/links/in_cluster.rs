//! The links to the nodes that only the cluster's objects tell of.

use std::sync::Arc;

use super::api_servers::{indirect, link_to};
use super::router::Router;
use crate::cluster::client::Client;
use crate::cluster::file_use::Trust;
use crate::cluster::link::{ClusterLink, Dial, Importance, ObjectEnds, Target};
use crate::cluster::objects::{may_be_of_nodes, system};
use crate::config::url::Url;
use crate::model::{ClientKind, LinkKind, Origin};
use crate::snapshot::objects::{KubeletTrust, MetricsServer};
use crate::x509::Host;

impl Router<'_> {
    pub(super) fn link_from_objects(&mut self) {
        let Some(node) = &self.snapshot.objects else {
            return;
        };
        let Some(objects) = node
            .objects
            .as_ref()
            .filter(|_| may_be_of_nodes(self.machines, node))
        else {
            return;
        };
        for scraper in &objects.metrics_servers {
            self.link_metrics_server(scraper, &node.name);
        }
        // A control plane that joins later gets these names, so clients may dial them.
        let origin = Origin::written(
            &system::KUBEADM_CONFIG.into(),
            Default::default(),
            "certSANs",
        );
        for api in self.api_servers.clone() {
            let anyone = Arc::new(Client::unseen(
                api.server.node,
                ClientKind::Anyone,
                Trust::Unseen,
                Origin::Found,
            ));
            for name in objects
                .system
                .api_names
                .iter()
                .flatten()
                .filter(|name| !name.starts_with('*'))
            {
                let dial = indirect(Host::parse(name), &origin);
                self.add(link_to(&api.server, &anyone, dial, Importance::Possible));
            }
        }
    }

    /// It signs in with a token, and verifies kubelets as any pod verifies the API server.
    fn link_metrics_server(&mut self, scraper: &MetricsServer, source: &Arc<str>) {
        let pod_trust = self
            .machines
            .iter()
            .find_map(|machine| machine.pod_trust.as_ref());
        let (trust, lacks) = match (scraper.trust, pod_trust) {
            (KubeletTrust::Anything, _) => (Trust::Anything, None),
            (KubeletTrust::ClusterCa, Some(file)) => (Trust::File(file.clone()), None),
            _ => (
                Trust::Unseen,
                Some(format!("the CA file of {}", scraper.workload)),
            ),
        };
        let origin = Origin::in_object(&scraper.workload, "--kubelet-preferred-address-types");
        let name = ClientKind::Program("metrics-server".into());
        let client = Arc::new(Client::unseen(
            pod_trust.map_or(0, |file| file.node()),
            name,
            trust,
            origin.clone(),
        ));
        let ends = Arc::new(ObjectEnds {
            source: source.clone(),
            client: Some(scraper.workload.path().into()),
            lacks,
            ..ObjectEnds::default()
        });
        for machine in self.machines {
            let Some(kubelet) = &machine.kubelet else {
                continue;
            };
            let (host, is_guess) = match scraper.prefers_address {
                true => (machine.address().map(Host::Ip), false),
                false => (
                    Some(Host::parse(&machine.node_name)),
                    !machine.knows_node_name,
                ),
            };
            let dial = host.map(|host| Dial {
                is_guess,
                ..Dial::new(Url::https(host, kubelet.server.listens[0].port), &origin)
            });
            self.found.links.push(ClusterLink {
                dial: dial.map(Arc::new),
                objects: Some(ends.clone()),
                ..ClusterLink::new(
                    LinkKind::Kubelet,
                    &client,
                    Target::Known(kubelet.server.clone()),
                )
            });
        }
    }
}
