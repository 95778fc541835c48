//! Judges every link of a cluster, and traces the failures to the fewest files that explain them.

pub(crate) mod blame;
pub(crate) mod census;
pub(crate) mod draft;
mod hygiene;
mod ignore;
pub(crate) mod judge;
mod misnamed;
mod owner;
mod pair;
mod publish;
mod report;
mod trust;

pub use ignore::Ignore;
pub use pair::{Refusal, verify_client, verify_server};
use rayon::prelude::*;
pub use report::{End, Expiry, Fact, Finding, Link, Member, NodeSummary, Report, Setting, Verdict};

use self::blame::Blame;
use self::draft::{Draft, Drafts};
use self::judge::Outcome;
use crate::cluster::Cluster;
use crate::error::{Error, ErrorKind, Result};
use crate::{Severity, Snapshot, Time};

/// How to [`check`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CheckOptions {
    /// The time for which dates are judged.
    pub at: Time,
    /// Warn of certificates that end within this many days.
    pub warn_days: u32,
    /// Findings to leave out.
    pub ignore: Vec<Ignore>,
}

impl CheckOptions {
    /// Judges for the time `at`, and warns 30 days ahead.
    pub fn at(at: Time) -> CheckOptions {
        CheckOptions { at, warn_days: 30, ignore: Vec::new() }
    }
}

/// Judges every connection of a cluster from its files. It opens no connection and reads no clock.
///
/// # Errors
/// [`ErrorKind::NothingFound`] if the snapshot holds no certificate and no component: that is never "healthy".
pub fn check(snapshot: &Snapshot, options: &CheckOptions) -> Result<Report> {
    let cluster = Cluster::derive(snapshot);
    let mut report = Analysis::new(&cluster, options, None)?.report();
    ignore::apply(&mut report, &options.ignore);
    Ok(report)
}

#[cfg(feature = "live")]
pub(crate) use ignore::apply as apply_ignores;

pub(crate) struct Analysis<'a> {
    pub blame: Blame<'a>,
    /// One for each of the cluster's links.
    pub outcomes: Vec<Outcome>,
    pub drafts: Vec<Draft>,
}

impl<'a> Analysis<'a> {
    /// `trusted` is the node whose word settles a tie.
    pub fn new(cluster: &'a Cluster<'a>, options: &CheckOptions, trusted: Option<usize>) -> Result<Analysis<'a>> {
        require_material(cluster)?;
        let horizon = options.at.plus_days(options.warn_days.into());
        let judge = |link| judge::judge(cluster, link, options.at, horizon);
        let outcomes: Vec<_> = match cluster.links.len() {
            ..200 => cluster.links.iter().map(judge).collect(),
            _ => cluster.links.par_iter().map(judge).collect(),
        };
        let blame = Blame::new(cluster, options.at, trusted);
        let mut drafts = Drafts::default();
        for (index, (link, outcome)) in cluster.links.iter().zip(&outcomes).enumerate() {
            let failures = outcome.failures.iter().map(|cause| (cause, link.weight.severity()));
            for (cause, most) in failures.chain(outcome.doubts.iter().map(|cause| (cause, Severity::Warning))) {
                for mut draft in blame.assign(link, cause) {
                    draft.links.insert(index);
                    drafts.add(draft.capped(most));
                }
            }
        }
        blame.inspect_nodes(horizon, &mut drafts);
        Ok(Analysis { blame, outcomes, drafts: drafts.finish() })
    }

    pub fn errors(&self) -> impl Iterator<Item = &Draft> {
        self.drafts.iter().filter(|draft| draft.severity == Severity::Error)
    }
}

pub(crate) fn require_material(cluster: &Cluster) -> Result<()> {
    let has_material = cluster.machines.iter().zip(&cluster.snapshot.nodes).any(|(machine, node)| {
        let is_pem = |path: &std::sync::Arc<str>| {
            node.file(path).is_some_and(|file| memchr::memmem::find(file.content.bytes(), b"BEGIN CERT").is_some())
        };
        let serves_others = machine.etcd.iter().any(|member| !member.peers.advertised.is_empty());
        !machine.files.is_empty() || !machine.problems.is_empty() || serves_others || machine.others.iter().any(is_pem)
    });
    if has_material {
        return Ok(());
    }
    let unread =
        cluster.snapshot.nodes.iter().find_map(|node| Some(Error::io(&node.name, node.facts.unreachable.as_ref()?)));
    Err(unread.unwrap_or_else(|| {
        let names = crate::text::some_of(cluster.snapshot.node_names());
        let hint = "give a node's root folder, a folder of such folders, or a copy of /etc/kubernetes/pki; on a node, run as root";
        Error::new(ErrorKind::NothingFound, format!("no certificate and no cluster component on {names} (not installed yet?): {hint}"))
    }))
}
