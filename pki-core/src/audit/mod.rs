//! Who can get in, and what is exposed.
//!
//! `holdings` lists what each file holds, whether or not a setting names it. `credentials`, `keys` and `permissions`
//! judge that.

mod cis;
mod credentials;
mod holdings;
mod keys;
mod permissions;

use crate::check::{Analysis, CheckOptions, Ignore, Report, Rule, apply_ignores, several};
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::snapshot::Snapshot;

/// The findings of a check that belong in an audit too. Those about unread nodes and files say why it is incomplete.
const OF_CHECK: [Rule; 7] = [
    Rule::SharedCa,
    Rule::KeyExposed,
    Rule::NoClientAuth,
    Rule::WeakAlgorithm,
    Rule::FileUnreadable,
    Rule::Unreachable,
    Rule::SeveralClusters,
];

/// Lists the [credentials](Report::credentials) that the cluster admits, and finds what exposes it. The report has no links.
///
/// ```no_run
/// # let sources = pki_core::Sources::new();
/// use pki_core::{CheckOptions, Time, audit};
///
/// let report = audit(&sources.read_for_audit()?, &CheckOptions::at(Time::now()))?;
/// for credential in report.credentials.iter().flatten() {
///     println!("{} until {}", credential.user, credential.not_after);
/// }
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If the snapshot has no node, or its nodes hold no certificate and no component.
pub fn audit(snapshot: &Snapshot, options: &CheckOptions) -> Result<Report> {
    if snapshot.nodes.is_empty() {
        return Err(Error::usage(
            "an audit needs the cluster's nodes, since their files say whom it admits",
        ));
    }
    let mut report = several::judge_nodes(&Cluster::derive(snapshot), &|cluster| {
        audit_cluster(cluster, options)
    })?;
    let is_of_audit = |rule: Rule| rule.is_of_audit_alone() || OF_CHECK.contains(&rule);
    let mut ignores: Vec<Ignore> = options.ignore.clone();
    ignores.retain(|ignore| is_of_audit(ignore.rule()));
    apply_ignores(&mut report, &ignores);
    Ok(report)
}

fn audit_cluster(cluster: &Cluster, options: &CheckOptions) -> Result<Report> {
    let analysis = Analysis::new(cluster, options, None)?;
    let mut report = analysis.report();
    report.links.clear();
    report
        .findings
        .retain(|finding| OF_CHECK.contains(&finding.rule));
    for finding in &mut report.findings {
        finding.links.clear();
    }

    let context = &analysis.context;
    let holdings = holdings::of(cluster);
    credentials::add(context, &holdings, &mut report);
    report.findings.extend(keys::findings(context, &holdings));
    permissions::add(cluster, &mut report);
    for finding in &mut report.findings {
        cis::add_control(finding);
    }
    Ok(report)
}
