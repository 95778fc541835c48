//! Evidence that a clock is wrong. Under a wrong clock, sound certificates look broken, and new ones are.

use std::collections::{BTreeMap, HashSet};

use strum::IntoStaticStr;

use super::Rule;
use super::definition::RuleDefinition;
use crate::check::context::CheckContext;
use crate::check::diagnostic::Diagnostic;
use crate::check::report::Finding;
use crate::cluster::Cluster;
use crate::model::Location;
use crate::time::{Time, span};
use crate::x509::Certificate;

/// Tokens and leases go wrong well before certificates do.
const TOLERATED_SKEW_SECONDS: u64 = 30;
/// A file may be ahead by a time zone, if it came through an archive.
const TOLERATED_FILE_DAYS: i64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum ClockSkew {
    /// A node's clock is ahead of the others.
    Ahead,
    Behind,
    /// Files were written long after what this machine takes for now.
    BehindFiles,
    /// A CA and all its leaves start in the future.
    BeforeCa,
}

impl RuleDefinition for ClockSkew {
    const ID: &str = "clock-skew";
    const MEANING: &str = "A node's clock differs from the others', so it judges dates differently. Or a clock is far behind the files' \
        own times, or before the start of a CA and all its leaves: then kubepki changes nothing.";
    const LOGS: &str = "etcd: prober found high clock drift";
    const FIX: &str = "Start time synchronisation on that node.";

    fn check_cluster(context: &CheckContext) -> Vec<Diagnostic> {
        let nodes = &context.cluster.snapshot.nodes;
        let live_nodes = || {
            nodes
                .iter()
                .enumerate()
                .filter(|(_, node)| node.facts.is_live)
        };
        let usual = usual_offset(
            live_nodes()
                .map(|(_, node)| node.facts.clock_offset)
                .collect(),
        );
        let mut found = Vec::new();
        for (index, node) in live_nodes() {
            let skew = node.facts.clock_offset - usual;
            if skew.unsigned_abs() > TOLERATED_SKEW_SECONDS {
                let (code, way) = if skew > 0 {
                    (ClockSkew::Ahead, "ahead")
                } else {
                    (ClockSkew::Behind, "behind")
                };
                let message = format!(
                    "the clock of {} is {} {way}",
                    node.name,
                    span(skew.unsigned_abs())
                );
                found.push(Diagnostic::new(code, Location::whole_node(index), message).warning());
            }
        }
        found
    }
}

/// The median of the nodes' clocks and this machine's. Of two in the middle, the one nearer to this machine's.
fn usual_offset(mut offsets: Vec<i64>) -> i64 {
    offsets.push(0);
    offsets.sort_unstable();
    let lower = offsets[(offsets.len() - 1) / 2];
    let upper = offsets[offsets.len() / 2];
    if lower.abs() < upper.abs() {
        lower
    } else {
        upper
    }
}

/// Why `now` cannot be believed, if it cannot.
pub(in crate::check) fn doubt(cluster: &Cluster, now: Time) -> Option<Diagnostic> {
    let diagnostic = behind_files(cluster, now).or_else(|| before_a_whole_ca(cluster, now))?;
    Some(diagnostic.with_fix(
        "compare the clocks of this machine and of the nodes with a true one, and set them right; \
         if they are right, `touch` the files, or give --trust-clock to `kubepki repair` or `kubepki renew`",
    ))
}

/// Every date depends on the clock, so a doubt about it goes first, and nothing is reissued for starting too late.
pub(in crate::check) fn put_first(doubt: &Diagnostic, diagnostics: &mut Vec<Diagnostic>) {
    let mut is_harmful = false;
    for diagnostic in diagnostics.iter_mut() {
        if diagnostic.rule() == Rule::NotYetValid {
            is_harmful |= diagnostic.is_error();
            diagnostic.remedies.clear();
            diagnostic.fix = Some("look at the clocks first".into());
            diagnostic.command = None;
        }
    }
    let doubt = doubt.clone();
    diagnostics.insert(0, if is_harmful { doubt } else { doubt.warning() });
}

pub(in crate::check) fn is_doubt(finding: &Finding) -> bool {
    finding.is(ClockSkew::BehindFiles) || finding.is(ClockSkew::BeforeCa)
}

fn behind_files(cluster: &Cluster, now: Time) -> Option<Diagnostic> {
    let mut written_later = BTreeMap::new();
    for file in cluster.files() {
        if let Some(found) = cluster.node(file.node()).file(file.path())
            && let Some(modified) = found.stat.modified
            && modified > now.plus_days(TOLERATED_FILE_DAYS)
        {
            written_later.insert(file.real_location().whole_file(), modified);
        }
    }
    // One such file may be a stray `touch`.
    if written_later.len() < 2 {
        return None;
    }
    let (location, newest) = written_later
        .iter()
        .max_by_key(|(_, modified)| **modified)?;
    let gap = span(newest.unix().abs_diff(now.unix()));
    let message = format!("the clock is {gap} behind the times at which the files were written");
    let diagnostic = Diagnostic::new(
        ClockSkew::BehindFiles,
        Location::whole_node(location.node),
        message,
    )
    .fact("clock says", now.to_string())
    .fact("written", format!("{newest}: {}", cluster.locate(location)));
    Some(diagnostic)
}

fn before_a_whole_ca(cluster: &Cluster, now: Time) -> Option<Diagnostic> {
    let mut seen = HashSet::new();
    for file in cluster.needed_pools() {
        // Both clocks count: this machine's dates what it issues, and the node's verifies it.
        let now = now.plus_seconds(cluster.node(file.node()).facts.clock_offset.min(0));
        for ca in file.material.certificates() {
            let start = ca.not_before();
            if start <= now || !seen.insert(ca.der()) || !has_only_future_leaves(cluster, ca, now) {
                continue;
            }
            let when = start.relative_to(now);
            let message = format!(
                "a clock is wrong, or was: a CA and all that it signed only become valid {when}"
            );
            let diagnostic = Diagnostic::new(
                ClockSkew::BeforeCa,
                Location::whole_node(file.node()),
                message,
            )
            .fact("clock says", now.to_string())
            .fact(
                "CA starts",
                format!("{start}: {}", cluster.locate(&file.location)),
            );
            return Some(diagnostic);
        }
    }
    None
}

fn has_only_future_leaves(cluster: &Cluster, ca: &Certificate, now: Time) -> bool {
    let signed = cluster
        .leaf_credentials()
        .filter(|pair| pair.is_issued_by(ca));
    let starts = signed
        .filter_map(|pair| pair.leaf())
        .map(Certificate::not_before);
    starts.min().is_some_and(|earliest| earliest > now)
}

#[cfg(test)]
mod tests {
    use super::usual_offset;
    use crate::fixture::*;

    #[test]
    fn this_machines_clock_is_outvoted_by_two_nodes_and_not_by_one() {
        assert_eq!(usual_offset(vec![]), 0);
        assert_eq!(usual_offset(vec![600]), 0);
        assert_eq!(usual_offset(vec![-600]), 0);
        assert_eq!(usual_offset(vec![600, 601]), 600);
    }

    #[test]
    fn before_the_start_of_a_whole_ca_the_clock_is_named_first() {
        let mut cluster = kubeadm(1);
        cluster.now = cluster.now.plus_days(-1000);
        assert_eq!(findings(&cluster)[0], "error[clock-skew] before-ca at cp1");
    }
}
