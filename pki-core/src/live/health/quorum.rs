//! Who votes in etcd, by etcd's own list. `--initial-cluster` only says who did when a member first started.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::endpoints::ask_etcd;
use super::observation::Observation;
use super::observer::Observer;
use crate::cluster::{ClusterLink, EtcdMember, Target};
use crate::config::url::Url;
use crate::live::dial::dialler::Dialler;
use crate::live::dial::etcd::{self, MemberEntry};
use crate::live::dial::tls::ClientCert;
use crate::model::LinkKind;
use crate::plan::schedule::{EtcdCluster, Health, UnseenVoter};

/// A member on one of the nodes given.
#[derive(Clone, Copy)]
pub(crate) struct ObservedMember<'a> {
    pub member: &'a EtcdMember,
    pub observation: &'a Observation,
}

impl ObservedMember<'_> {
    /// Its entry in etcd's list: by the identifier that it told, or else by its address, or else by its name.
    fn find_in<'l>(&self, list: &'l [MemberEntry]) -> Option<&'l MemberEntry> {
        if let Some(status) = &self.observation.status {
            return list.iter().find(|entry| entry.id == status.member_id);
        }
        let advertised = &self.member.peers.advertised;
        let by_address = list
            .iter()
            .find(|entry| parse_urls(&entry.peer_urls).any(|url| advertised.contains(&url)));
        let by_name = list.iter().find(|entry| *entry.name == *self.member.name);
        by_address.or(by_name)
    }
}

impl Observer<'_> {
    /// Enters in `etcd` who votes and who leads. `members` are its members, in its order.
    pub fn count_voters(&self, etcd: &mut EtcdCluster, members: &[ObservedMember]) {
        let Some(first) = members.first() else {
            return;
        };
        let unseen = match self.member_list(members) {
            Some(list) => mark_voters(etcd, members, list),
            None => self.absent_peers(first.member),
        };
        let sources = self.connector.sources;
        etcd.unseen_voters = sources.each(&unseen, |entry| self.unseen_voter(entry, first.member));
    }

    /// The names of the members that etcd lists, learners too, on nodes that were not given.
    pub fn members_not_given(&self) -> BTreeSet<String> {
        let members: Vec<&EtcdMember> = self.connector.etcd_members().collect();
        let observations = self.connector.sources.each(&members, |member| {
            self.observe(member.peers.node, &member.peers.program)
        });
        let mut given = Vec::new();
        for (member, observation) in members.into_iter().zip(&observations) {
            given.push(ObservedMember {
                member,
                observation,
            });
        }
        let mut missing = BTreeSet::new();
        // Each is asked, since the nodes may run several etcd clusters.
        for asked in &given {
            match self.member_list(&[*asked]) {
                Some(list) => missing.extend(names_not_given(&list, &given)),
                None => {
                    let absent = self.absent_peers(asked.member);
                    missing.extend(absent.into_iter().map(|entry| entry.name));
                }
            }
        }
        missing
    }

    /// An etcd on nodes that were not given, as one voter that is sound if any endpoint admits its API server.
    pub fn external_etcd(&self) -> Option<UnseenVoter> {
        let mut diallers = Vec::new();
        for link in &self.connector.cluster.links {
            if self.is_from_api_server_to_etcd(link)
                && let Some(dial) = &link.dial
            {
                diallers.extend(self.connector.for_client(&link.client, dial.url.clone()));
            }
        }
        if diallers.is_empty() {
            return None;
        }
        let works = self
            .connector
            .sources
            .each(&diallers, |dialler| dialler.get_version().works());
        let is_sound = works.contains(&true);
        let health = if is_sound {
            Health::Serving
        } else {
            Health::Unknown
        };
        Some(UnseenVoter { health, is_sound })
    }

    fn is_from_api_server_to_etcd(&self, link: &ClusterLink) -> bool {
        let Some(api) = &self.connector.cluster.machines[link.client.node].api else {
            return false;
        };
        link.kind == LinkKind::EtcdClient && *api.server.program.name == *link.client.name()
    }

    /// The list of the first of `members` that tells it. Those that serve know best.
    fn member_list(&self, members: &[ObservedMember]) -> Option<Vec<MemberEntry>> {
        let from_serving = members
            .iter()
            .find_map(|observed| self.list_from_client_port(observed));
        from_serving.or_else(|| {
            members
                .iter()
                .find_map(|observed| self.list_from_peer_port(observed))
        })
    }

    fn list_from_client_port(&self, observed: &ObservedMember) -> Option<Vec<MemberEntry>> {
        let ObservedMember {
            member,
            observation,
        } = observed;
        if observation.status.is_none() || observation.health != Health::Serving {
            return None;
        }
        let mut dialler = self.connector.for_server(&member.clients)?;
        dialler.cert = observation.admitted_cert.clone();
        Some(etcd::member_list(&dialler).ok()?.entries)
    }

    fn list_from_peer_port(&self, observed: &ObservedMember) -> Option<Vec<MemberEntry>> {
        let ObservedMember {
            member,
            observation,
        } = observed;
        if observation.health == Health::Down {
            return None;
        }
        let dialler = self.connector.for_server(&member.peers)?;
        let mut certs = vec![
            member
                .dialler
                .credential
                .as_deref()
                .and_then(ClientCert::of),
        ];
        certs.extend(
            self.before
                .client_certs_for(&member.peers)
                .into_iter()
                .map(Some),
        );
        certs
            .into_iter()
            .find_map(|cert| etcd::member_list_from_peer_port(&dialler.presenting(cert)))
    }

    /// The peers that the settings of `member` name and that were not given, for when etcd tells no list.
    fn absent_peers(&self, member: &EtcdMember) -> Vec<MemberEntry> {
        // The settings name only their peer ports, so their client ports are taken to be like this member's.
        let client_port = member.clients.listens.first().map_or(2379, |url| url.port);
        let mut entries = Vec::new();
        for link in &self.connector.cluster.links {
            if Arc::ptr_eq(&link.client, &member.dialler)
                && let Target::Absent(name) = &link.target
                && let Some(dial) = &link.dial
            {
                let client_url = Url {
                    port: client_port,
                    ..dial.url.clone()
                };
                entries.push(MemberEntry {
                    id: 0,
                    name: name.to_string(),
                    peer_urls: vec![dial.url.to_string()],
                    client_urls: vec![client_url.to_string()],
                    is_learner: false,
                });
            }
        }
        entries
    }

    /// Asks a member that was not given, from the node of one that was.
    fn unseen_voter(&self, entry: &MemberEntry, from: &EtcdMember) -> UnseenVoter {
        let peer_port = self.dial_as_peer(from, &entry.peer_urls);
        let is_sound = peer_port
            .as_ref()
            .is_some_and(|port| port.get("/version").works());
        let health = match self.dial_as_peer(from, &entry.client_urls) {
            Some(mut client_port) => {
                // The client port may have another CA than the one that peers trust.
                client_port.roots = None;
                let certs = self.client_certs_for(&from.clients);
                ask_etcd(&client_port, peer_port.as_ref(), &certs).health
            }
            // A member tells its client URLs when it first joins a quorum.
            None if entry.client_urls.is_empty() => Health::NotServing,
            None => Health::Unknown,
        };
        UnseenVoter { health, is_sound }
    }

    /// A loopback URL would lead back to `from`'s own node, so it counts only if the whole cluster lives there.
    fn dial_as_peer(&self, from: &EtcdMember, urls: &[String]) -> Option<Dialler<'_>> {
        let is_on_one_node = from
            .peers
            .advertised
            .iter()
            .all(|url| url.host.is_loopback());
        let url = parse_urls(urls).find(|url| is_on_one_node || !url.host.is_loopback())?;
        self.connector.for_client(&from.dialler, url)
    }
}

fn parse_urls(urls: &[String]) -> impl Iterator<Item = Url> {
    urls.iter().filter_map(|url| Url::parse(url))
}

/// Enters in `etcd` what `list` says of its members, and returns the voters that are left over.
fn mark_voters(
    etcd: &mut EtcdCluster,
    members: &[ObservedMember],
    mut list: Vec<MemberEntry>,
) -> Vec<MemberEntry> {
    for (scheduled, observed) in etcd.members.iter_mut().zip(members) {
        let status = observed.observation.status.as_ref();
        scheduled.is_leader = status.is_some_and(|status| status.is_leader());
        match observed.find_in(&list) {
            Some(&MemberEntry { id, is_learner, .. }) => {
                scheduled.votes = !is_learner;
                list.retain(|entry| entry.id != id);
            }
            None => scheduled.votes = false,
        }
    }
    list.retain(|entry| !entry.is_learner);
    list
}

fn names_not_given(list: &[MemberEntry], given: &[ObservedMember]) -> Vec<String> {
    let given_ids: Vec<u64> = given
        .iter()
        .filter_map(|observed| Some(observed.find_in(list)?.id))
        .collect();
    let mut names = Vec::new();
    for entry in list.iter().filter(|entry| !given_ids.contains(&entry.id)) {
        if entry.name.is_empty() {
            names.push(entry.peer_urls.join(","));
        } else {
            names.push(entry.name.clone());
        }
    }
    names
}

#[cfg(all(test, feature = "unstable"))]
mod tests {
    use super::*;
    use crate::cluster::Cluster;
    use crate::live::dial::etcd::MemberStatus;
    use crate::plan::process_table::ProcessTable;
    use crate::time::Time;
    use crate::unstable::Sample;
    use crate::x509::KeyAlgorithm;

    fn entry(id: u64, name: &str, host: &str, is_learner: bool) -> MemberEntry {
        MemberEntry {
            id,
            name: name.into(),
            peer_urls: vec![format!("https://{host}:2380")],
            client_urls: Vec::new(),
            is_learner,
        }
    }

    #[test]
    fn etcds_list_decides_who_votes_and_who_is_missing() {
        let sample = Sample::kubeadm(
            Time::now(),
            KeyAlgorithm::EcdsaP256,
            "10.0.0.",
            "k8s.test",
            4,
            0,
        )
        .unwrap();
        let snapshot = sample.sources().read().unwrap();
        let cluster = Cluster::derive(&snapshot);
        let status = MemberStatus {
            version: "3.5.0".into(),
            member_id: 1,
            cluster_id: 9,
            leader_id: 1,
        };
        let leader = Observation::of_status(status, None);
        let silent = Observation::unreachable();
        let observed = |node: usize, observation| ObservedMember {
            member: &cluster.machines[node].etcd[0],
            observation,
        };
        let members = [
            observed(0, &leader),
            observed(1, &silent),
            observed(2, &silent),
            observed(3, &silent),
        ];
        // cp1 is found by its identifier, cp2 by its address and cp3 by its name. cp4 was removed.
        let list = vec![
            entry(1, "renamed", "10.9.9.1", false),
            entry(2, "other", "10.0.0.12", true),
            entry(3, "cp3", "10.9.9.3", false),
            entry(5, "cp5", "10.0.0.15", false),
            entry(6, "", "10.0.0.16", true),
        ];
        assert_eq!(
            names_not_given(&list, &members),
            ["cp5", "https://10.0.0.16:2380"]
        );

        let mut etcd = ProcessTable::new(&cluster, &[]).state.etcd.remove(0);
        let unseen = mark_voters(&mut etcd, &members, list);
        let roles: Vec<_> = etcd
            .members
            .iter()
            .map(|member| (member.votes, member.is_leader))
            .collect();
        assert_eq!(
            roles,
            [(true, true), (false, false), (true, false), (false, false)]
        );
        let unseen_ids: Vec<u64> = unseen.iter().map(|entry| entry.id).collect();
        assert_eq!(unseen_ids, [5]);
    }
}
