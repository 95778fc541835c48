//! Writes an analysis out as the public [`Report`].

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::Analysis;
use super::draft::{Draft, Remedy};
use super::report::{End, Expiry, Fact, Finding, Link, NodeSummary, Report, Setting, Verdict};
use crate::cluster::{self, FileUse, Target, Trust};
use crate::config::origin::Origin;
use crate::layout::Role;
use crate::text::{count, join, some_of};
use crate::{Certificate, Severity};

impl Analysis<'_> {
    pub fn report(&self) -> Report {
        let cluster = self.blame.cluster;
        let mut numbers = HashMap::new();
        let (mut ends, mut urls) = (HashMap::new(), HashMap::new());
        let mut links = Vec::with_capacity(cluster.links.len());
        for (index, (link, outcome)) in
            cluster.links.iter().zip(&self.outcomes).enumerate().filter(|(_, (link, _))| link.weight.is_listed())
        {
            if outcome.verdict() != Verdict::Ok || !outcome.doubts.is_empty() {
                numbers.insert(index, links.len());
            }
            let client = ends
                .entry((Arc::as_ptr(&link.client).addr(), 0))
                .or_insert_with(|| self.client_end(&link.client))
                .clone();
            let server = match link.server() {
                Some(server) => {
                    let variant = link.server_credential().map_or(0, |own| Arc::as_ptr(own).addr())
                        + usize::from(link.client.token_key.is_some());
                    ends.entry((Arc::as_ptr(server).addr(), variant)).or_insert_with(|| self.server_end(link)).clone()
                }
                None => self.server_end(link),
            };
            let url = link
                .dial
                .as_ref()
                .map(|dial| urls.entry(&dial.url).or_insert_with(|| Arc::<str>::from(dial.url.to_string())).clone());
            let verdict = outcome.verdict();
            let (missing, works_until) = (
                outcome.missing.clone().filter(|_| verdict == Verdict::Unknown),
                outcome.until.filter(|_| verdict != Verdict::Fails),
            );
            links.push(Link {
                kind: link.kind,
                client,
                server,
                url,
                verdict,
                missing,
                works_until,
                predicted: None,
                observed: None,
            });
        }
        Report {
            at: self.blame.now,
            complete: cluster.is_complete(),
            live: false,
            findings: self.drafts.iter().map(|draft| self.finding(draft, &numbers)).collect(),
            links,
            nodes: node_summaries(cluster),
            members: Vec::new(),
            assumptions: self.assumptions(),
            next_expiry: self.next_expiry(),
        }
    }

    fn shown(&self, file: Option<&Arc<FileUse>>) -> Option<String> {
        file.map(|file| self.blame.cluster.snapshot.nodes[file.node].shown(&file.path))
    }

    fn client_end(&self, client: &cluster::Client) -> Arc<End> {
        Arc::new(End {
            node: self.blame.cluster.machines[client.node].name.to_string(),
            name: client.name.to_string(),
            presents: self.shown(client.credential.as_ref().map(|own| &own.cert).or(client.token_key.as_ref())),
            trusts: self.shown(client.trust.file()),
        })
    }

    fn server_end(&self, link: &cluster::Link) -> Arc<End> {
        Arc::new(match &link.target {
            Target::Known(server) => {
                let is_token = link.client.token_key.is_some();
                End {
                    node: self.blame.cluster.machines[server.node].name.to_string(),
                    name: server.program.name.to_string(),
                    presents: self.shown(link.server_credential().filter(|_| !is_token).map(|own| &own.cert)),
                    trusts: self.shown(if is_token { server.token_keys.first() } else { server.trust.file() }),
                }
            }
            Target::Absent(node) => {
                let name = match link.kind {
                    crate::LinkKind::EtcdPeer | crate::LinkKind::EtcdClient => "etcd",
                    crate::LinkKind::Kubelet => "kubelet",
                    _ => "kube-apiserver",
                };
                End { node: node.to_string(), name: name.into(), presents: None, trusts: None }
            }
        })
    }

    /// `numbers` maps the cluster's links to the report's.
    pub fn finding(&self, draft: &Draft, numbers: &HashMap<usize, usize>) -> Finding {
        let node = &self.blame.cluster.snapshot.nodes[draft.node];
        let shown = |path: &str| Some(node.shown(path)).filter(|_| !path.is_empty());
        let origin = &draft.origin;
        let named_by = (*origin != Origin::Found).then(|| Setting {
            path: origin.path().map(|path| node.shown(path)),
            line: origin.line(),
            name: origin.name(),
        });
        let handed_over = draft.remedies.iter().find_map(|remedy| self.owner_command(draft.node, remedy));
        let repairable = !draft.remedies.is_empty() && handed_over.is_none() && draft.severity == Severity::Error;
        let fix = match (handed_over, &draft.advice) {
            (Some(command), _) => format!("the installer owns this file: {command}"),
            _ if repairable && self.lacks_ca_keys(&draft.remedies) => {
                describe(&draft.remedies) + ". It needs the CA's key: give a control plane too"
            }
            _ if repairable => describe(&draft.remedies),
            (_, Some(advice)) => advice.clone(),
            _ => draft.rule.remedy().into(),
        };
        let [client_logs, server_logs] = draft.logs.clone();
        Finding {
            rule: draft.rule,
            severity: draft.severity,
            detail: draft.detail.into(),
            node: node.name.to_string(),
            path: shown(&draft.path),
            component: None,
            named_by,
            message: draft.message.clone(),
            evidence: draft.evidence.iter().map(|(label, value)| Fact::new(label, value)).collect(),
            links: draft.links.iter().filter_map(|index| numbers.get(index).copied()).collect(),
            client_logs,
            server_logs,
            repairable,
            fix,
        }
    }

    fn lacks_ca_keys(&self, remedies: &[Remedy]) -> bool {
        let has_key = |ca: &Certificate| self.blame.census.key_for(ca.public_key()).is_some();
        remedies.iter().any(|remedy| matches!(remedy, Remedy::Reissue(..)))
            && self.blame.cluster.machines.iter().all(|machine| !machine.is_control_plane())
            && !self.blame.authorities().iter().any(has_key)
    }

    fn assumptions(&self) -> Vec<String> {
        let cluster = self.blame.cluster;
        let assumed =
            cluster.machines.iter().filter(|machine| machine.programs.iter().any(|program| program.is_assumed));
        let assumed: Vec<_> = assumed.map(|machine| &machine.name).collect();
        let by_convention = (!assumed.is_empty()).then(|| {
            format!(
                "no configuration was found for {}, so roles come from the installer's file names",
                some_of(&assumed)
            )
        });
        cluster.assumptions.iter().cloned().chain(by_convention).collect()
    }

    fn next_expiry(&self) -> Option<Expiry> {
        let cluster = self.blame.cluster;
        let is_verified = cluster
            .machines
            .iter()
            .any(|machine| machine.api.as_ref().is_some_and(|api| matches!(api.to_kubelets.trust, Trust::File(_))));
        let leaves = cluster
            .credentials()
            .filter(|own| is_verified || own.role != Role::KubeletServer)
            .filter_map(|own| Some((own.leaf()?.not_after(), &own.cert)));
        let pools = cluster
            .files()
            .filter(|file| file.is_pool())
            .filter_map(|file| Some((file.material.certificates().map(|ca| ca.not_after()).max()?, file)));
        let (not_after, file) =
            leaves.chain(pools).filter(|(end, _)| *end >= self.blame.now).min_by_key(|(end, _)| *end)?;
        Some(Expiry { node: cluster.machines[file.node].name.to_string(), path: self.shown(Some(file))?, not_after })
    }
}

pub(super) fn node_summaries(cluster: &cluster::Cluster) -> Vec<NodeSummary> {
    let nodes = cluster.machines.iter().zip(&cluster.snapshot.nodes).map(|(machine, node)| NodeSummary {
        name: machine.name.to_string(),
        installer: machine.layouts.first().filter(|layout| !layout.markers.is_empty()).map(|layout| layout.name.into()),
        components: machine.programs.iter().map(|program| program.name.to_string()).collect(),
        reachable: node.facts.unreachable.is_none(),
    });
    nodes.collect()
}

fn describe(remedies: &[Remedy]) -> String {
    let (mut reissued, mut actions, mut restarts) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for remedy in remedies {
        let (file, action) = match remedy {
            Remedy::Reissue(credential, _) => {
                reissued.insert(credential.cert.place());
                (Some(&credential.cert), None)
            }
            Remedy::Restore(file) => (Some(file), Some("writes the file again")),
            Remedy::RestoreKey(credential) => (Some(&credential.key), Some("makes the pair whole")),
            Remedy::Trust { file, keep: true, .. } => (Some(file), Some("adds the cluster's CA")),
            Remedy::Trust { .. } => {
                return "restores the cluster's CA, and reissues what the other one signed; their readers must restart"
                    .into();
            }
            Remedy::Extend(_) => (None, Some("extends the CA with its key; its readers must restart")),
            Remedy::TokenKey(file, _) => (Some(file), Some("restores the cluster's key")),
        };
        actions.extend(action.map(String::from));
        let reader = file.filter(|file| !file.reloads).and_then(|file| file.reader.as_ref());
        restarts.extend(
            reader.filter(|reader| reader.kind != crate::layout::Kind::EtcdClient).map(|reader| reader.name.clone()),
        );
    }
    actions.extend((!reissued.is_empty()).then(|| format!("reissues {}", count(reissued.len(), "certificate"))));
    match (restarts.is_empty(), remedies.iter().any(|remedy| matches!(remedy, Remedy::Extend(_)))) {
        (_, true) => join(actions, ", "),
        (true, _) => format!("{}; no restart needed", join(actions, ", ")),
        _ => format!("{}; then restart {}", join(actions, ", "), join(restarts, ", ")),
    }
}
