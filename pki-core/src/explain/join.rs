//! Joins a log with a cluster's files: the log selects the link, and the link's verdict names the file.

use super::context::LogContext;
use super::event::LogEvent;
use crate::check::{Analysis, Diagnostic, LinkFault, Rule, Verdict};
use crate::cluster::{Cluster, ClusterLink};
use crate::config::url::Url;
use crate::model::{LinkKind, Severity};
use crate::x509::Host;

/// What a cluster's files say about a logged failure.
pub(super) enum FileEvidence<'a> {
    /// At least one.
    Findings(Vec<&'a Diagnostic>),
    /// Every link that the log could mean works.
    LinksWork,
    Nothing,
}

pub(super) fn evidence<'a>(
    analysis: &'a Analysis,
    event: &LogEvent,
    context: &LogContext,
) -> FileEvidence<'a> {
    let links = candidate_links(analysis.context.cluster, event, context);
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
    if !findings.is_empty() {
        FileEvidence::Findings(findings)
    } else if !links.is_empty() && links.iter().all(works) {
        FileEvidence::LinksWork
    } else {
        FileEvidence::Nothing
    }
}

/// The indices of the links that the event could be about, in ascending order.
fn candidate_links(cluster: &Cluster, event: &LogEvent, context: &LogContext) -> Vec<usize> {
    let mut links: Vec<usize> = (0..cluster.links.len()).collect();
    links.retain(|index| fits_addresses(cluster, &cluster.links[*index], event));
    // These clues may come from another part of the log, so one that fits no link is passed over.
    let mut prefer = |fits: &dyn Fn(&ClusterLink) -> bool| {
        if links.iter().any(|index| fits(&cluster.links[*index])) {
            links.retain(|index| fits(&cluster.links[*index]));
        }
    };
    if !event.by_server {
        if let Some(path) = &context.cert {
            prefer(&|link| presents_file(link, path));
        }
        let kubeconfig = context.kubeconfig.as_deref();
        prefer(&|link| link.client.origin.path().map(|path| &**path) == kubeconfig);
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
    links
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
    link.kind != LinkKind::ServiceAccount
        && may_be_node(cluster, server.node, &url.host)
        && server
            .listens
            .iter()
            .any(|listener| listener.port == url.port)
}

/// Loopback may be any node.
fn may_be_node(cluster: &Cluster, node: usize, host: &Host) -> bool {
    host.is_loopback() || cluster.machines[node].names.contains(host)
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
