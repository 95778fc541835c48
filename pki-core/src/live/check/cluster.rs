//! The live check of a cluster whose files are at hand.

use std::collections::BTreeMap;

use super::trial::{LinkTrial, try_links};
use super::{absent, members, server};
use crate::check::{Analysis, CheckOptions, Report, apply_ignores, several, sort_findings};
use crate::cluster::{Cluster, Server};
use crate::error::Result;
use crate::live::dial::connector::Connector;
use crate::live::objects;
use crate::live::options::LiveOptions;
use crate::snapshot::Snapshot;
use crate::source::Sources;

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
pub fn check(
    sources: &Sources,
    snapshot: &Snapshot,
    check: &CheckOptions,
    options: &LiveOptions,
) -> Result<Report> {
    let mut report = several::judge_each(snapshot, |cluster| {
        check_cluster(sources, cluster, check, options)
    })?;
    apply_ignores(&mut report, &check.ignore);
    Ok(report)
}

fn check_cluster(
    sources: &Sources,
    cluster: &Cluster,
    check: &CheckOptions,
    options: &LiveOptions,
) -> Result<Report> {
    let analysis = Analysis::new(cluster, check, None)?;
    if let Some(of_cluster) = cluster.objects() {
        return Ok(objects::check::check(sources, &analysis, of_cluster));
    }
    let mut report = analysis.report();
    report.live = true;

    let connector = Connector::new(sources, cluster, options.timeout);
    let trials = try_links(&connector, &analysis, options);
    let mut by_server: BTreeMap<_, (&Server, Vec<&LinkTrial>)> = BTreeMap::new();
    let mut to_absent_servers = Vec::new();
    for trial in &trials {
        let link = &mut report.links[trial.report_index];
        link.predicted = Some(link.verdict);
        link.verdict = trial.verdict();
        link.observed = Some(link.verdict);
        link.missing = None;
        match trial.link.server() {
            Some(server) => {
                let entry = by_server.entry((server.node, &server.listens));
                entry.or_insert((server, Vec::new())).1.push(trial);
            }
            None => to_absent_servers.push(trial),
        }
    }
    for (server, trials) in by_server.values() {
        report
            .findings
            .extend(server::findings(&connector, server, trials));
    }
    report
        .findings
        .extend(absent::findings(cluster, &to_absent_servers));

    let etcd = members::EtcdAnswers::ask(&connector);
    report.members = etcd.members();
    report.findings.extend(etcd.findings(&report.members));
    sort_findings(&mut report.findings);
    Ok(report)
}
