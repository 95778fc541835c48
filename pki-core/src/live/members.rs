//! Holds etcd's own list of members against the nodes' settings.

use std::sync::Arc;

use super::etcd;
use super::exchange::Dialler;
use super::reach::Reach;
use crate::cluster::Link;
use crate::config::url::Url;
use crate::text::some_of;
use crate::{Finding, Member, Rule, Severity, parallel};

pub(super) fn list(reach: &Reach, findings: &mut Vec<Finding>) -> Vec<Member> {
    let known: Vec<_> = reach.cluster.machines.iter().flat_map(|machine| &machine.etcd).collect();
    let ask = |member: &&crate::cluster::EtcdMember| {
        let dialler = reach.server(&member.clients)?;
        let mut pairs = reach.pairs_for(&member.clients).into_iter().map(Some).chain([None]);
        let dialler = pairs
            .by_ref()
            .map(|pair| Dialler { pair, ..dialler.clone() })
            .map(|own| (own.greet(), own))
            .take_while(|(exchange, _)| exchange.was_answered())
            .find(|(exchange, _)| exchange.works())?
            .1;
        // A learner does not tell the list.
        Some((etcd::status(&dialler).ok()?, etcd::members(&dialler).unwrap_or_default()))
    };
    let answers = parallel::map(&known, 16, ask);
    let mut all: Vec<Member> = Vec::new();
    for mut member in answers.iter().flatten().flat_map(|(_, members)| members.clone()) {
        let statuses = || {
            answers
                .iter()
                .flatten()
                .map(|(status, _)| status)
                .filter(|status| format!("{:x}", status.cluster) == member.cluster_id)
        };
        let version =
            statuses().find(|status| format!("{:x}", status.member) == member.id).map(|status| status.version.clone());
        (member.is_leader, member.version) =
            (statuses().any(|status| format!("{:x}", status.leader) == member.id), version);
        all.extend(
            Some(member.clone())
                .filter(|_| all.iter().all(|other| (&other.id, &other.cluster_id) != (&member.id, &member.cluster_id))),
        );
    }
    for member in &all {
        let urls: Vec<_> = member.peer_urls.iter().filter_map(|url| Url::parse(url)).collect();
        let own = known
            .iter()
            .find(|own| own.peers.advertised.iter().any(|url| urls.contains(url)))
            .or_else(|| known.iter().find(|own| *own.name == member.name));
        let warn = |rule, detail, node: &str, message| Finding {
            severity: Severity::Warning,
            ..Finding::plain(rule, detail, node, message)
        };
        findings.extend(match own {
            None => Some(Finding {
                severity: Severity::Info,
                fix: "give that node too, or `etcdctl member remove` it if it is gone".into(),
                ..warn(
                    Rule::Unreachable,
                    "member-not-given",
                    &member.name,
                    format!("etcd has a member at {} that is not among the nodes given", some_of(&urls)),
                )
            }),
            Some(own)
                if !own.peers.advertised.is_empty() && !urls.iter().all(|url| own.peers.advertised.contains(url)) =>
            {
                let (node, advertised) =
                    (&reach.cluster.machines[own.peers.node].name, crate::text::join(&own.peers.advertised, ","));
                let fix =
                    format!("etcdctl member update {} --peer-urls={}", member.id, crate::text::shell_word(&advertised));
                Some(Finding {
                    fix,
                    ..warn(
                        Rule::ConfigConflict,
                        "peer-url",
                        node,
                        format!(
                            "the others dial {} at {}, and its settings say {advertised}",
                            member.name,
                            some_of(&urls)
                        ),
                    )
                })
            }
            _ => None,
        });
    }
    for (own, (status, _)) in known.iter().zip(&answers).filter_map(|(own, answer)| Some((own, answer.as_ref()?))) {
        let peers =
            reach.cluster.links.iter().filter(|link| Arc::ptr_eq(&link.client, &own.dialler)).filter_map(Link::server);
        let of_peers: Vec<_> = peers
            .filter_map(|peer| answers[known.iter().position(|other| Arc::ptr_eq(&other.peers, peer))?].as_ref())
            .collect();
        if !of_peers.is_empty() && of_peers.iter().all(|(other, _)| other.cluster != status.cluster) {
            let message = format!(
                "{} belongs to etcd cluster {:x}, and its peers to {:x}",
                own.name, status.cluster, of_peers[0].0.cluster
            );
            let finding =
                Finding::plain(Rule::NotPki, "cluster-id", &reach.cluster.machines[own.peers.node].name, message);
            findings.push(Finding {
                fix: "its data directory is from another cluster: move it away, and add the member again".into(),
                ..finding
            });
        }
    }
    all
}
