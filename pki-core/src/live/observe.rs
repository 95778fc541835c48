//! Holds what the files predict against what the running servers do.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::LiveOptions;
use super::diagnose::Diagnosis;
use super::exchange::{Dialler, Exchange};
use super::reach::Reach;
use crate::check::judge::Cause;
use crate::check::{Analysis, apply_ignores, several};
use crate::cluster::{Cluster, Link, Server};
use crate::error::Result;
use crate::x509::{Certificate, Usage};
use crate::{
    CheckOptions, Explainer, Fact, Finding, LinkKind, Report, Rule, Severity, Snapshot, Sources, Verdict, parallel,
};

/// [`check`](crate::check), and then what only the running cluster knows. `snapshot` is what `sources` read. It only reads.
///
/// ```no_run
/// # let sources = pki_core::Sources::new();
/// use pki_core::{CheckOptions, Time, live};
///
/// let report = live::check(&sources, &sources.read()?, &CheckOptions::at(Time::now()), &Default::default())?;
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If the snapshot holds no certificate and no component.
pub fn check(sources: &Sources, snapshot: &Snapshot, check: &CheckOptions, options: &LiveOptions) -> Result<Report> {
    let mut report = several::judge_each(snapshot, |cluster| check_cluster(sources, cluster, check, options))?;
    apply_ignores(&mut report, &check.ignore);
    Ok(report)
}

fn check_cluster(sources: &Sources, cluster: &Cluster, check: &CheckOptions, options: &LiveOptions) -> Result<Report> {
    let analysis = Analysis::new(cluster, check, None)?;
    let (reach, mut report) =
        (Reach::new(sources, cluster, options.timeout), Report { live: true, ..analysis.report() });
    let listed: Vec<_> =
        cluster.links.iter().zip(&analysis.outcomes).filter(|(link, _)| link.weight.is_listed()).collect();
    let done = AtomicUsize::new(0);
    let try_link = |(link, _): &(&Link, _)| {
        let tried = reach
            .link(link)
            .filter(|_| link.client.credential.is_some() || !link.client.has_token)
            .map(|dialler| (dialler.greet(), dialler));
        options.counted(done.fetch_add(1, Ordering::Relaxed) + 1, listed.len());
        tried
    };
    // Each tunnel is a process.
    let threads = if sources.handles.iter().any(|handle| handle.tunnel("").is_some()) {
        options.parallel.min(32)
    } else {
        options.parallel
    };
    let tried = parallel::map(&listed, threads, try_link);
    let mut by_server: BTreeMap<_, (&Arc<Server>, Vec<usize>)> = BTreeMap::new();
    for (index, ((link, _), attempt)) in listed.iter().zip(&tried).enumerate() {
        let (Some(server), Some((exchange, _))) = (link.server(), attempt) else { continue };
        let own = &mut report.links[index];
        // Whom the client signs in as does not show in a handshake.
        let is_impostor = listed[index].1.failures.iter().any(|cause| matches!(cause, Cause::Identity(..)));
        let observed = if exchange.works() && !is_impostor { Verdict::Ok } else { Verdict::Fails };
        (own.predicted, own.observed, own.verdict, own.missing) = (Some(own.verdict), Some(observed), observed, None);
        by_server.entry((server.node, server.listens.clone())).or_insert((server, Vec::new())).1.push(index);
    }
    for (server, indices) in by_server.into_values() {
        let attempts: Vec<_> = indices
            .iter()
            .filter_map(|index| {
                tried[*index].as_ref().map(|(exchange, dialler)| Tried {
                    index: *index,
                    link: listed[*index].0,
                    exchange,
                    dialler,
                    failures: &listed[*index].1.failures,
                })
            })
            .collect();
        report.findings.extend(judge_server(&reach, server, &attempts));
    }
    report.members = super::members::list(&reach, &mut report.findings);
    report.sort_findings();
    Ok(report)
}

struct Tried<'a> {
    index: usize,
    link: &'a Link,
    exchange: &'a Exchange,
    dialler: &'a Dialler<'a>,
    /// As the files predict them.
    failures: &'a [Cause],
}

fn judge_server(reach: &Reach, server: &Server, attempts: &[Tried]) -> Vec<Finding> {
    let (node, name) = (&reach.cluster.machines[server.node].name, &server.program.name);
    let finding = |rule, detail, message: String, of: Vec<&Tried>| {
        let mut diagnosis = Diagnosis::default();
        diagnosis.of(of.first()?.dialler, of[0].exchange, || false);
        let evidence = diagnosis
            .steps
            .iter()
            .filter(|step| !step.passed)
            .map(|step| Fact::new("observed", format!("{}: {}", step.name, step.text)))
            .collect();
        Some(Finding {
            links: of.iter().map(|own| own.index).collect(),
            evidence,
            component: Some(name.to_string()),
            ..Finding::plain(rule, detail, node, message)
        })
    };
    let select = |holds: &dyn Fn(&Tried) -> bool| attempts.iter().filter(|own| holds(own)).collect::<Vec<_>>();
    let restart = format!("restart {name} on {node}");
    let mut found = Vec::new();

    let silent = select(&|own| {
        !own.exchange.was_answered() && own.failures.iter().all(|cause| !matches!(cause, Cause::Scheme(_)))
    });
    let (detail, what) = if silent.len() == attempts.len() {
        ("down", "does not answer")
    } else {
        ("blocked", "does not answer some of its clients")
    };
    let port = server.listens.first().map_or(0, |url| url.port);
    found.extend(
        finding(Rule::Unreachable, detail, format!("{name} on {node} {what} on port {port}"), silent)
            .map(|own| with_log(own, reach, server)),
    );

    let in_file = |own: &Tried| {
        own.link
            .server_credential()
            .and_then(|credential| Some((credential.leaf()?.clone(), credential.cert.path.clone())))
    };
    let stale = select(&|own| {
        in_file(own).zip(own.exchange.seen.chain.first()).is_some_and(|((leaf, _), served)| leaf != *served)
    });
    if let Some(((leaf, path), first)) = stale.first().and_then(|first| Some((in_file(first)?, *first))) {
        let brief = |cert: &Certificate| {
            format!("{}, serial {}, until {}", cert.subject(), cert.serial_number(), cert.not_after())
        };
        let evidence =
            vec![Fact::new("serves", brief(&first.exchange.seen.chain[0])), Fact::new("file holds", brief(&leaf))];
        let severity = if stale.iter().any(|own| !own.exchange.rejections.is_empty()) {
            Severity::Error
        } else {
            Severity::Warning
        };
        let own =
            finding(Rule::StaleCert, "serves", format!("{name} serves another certificate than its file holds"), stale);
        found.extend(own.map(|own| Finding {
            path: Some(path.to_string()),
            evidence,
            severity,
            fix: restart.clone(),
            ..own
        }));
    }

    let trust_path = server.trust.file().map(|file| file.path.to_string());
    let names: Vec<_> = server
        .trust
        .file()
        .iter()
        .flat_map(|file| file.material.certificates())
        .map(Certificate::subject_name)
        .collect();
    let is_unchained = |cause: &Cause| matches!(cause, Cause::Rejected(refusal) if refusal.side == Usage::Client && refusal.rejection.rule().0 == Rule::UnknownAuthority);
    let refused = select(&|own| own.failures.is_empty() && own.exchange.was_refused());
    let (cut, refused): (Vec<_>, Vec<_>) = refused.into_iter().partition(|own| {
        own.link.kind == LinkKind::EtcdPeer && own.exchange.stop == Some(super::exchange::Stop::Closed)
    });
    found.extend(finding(
        Rule::PeerIpNotInSan,
        "observed",
        format!(
            "{name} on {node} hangs up on a peer, whose connection comes from an address that its certificate lacks"
        ),
        cut,
    ));
    let admitted = select(&|own| {
        own.failures.iter().any(is_unchained) && own.exchange.stop.is_none() && own.exchange.status != 401
    });
    let lacking = select(&|own| {
        own.exchange
            .seen
            .asked_for
            .as_ref()
            .is_some_and(|asked| !asked.is_empty() && names.iter().any(|name| !asked.contains(name)))
    });
    let (severity, what, of) = match () {
        () if !refused.is_empty() => (Severity::Error, "refuses clients that its CA file admits", refused),
        () if !admitted.is_empty() => {
            (Severity::Warning, "admits clients that its CA file refuses, until it restarts", admitted)
        }
        () => (Severity::Warning, "has not loaded every CA in its file", lacking),
    };
    let fix = if what.starts_with("admits") { "mend the file before this process restarts".into() } else { restart };
    found.extend(finding(Rule::StaleCert, "trusts", format!("{name} {what}"), of).map(|own| Finding {
        path: trust_path,
        severity,
        fix,
        ..own
    }));

    let is_explained = |index: &usize| found.iter().any(|own| own.links.contains(index));
    let rest = select(&|own| own.failures.is_empty() && !own.exchange.works() && !is_explained(&own.index));
    found.extend(finding(
        Rule::Unrecognised,
        "disagreement",
        format!("connections to {name} on {node} fail, though its files say that they work"),
        rest,
    ));
    found
}

/// A stuck install is as often a firewall, an old data directory or a proxy variable, and the log tells.
fn with_log(mut finding: Finding, reach: &Reach, server: &Server) -> Finding {
    let mut explainer = Explainer::new();
    if reach.log(server).is_some_and(|log| explainer.read("log", log.as_bytes()).is_ok()) {
        let explanation = explainer.explain();
        for (failure, cause) in explanation.failures.iter().zip(&explanation.causes).take(1) {
            finding.evidence.push(Fact::new("its log", format!("{}: {}", cause.rule, failure.summary)));
            finding.evidence.extend(failure.quotes.first().map(|quote| Fact::new("", &quote.text)));
        }
    }
    finding
}
