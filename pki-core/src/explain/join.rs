//! Joins a log with a cluster's files: the log selects the link, and the link's verdict names the file.

use super::clients::LoggedClient;
use super::context::LogContext;
use super::event::LogEvent;
use super::servers::LoggedServer;
use crate::check::{Analysis, Diagnostic, LinkFault, Rule, Verdict};
use crate::cluster::{Cluster, ClusterLink, FileKind};
use crate::config::objects::values;
use crate::config::url::Url;
use crate::layout::{Component, Role};
use crate::model::{ClientKind, LinkKind, ObjectKind, ObjectName, Severity};
use crate::x509::Host;

/// What a cluster's files say about a logged failure.
pub(super) struct FileEvidence<'a> {
    /// Those that would cause it.
    pub findings: Vec<&'a Diagnostic>,
    /// The log could mean some links, and they all work.
    pub links_work: bool,
    /// The log names a file, a node or an address, so it is not about some other connection of the same kind.
    pub is_pinned: bool,
}

struct CandidateLinks {
    /// In ascending order.
    indices: Vec<usize>,
    is_pinned: bool,
}

pub(super) fn evidence<'a>(
    analysis: &'a Analysis,
    event: &LogEvent,
    context: &LogContext,
) -> FileEvidence<'a> {
    let candidates = candidate_links(analysis.context.cluster, event, context);
    let links = &candidates.indices;
    let fails_as_logged = |link: &usize| {
        links.binary_search(link).is_ok()
            && analysis.judgements[*link]
                .failures
                .iter()
                .any(|fault| is_on_logged_side(&**fault, event))
    };
    let mut findings = Vec::new();
    for diagnostic in &analysis.diagnostics {
        if diagnostic.severity == Severity::Info || !could_cause(diagnostic.rule(), event) {
            continue;
        }
        let is_meant = match &event.path {
            Some(path) => *diagnostic.location.path == *path,
            None => diagnostic.links.iter().any(fails_as_logged),
        };
        if is_meant {
            findings.push(diagnostic);
        }
    }
    let works = |link: &usize| analysis.judgements[*link].verdict() == Verdict::Ok;
    FileEvidence {
        findings,
        links_work: !links.is_empty() && links.iter().all(works),
        is_pinned: candidates.is_pinned || event.path.is_some(),
    }
}

/// The links that the event could be about.
fn candidate_links(cluster: &Cluster, event: &LogEvent, context: &LogContext) -> CandidateLinks {
    let mut indices: Vec<usize> = (0..cluster.links.len()).collect();
    indices.retain(|index| {
        let link = &cluster.links[*index];
        fits_addresses(cluster, link, event) && fits_programs(link, event)
    });
    // An address says which server was dialled, and not that kubectl or a library ran on one of these nodes.
    let has_address =
        event.endpoint.is_some() || event.source.is_some() || event.missing_name.is_some();
    let mut is_pinned = has_address && (!event.leaves_the_nodes() || cluster.objects().is_some());
    // These clues may come from another part of the log, so one that fits no link is passed over.
    let mut prefer = |fits: &dyn Fn(&ClusterLink) -> bool| {
        if indices.iter().any(|index| fits(&cluster.links[*index])) {
            indices.retain(|index| fits(&cluster.links[*index]));
            is_pinned = true;
        }
    };
    if cluster.objects().is_some() {
        prefer(&|link| names_caller(link, &event.line));
    }
    if !event.by_server {
        if let Some(path) = &context.cert {
            prefer(&|link| presents_file(link, path));
        }
        if let Some(kubeconfig) = &context.kubeconfig {
            prefer(&|link| link.client.origin.is_in(kubeconfig));
        }
    }
    if let Some(writer) = event.writer.as_ref().or(context.writer.as_ref()) {
        let writer = Host::parse(writer);
        let is_writer = |node: usize| cluster.machines[node].names.contains(&writer);
        if event.by_server {
            prefer(&|link| link.server().is_some_and(|server| is_writer(server.node)));
        } else {
            prefer(&|link| is_writer(link.client.node));
        }
    }
    CandidateLinks { indices, is_pinned }
}

/// The API server quotes the name of a webhook or an APIService, and may give only the Service's address.
fn names_caller(link: &ClusterLink, line: &str) -> bool {
    let path = link
        .objects
        .as_ref()
        .and_then(|ends| ends.client.as_deref())
        .unwrap_or("");
    let Some((object, key)) = ObjectName::at(path) else {
        return false;
    };
    let name = key.and_then(values::webhook_of).unwrap_or(&object.name);
    line.contains(&format!("\"{name}\""))
        || object.kind == ObjectKind::ApiService && line.contains(name)
}

fn fits_programs(link: &ClusterLink, event: &LogEvent) -> bool {
    let fits_server = match event.server {
        None => true,
        Some(LoggedServer::Etcd) => link.kind.is_etcd(),
        Some(LoggedServer::ApiServer) => matches!(
            link.kind,
            LinkKind::ApiserverClient | LinkKind::ServiceAccount | LinkKind::FrontProxy
        ),
        Some(LoggedServer::Kubelet) => link.kind == LinkKind::Kubelet,
        Some(LoggedServer::AggregatedApi) => {
            matches!(link.kind, LinkKind::FrontProxy | LinkKind::Apiservice)
        }
        Some(LoggedServer::Webhook) => link.kind == LinkKind::Webhook,
        Some(LoggedServer::Ingress) => link.kind == LinkKind::Ingress,
        Some(_) => false,
    };
    fits_server
        && event
            .client
            .is_none_or(|client| is_dialled_by(link, client))
}

fn is_dialled_by(link: &ClusterLink, client: LoggedClient) -> bool {
    let kubeconfig = link.client.kubeconfig.as_ref().map(|file| file.kind);
    let has_role = |role| kubeconfig == Some(FileKind::Kubeconfig(role));
    let is_of_person = has_role(Role::Admin) || has_role(Role::SuperAdmin) || has_role(Role::User);
    match client {
        LoggedClient::EtcdPeer => link.kind == LinkKind::EtcdPeer,
        LoggedClient::Etcdctl => link.kind == LinkKind::EtcdClient,
        LoggedClient::ApiServer => link.client.name() == Component::ApiServer.name(),
        LoggedClient::Kubelet => has_role(Role::Kubelet),
        LoggedClient::ControllerManager => has_role(Role::ControllerManager),
        LoggedClient::Scheduler => has_role(Role::Scheduler),
        LoggedClient::Kubeadm => true,
        LoggedClient::MetricsServer => link.kind == LinkKind::Kubelet && link.objects.is_some(),
        LoggedClient::Pod | LoggedClient::NetworkPlugin => {
            link.kind == LinkKind::ServiceAccount || link.client.kind == ClientKind::Pods
        }
        // The others may read a person's kubeconfig, or dial any name that a server advertises.
        _ => is_of_person || link.client.kind == ClientKind::Anyone,
    }
}

fn presents_file(link: &ClusterLink, path: &str) -> bool {
    let credential = link.client.credential.as_ref();
    credential.is_some_and(|credential| **credential.cert.path() == *path)
}

fn fits_addresses(cluster: &Cluster, link: &ClusterLink, event: &LogEvent) -> bool {
    if let Some(url) = &event.endpoint
        && !leads_to(cluster, link, url)
    {
        return false;
    }
    if let Some(source) = &event.source
        && !may_be_node(cluster, link.client.node, source)
    {
        return false;
    }
    match &event.missing_name {
        Some(name) if event.is_only(Rule::SanMissing) => link.host() == Some(name),
        _ => true,
    }
}

/// Whether the link dials `url`, or its server listens there.
fn leads_to(cluster: &Cluster, link: &ClusterLink, url: &Url) -> bool {
    if let Some(dial) = &link.dial
        && dial.url.address() == url.address()
    {
        return true;
    }
    let Some(server) = link.server() else {
        return false;
    };
    // The API server may log the address of the Service or of a pod in place of the name that it verifies.
    if link.objects.is_some() && cluster.objects().is_some() {
        return url.host.ip().is_some() && link.kind != LinkKind::Ingress;
    }
    link.kind != LinkKind::ServiceAccount
        && may_be_node(cluster, server.node, &url.host)
        && server
            .listens
            .iter()
            .any(|listener| listener.port == url.port)
}

/// Loopback may be any node.
fn may_be_node(cluster: &Cluster, node: usize, host: &Host) -> bool {
    let mut pods = cluster
        .objects()
        .into_iter()
        .flat_map(|objects| &objects.pods);
    pods.any(|pod| pod.address.ip.is_some() && pod.address.ip == host.ip())
        || host.is_loopback()
        || cluster.machines[node].names.contains(host)
}

fn is_on_logged_side(fault: &dyn LinkFault, event: &LogEvent) -> bool {
    match (fault.as_rejected(), event.faulty_side()) {
        (Some(rejected), Some(side)) => rejected.side == side,
        _ => true,
    }
}

/// A log shows a symptom, which the files may know under the rule of its root cause.
fn could_cause(rule: Rule, event: &LogEvent) -> bool {
    let symptoms: &[Rule] = match rule {
        Rule::CaMismatch | Rule::WeakAlgorithm | Rule::NotACa => &[Rule::UnknownAuthority],
        Rule::UnknownAuthority => &[Rule::CaMismatch],
        Rule::CnOnly => &[Rule::SanMissing],
        Rule::SanMissing => &[Rule::PeerIpNotInSan, Rule::CnOnly],
        Rule::PeerIpNotInSan | Rule::Revoked | Rule::SchemeMismatch => &[Rule::ConnectionClosed],
        _ => &[],
    };
    event
        .causes
        .iter()
        .any(|logged| *logged == rule || symptoms.contains(logged))
}
