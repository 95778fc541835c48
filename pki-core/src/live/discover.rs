//! Checks a cluster of which no files are at hand, from what its servers tell of each other.

use std::sync::Arc;

use super::exchange::Dialler;
use super::socket::Via;
use super::{Access, LiveOptions, etcd, kubernetes, probe};
use crate::check::apply_ignores;
use crate::config::url::Url;
use crate::error::{Error, Result};
use crate::x509::Host;
use crate::{
    CheckOptions, End, Fact, Finding, Link, LinkKind, Member, NodeSummary, Report, Rule, Severity, Time, Verdict,
    parallel,
};

/// Discovers etcd's members from `endpoints`, or the API servers from a kubeconfig, and tries each. It only reads.
///
/// # Errors
/// If an endpoint is not a URL or an address, or the kubeconfig does not load.
pub fn discover(endpoints: &[&str], access: &Access, check: &CheckOptions, options: &LiveOptions) -> Result<Report> {
    let urls = probe::urls(endpoints, access)?.map_err(|(_, path, what)| Error::input(format!("{path} {what}")))?;
    let mut model = Dialler::new(Via::Here, urls[0].clone(), options.timeout);
    let faults = access.equip(&mut model);
    let at = |url: &Url| Dialler { url: url.clone(), name: url.host.clone(), ..model.clone() };
    let kind = if access.kubeconfig.is_some() { LinkKind::ApiserverClient } else { LinkKind::EtcdClient };
    let mut targets: Vec<(String, LinkKind, Dialler)> = Vec::new();
    let mut members: Vec<Member> = Vec::new();
    if kind == LinkKind::EtcdClient {
        members = parallel::map(&urls, options.parallel, |url| etcd::members(&at(url)).ok())
            .into_iter()
            .flatten()
            .next()
            .unwrap_or_default();
        for member in &members {
            let of = |urls: &[String], kind| {
                urls.iter()
                    .filter_map(|url| Url::parse(url))
                    .map(|url| (member.name.clone(), kind, at(&url)))
                    .collect::<Vec<_>>()
            };
            targets.extend(of(&member.client_urls, kind).into_iter().chain(of(&member.peer_urls, LinkKind::EtcdPeer)));
        }
        let statuses = parallel::map(&members, options.parallel, |member| {
            etcd::status(&at(&Url::parse(member.client_urls.first()?)?)).ok()
        });
        for (member, status) in members.iter_mut().zip(statuses) {
            (member.is_leader, member.version) =
                (status.as_ref().is_some_and(|own| own.leader == own.member), status.map(|own| own.version));
        }
    } else if let Ok(reply) = kubernetes::get(access, &[&["/api/v1/namespaces/default/endpoints/kubernetes"]], options)
    {
        let subset = &serde_json::from_str::<serde_json::Value>(&reply.concat()).unwrap_or_default()["subsets"][0];
        let port = subset["ports"][0]["port"].as_u64().and_then(|port| port.try_into().ok()).unwrap_or(6443);
        for address in subset["addresses"].as_array().into_iter().flatten().filter_map(|entry| entry["ip"].as_str()) {
            targets.push((
                address.into(),
                kind,
                Dialler { url: Url::https(Host::parse(address), port), ..model.clone() },
            ));
        }
    }
    for url in urls.iter().filter(|url| targets.iter().all(|(.., known)| known.url != **url)).collect::<Vec<_>>() {
        targets.push((
            url.host.to_string(),
            kind,
            if kind == LinkKind::EtcdClient { at(url) } else { Dialler { url: url.clone(), ..model.clone() } },
        ));
    }
    let attempts = parallel::map(&targets, options.parallel, |(_, _, dialler)| {
        probe::endpoint(dialler, &faults, access.uses_plugin(), 1).remove(0)
    });
    let (findings, links, nodes, assumptions) = Default::default();
    let mut report = Report {
        at: check.at,
        complete: true,
        live: true,
        findings,
        links,
        nodes,
        members,
        assumptions,
        next_expiry: None,
    };
    for ((node, kind, _), attempt) in targets.iter().zip(attempts) {
        add(&mut report, node, *kind, &attempt, check.at.plus_days(check.warn_days.into()));
    }
    report.findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    apply_ignores(&mut report, &check.ignore);
    Ok(report)
}

fn add(report: &mut Report, node: &str, kind: LinkKind, attempt: &probe::Attempt, horizon: Time) {
    let name = if kind == LinkKind::ApiserverClient { "kube-apiserver" } else { "etcd" };
    // A peer port may refuse this client, or have a CA of its own; only its name and dates can be judged from here.
    let counts = |rule: Rule| {
        kind != LinkKind::EtcdPeer
            || matches!(rule, Rule::SanMissing | Rule::CnOnly | Rule::Expired | Rule::NotYetValid)
    };
    let cause = attempt.causes.iter().find(|cause| counts(cause.rule));
    let verdict = if cause.is_none() && kind == LinkKind::EtcdPeer { Verdict::Unknown } else { attempt.verdict };
    let (index, until) = (report.links.len(), attempt.chain.iter().map(|cert| cert.not_after).min());
    if let Some(cause) = cause {
        let evidence = attempt
            .steps
            .iter()
            .filter(|step| !step.passed)
            .map(|step| Fact::new("observed", format!("{}: {}", step.name, step.text)))
            .collect();
        let finding =
            Finding::plain(cause.rule, "observed", node, format!("the connection to {} fails", attempt.endpoint));
        report.findings.push(Finding { evidence, links: vec![index], path: cause.path.clone(), ..finding });
    } else if let Some(end) = until.filter(|end| *end <= horizon) {
        let finding = Finding::plain(
            Rule::Expiring,
            "leaf",
            node,
            format!("the certificate at {} expires {}", attempt.endpoint, end.relative_to(report.at)),
        );
        report.findings.push(Finding { severity: Severity::Warning, links: vec![index], ..finding });
    }
    let end =
        |node: &str, name: &str| Arc::new(End { node: node.into(), name: name.into(), presents: None, trusts: None });
    report.links.push(Link {
        kind,
        client: end("this machine", "kubepki"),
        server: end(node, name),
        url: Some(attempt.endpoint.as_str().into()),
        verdict,
        missing: (verdict == Verdict::Unknown).then(|| "the members' own files".into()),
        works_until: until.filter(|_| verdict != Verdict::Fails),
        predicted: None,
        observed: Some(verdict).filter(|verdict| *verdict != Verdict::Unknown),
    });
    if report.nodes.iter().all(|known| known.name != node) {
        report.nodes.push(NodeSummary {
            name: node.into(),
            installer: None,
            components: vec![name.into()],
            reachable: true,
        });
    }
}
