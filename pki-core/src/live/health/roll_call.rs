//! Asks every member of etcd whether it serves, those on nodes that were not given too.

use crate::cluster::Target;
use crate::config::url::Url;
use crate::live::dial::connector::Connector;
use crate::live::dial::dialler::Dialler;
use crate::live::dial::etcd::{self, MemberEntry};
use crate::model::LinkKind;

#[derive(Default)]
pub(crate) struct RollCall<'a> {
    pub serving: Vec<ServingMember<'a>>,
    /// The members that etcd lists, and that do not serve or cannot be asked.
    pub silent: Vec<String>,
}

pub(crate) struct ServingMember<'a> {
    /// With a certificate that it admits.
    pub dialler: Dialler<'a>,
    pub cluster_id: u64,
    member_id: u64,
}

impl<'a> RollCall<'a> {
    pub fn take(connector: &Connector<'a>) -> RollCall<'a> {
        let mut roll_call = RollCall::default();
        for ways in first_contacts(connector) {
            if let Some(member) = ways.into_iter().find_map(ask) {
                roll_call.add(member);
            }
        }
        for (dialler, list) in roll_call.member_lists() {
            for entry in list {
                roll_call.call(&dialler, &entry);
            }
        }
        roll_call
    }

    /// That of each etcd cluster, with the way to a member that told it.
    pub fn member_lists(&self) -> Vec<(Dialler<'a>, Vec<MemberEntry>)> {
        let mut lists = Vec::new();
        let mut clusters = Vec::new();
        for member in &self.serving {
            if !clusters.contains(&member.cluster_id)
                && let Ok(list) = etcd::member_list(&member.dialler)
            {
                clusters.push(member.cluster_id);
                lists.push((member.dialler.clone(), list.entries));
            }
        }
        lists
    }

    fn has(&self, member_id: u64) -> bool {
        self.serving
            .iter()
            .any(|known| known.member_id == member_id)
    }

    fn add(&mut self, member: ServingMember<'a>) {
        if !self.has(member.member_id) {
            self.serving.push(member);
        }
    }

    /// Dials `entry` from where `model` starts, and with its certificate.
    fn call(&mut self, model: &Dialler<'a>, entry: &MemberEntry) {
        for url in entry.client_urls.iter().filter_map(|url| Url::parse(url)) {
            if !self.has(entry.id) {
                let dialler =
                    Dialler::new(model.via, url, model.timeout).presenting(model.cert.clone());
                ask(dialler).into_iter().for_each(|member| self.add(member));
            }
        }
        if !self.has(entry.id) {
            let is_named = !entry.name.is_empty();
            self.silent.push(if is_named {
                entry.name.clone()
            } else {
                entry.peer_urls.join(",")
            });
        }
    }
}

fn ask(dialler: Dialler) -> Option<ServingMember> {
    let status = etcd::status(&dialler).ok()?;
    status.has_leader().then_some(ServingMember {
        dialler,
        cluster_id: status.cluster_id,
        member_id: status.member_id,
    })
}

/// For each member that the files name, the ways to try.
fn first_contacts<'a>(connector: &Connector<'a>) -> Vec<Vec<Dialler<'a>>> {
    let mut contacts = Vec::new();
    for member in connector.etcd_members() {
        let Some(port) = connector.for_server(&member.clients) else {
            continue;
        };
        let mut certs: Vec<_> = connector
            .client_certs_for(&member.clients)
            .into_iter()
            .map(Some)
            .collect();
        certs.push(None);
        contacts.push(
            certs
                .into_iter()
                .map(|cert| port.presenting(cert))
                .collect(),
        );
    }
    for link in &connector.cluster.links {
        let (Target::Absent(_), Some(dial)) = (&link.target, &link.dial) else {
            continue;
        };
        let mut url = dial.url.clone();
        if link.kind == LinkKind::EtcdPeer {
            // The settings name only its peer port, so its client port is taken to be like this node's.
            let own = connector.cluster.machines[link.client.node].etcd.first();
            url.port = own
                .and_then(|own| own.clients.listens.first())
                .map_or(url.port, |own| own.port);
        }
        if link.kind.is_etcd() {
            contacts.push(Vec::from_iter(connector.for_client(&link.client, url)));
        }
    }
    contacts
}
