//! Holds etcd's own list of members against the nodes' settings.

use std::sync::Arc;

use crate::check::rules::connection::Unreachable;
use crate::check::rules::other::NotPki;
use crate::check::rules::settings::ConfigConflict;
use crate::check::{Finding, Member};
use crate::cluster::{Cluster, EtcdMember};
use crate::config::url::Url;
use crate::live::dial::connector::Connector;
use crate::live::dial::dialler::Dialler;
use crate::live::dial::etcd::{self, MemberStatus, hex_id};
use crate::model::Severity;
use crate::parallel;
use crate::text::{join, shell_word, some_of};

const MEMBERS_AT_ONCE: usize = 16;

/// What the members on the nodes given say.
pub(super) struct EtcdAnswers<'a> {
    cluster: &'a Cluster<'a>,
    given: Vec<&'a EtcdMember>,
    /// Of those that answered.
    answers: Vec<MemberAnswer<'a>>,
}

struct MemberAnswer<'a> {
    member: &'a EtcdMember,
    status: MemberStatus,
    /// Empty from a learner, which does not tell the list.
    list: Vec<Member>,
}

impl<'a> EtcdAnswers<'a> {
    pub fn ask(connector: &Connector<'a>) -> EtcdAnswers<'a> {
        let given: Vec<&EtcdMember> = connector.etcd_members().collect();
        let answers = parallel::map(&given, MEMBERS_AT_ONCE, |&member| {
            let dialler = admitted_dialler(connector, member)?;
            let status = etcd::status(&dialler).ok()?;
            let list = match etcd::member_list(&dialler) {
                Ok(list) => list.into_members(),
                Err(_) => Vec::new(),
            };
            Some(MemberAnswer {
                member,
                status,
                list,
            })
        });
        EtcdAnswers {
            cluster: connector.cluster,
            given,
            answers: answers.into_iter().flatten().collect(),
        }
    }

    /// Each member that any list holds, once.
    pub fn members(&self) -> Vec<Member> {
        let mut members: Vec<Member> = Vec::new();
        for listed in self.answers.iter().flat_map(|answer| &answer.list) {
            let is_known = members
                .iter()
                .any(|known| known.id == listed.id && known.cluster_id == listed.cluster_id);
            if !is_known {
                members.push(self.with_status(listed.clone()));
            }
        }
        members
    }

    fn with_status(&self, mut member: Member) -> Member {
        for MemberAnswer { status, .. } in &self.answers {
            if hex_id(status.cluster_id) != member.cluster_id {
                continue;
            }
            if hex_id(status.leader_id) == member.id {
                member.is_leader = true;
            }
            if hex_id(status.member_id) == member.id && member.version.is_none() {
                member.version = Some(status.version.clone());
            }
        }
        member
    }

    pub fn findings(&self, members: &[Member]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for listed in members {
            let peer_urls: Vec<Url> = listed
                .peer_urls
                .iter()
                .filter_map(|url| Url::parse(url))
                .collect();
            match self.find_given(&listed.name, &peer_urls) {
                Some(given) => findings.extend(self.wrong_peer_url(given, listed, &peer_urls)),
                None => findings.push(member_not_given(self.cluster, listed, &peer_urls)),
            }
        }
        for answer in &self.answers {
            findings.extend(self.wrong_cluster(answer));
        }
        findings
    }

    fn find_given(&self, name: &str, peer_urls: &[Url]) -> Option<&'a EtcdMember> {
        let by_url = self.given.iter().find(|member| {
            member
                .peers
                .advertised
                .iter()
                .any(|url| peer_urls.contains(url))
        });
        let by_name = self.given.iter().find(|member| *member.name == *name);
        by_url.or(by_name).copied()
    }

    fn wrong_peer_url(
        &self,
        given: &EtcdMember,
        listed: &Member,
        peer_urls: &[Url],
    ) -> Option<Finding> {
        let advertised = &given.peers.advertised;
        if advertised.is_empty() || peer_urls.iter().all(|url| advertised.contains(url)) {
            return None;
        }
        let advertised = join(advertised, ",");
        let message = format!(
            "the others dial {} at {}, and its settings say {advertised}",
            listed.name,
            some_of(peer_urls)
        );
        Some(Finding {
            severity: Severity::Warning,
            fix: format!(
                "etcdctl member update {} --peer-urls={}",
                listed.id,
                shell_word(&advertised)
            ),
            ..Finding::new(ConfigConflict::PeerUrl, self.node_of(given), message)
        })
    }

    /// A member whose cluster is not that of any peer that answered.
    fn wrong_cluster(&self, answer: &MemberAnswer) -> Option<Finding> {
        let cluster_id = answer.status.cluster_id;
        let of_peers = self.cluster_ids_of_peers(answer.member);
        if of_peers.contains(&cluster_id) {
            return None;
        }
        let message = format!(
            "{} belongs to etcd cluster {cluster_id:x}, and its peers to {:x}",
            answer.member.name,
            of_peers.first()?
        );
        Some(Finding {
            fix:
                "its data directory is from another cluster: move it away, and add the member again"
                    .into(),
            ..Finding::new(NotPki::ClusterId, self.node_of(answer.member), message)
        })
    }

    fn cluster_ids_of_peers(&self, member: &EtcdMember) -> Vec<u64> {
        let mut ids = Vec::new();
        for link in &self.cluster.links {
            if Arc::ptr_eq(&link.client, &member.dialler)
                && let Some(peer) = link.server()
                && let Some(answer) = self
                    .answers
                    .iter()
                    .find(|answer| Arc::ptr_eq(&answer.member.peers, peer))
            {
                ids.push(answer.status.cluster_id);
            }
        }
        ids
    }

    fn node_of(&self, member: &EtcdMember) -> &str {
        &self.cluster.machines[member.peers.node].name
    }
}

/// Tries the certificates at hand on the member's client port, and then none.
fn admitted_dialler<'a>(connector: &Connector<'a>, member: &EtcdMember) -> Option<Dialler<'a>> {
    let anonymous = connector.for_server(&member.clients)?;
    let certs = connector.client_certs_for(&member.clients);
    for cert in certs.into_iter().map(Some).chain([None]) {
        let dialler = anonymous.presenting(cert);
        let exchange = dialler.get_version();
        if !exchange.was_answered() {
            return None;
        }
        if exchange.works() {
            return Some(dialler);
        }
    }
    None
}

fn member_not_given(cluster: &Cluster, listed: &Member, peer_urls: &[Url]) -> Finding {
    let urls = some_of(peer_urls);
    let mut machines = cluster.machines.iter();
    let host = machines.find(|machine| {
        peer_urls
            .iter()
            .any(|url| machine.names.contains(&url.host))
    });
    let (message, fix) = match host {
        Some(machine) => (
            format!(
                "etcd has a member at {urls}, and kubepki finds nothing on {} that starts it",
                machine.name
            ),
            "start it from a unit or a static pod; `etcdctl member remove` it only if it is gone",
        ),
        None => (
            format!("etcd has a member at {urls} that is not among the nodes given"),
            "give that node too, or `etcdctl member remove` it if it is gone",
        ),
    };
    Finding {
        severity: Severity::Info,
        fix: fix.into(),
        ..Finding::new(Unreachable::MemberNotGiven, &listed.name, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn a_member_on_a_given_node_is_not_called_missing() {
        let snapshot = fixture::kubeadm(1).sources().read().unwrap();
        let cluster = Cluster::derive(&snapshot);
        let listed = Member {
            name: "new".into(),
            id: "1".into(),
            cluster_id: "2".into(),
            peer_urls: Vec::new(),
            client_urls: Vec::new(),
            version: None,
            is_leader: false,
        };
        let message =
            |url| member_not_given(&cluster, &listed, &[Url::parse(url).unwrap()]).message;
        assert!(message("https://10.88.0.11:2480").ends_with("nothing on cp1 that starts it"));
        assert!(message("https://10.88.0.99:2380").ends_with("not among the nodes given"));
    }
}
