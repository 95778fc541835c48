//! Joins a log with a cluster's files: the log selects the link, and the link's verdict names the file.

use super::clues::Surroundings;
use super::scan::Sighting;
use crate::check::Analysis;
use crate::check::draft::Draft;
use crate::check::judge::Cause;
use crate::cluster::{Cluster, Link};
use crate::x509::Host;
use crate::{LinkKind, Rule, Severity, Usage, Verdict};

pub(super) enum Match<'a> {
    Findings(Vec<&'a Draft>),
    /// The files say that every link the log could mean works.
    Works,
    Nothing,
}

pub(super) fn select<'a>(analysis: &'a Analysis, sighting: &Sighting, around: &Surroundings) -> Match<'a> {
    let cluster = analysis.blame.cluster;
    let mut chosen: Vec<usize> =
        (0..cluster.links.len()).filter(|index| fits_addresses(cluster, &cluster.links[*index], sighting)).collect();
    // These clues may come from another part of the log, so each only narrows a choice that it leaves non-empty.
    let mut prefer = |holds: &dyn Fn(&Link) -> bool| {
        if chosen.iter().any(|index| holds(&cluster.links[*index])) {
            chosen.retain(|index| holds(&cluster.links[*index]));
        }
    };
    if !sighting.by_server {
        prefer(&|link| {
            link.client.credential.as_ref().is_some_and(|own| Some(&*own.cert.path) == around.cert.as_deref())
        });
        prefer(&|link| link.client.origin.path().map(|path| &**path) == around.kubeconfig.as_deref());
    }
    if let Some(writer) = sighting.writer.as_ref().or(around.writer.as_ref()).map(|name| Host::parse(name)) {
        let end = |link: &Link| {
            if sighting.by_server { link.server().map(|server| server.node) } else { Some(link.client.node) }
        };
        prefer(&|link| end(link).is_some_and(|node| cluster.machines[node].names.contains(&writer)));
    }
    let fails_so = |index: &usize| {
        analysis.outcomes[*index].failures.iter().any(|cause| is_on_side(cause, sighting.faulty_side()))
    };
    let is_meant = |draft: &&Draft| match &sighting.path {
        Some(path) => *draft.path == *path,
        None => draft.links.iter().any(|index| chosen.binary_search(index).is_ok() && fails_so(index)),
    };
    let found: Vec<_> = analysis
        .drafts
        .iter()
        .filter(|draft| draft.severity > Severity::Info && allows(sighting, draft.rule))
        .filter(is_meant)
        .collect();
    if !found.is_empty() {
        Match::Findings(found)
    } else if !chosen.is_empty() && chosen.iter().all(|index| analysis.outcomes[*index].verdict() == Verdict::Ok) {
        Match::Works
    } else {
        Match::Nothing
    }
}

fn fits_addresses(cluster: &Cluster, link: &Link, sighting: &Sighting) -> bool {
    let is_at = |node: usize, host: &Host| host.is_loopback() || cluster.machines[node].names.contains(host);
    let reaches = sighting.endpoint.as_ref().is_none_or(|url| {
        let is_dialled = link.dial.as_ref().is_some_and(|dial| dial.url.address() == url.address());
        let has_listener = link.server().is_some_and(|server| {
            is_at(server.node, &url.host) && server.listens.iter().any(|own| own.port == url.port)
        });
        is_dialled || has_listener && link.kind != LinkKind::ServiceAccount
    });
    let comes_from = sighting.source.as_ref().is_none_or(|source| is_at(link.client.node, source));
    reaches
        && comes_from
        && (sighting.causes != [Rule::SanMissing]
            || sighting.missing_name.is_none()
            || link.host() == sighting.missing_name.as_ref())
}

fn is_on_side(cause: &Cause, side: Option<Usage>) -> bool {
    match (cause, side) {
        (Cause::Rejected(refusal), Some(side)) => refusal.side == side,
        _ => true,
    }
}

/// A log sees the symptom; the files may know it by the name of its root.
fn allows(sighting: &Sighting, rule: Rule) -> bool {
    let symptoms: &[Rule] = match rule {
        Rule::CaMismatch | Rule::WeakAlgorithm | Rule::NotACa => &[Rule::UnknownAuthority],
        Rule::UnknownAuthority => &[Rule::CaMismatch],
        Rule::CnOnly => &[Rule::SanMissing],
        Rule::SanMissing => &[Rule::PeerIpNotInSan, Rule::CnOnly],
        Rule::PeerIpNotInSan | Rule::Revoked | Rule::SchemeMismatch => &[Rule::ConnectionClosed],
        _ => &[],
    };
    sighting.causes.contains(&rule) || symptoms.iter().any(|symptom| sighting.causes.contains(symptom))
}
