//! Judges every link of a cluster, and traces the failures to the fewest files that explain them.

pub(crate) mod blame;
pub(crate) mod census;
mod clock;
pub(crate) mod draft;
mod failures;
mod hygiene;
mod ignore;
pub(crate) mod judge;
mod misnamed;
mod owner;
mod pair;
mod publish;
mod report;
pub(crate) mod several;
mod trust;
mod usual;
mod wrong_path;

pub use ignore::Ignore;
pub use pair::{Refusal, verify_client, verify_server};
use rayon::prelude::*;
pub use report::{End, Expiry, Fact, Finding, Link, Member, NodeSummary, Report, Setting, Verdict};

use self::blame::Blame;
use self::draft::{Draft, Drafts};
use self::judge::Outcome;
use self::misnamed::Paths;
use crate::cluster::Cluster;
use crate::error::{Error, ErrorKind, Result};
use crate::{Rule, Severity, Snapshot, Time};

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
    /// Do not doubt `at`, even if the files were written long after it. Set this when `at` is not the present.
    pub trust_clock: bool,
}

impl CheckOptions {
    /// Judges for the time `at`, and warns 30 days ahead.
    pub fn at(at: Time) -> CheckOptions {
        CheckOptions { at, warn_days: 30, ignore: Vec::new(), trust_clock: false }
    }
}

/// Judges every connection of a cluster from its files. It opens no connection and reads no clock.
///
/// # Errors
/// [`ErrorKind::NothingFound`] if the snapshot holds no certificate and no component: that is never "healthy".
pub fn check(snapshot: &Snapshot, options: &CheckOptions) -> Result<Report> {
    let mut report = several::judge_each(snapshot, |cluster| Ok(Analysis::new(cluster, options, None)?.report()))?;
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
    /// Why the time cannot be believed. It is the first of the drafts too.
    pub clock_doubt: Option<Draft>,
}

impl<'a> Analysis<'a> {
    /// `trusted` is the node whose word settles a tie.
    pub fn new(cluster: &'a Cluster<'a>, options: &CheckOptions, trusted: Option<usize>) -> Result<Analysis<'a>> {
        require_material(cluster)?;
        Ok(Analysis::of_any(cluster, options, trusted))
    }

    /// The nodes may be empty, as before a first issue.
    pub fn of_any(cluster: &'a Cluster<'a>, options: &CheckOptions, trusted: Option<usize>) -> Analysis<'a> {
        let horizon = options.at.plus_days(options.warn_days.into());
        let judge = |link| judge::judge(cluster, link, options.at, horizon);
        let outcomes: Vec<_> = match cluster.links.len() {
            ..200 => cluster.links.iter().map(judge).collect(),
            _ => cluster.links.par_iter().map(judge).collect(),
        };
        let blame = Blame::knowing(Paths::examine(cluster, &outcomes, options.at), cluster, options.at, trusted);
        let mut drafts = Drafts::default();
        for (index, (link, outcome)) in cluster.links.iter().zip(&outcomes).enumerate() {
            let failures = outcome.failures.iter().map(|cause| (cause, link.weight.severity()));
            for (cause, most) in failures.chain(outcome.doubts.iter().map(|cause| (cause, Severity::Warning))) {
                for mut draft in blame.assign(link, cause) {
                    draft.links.insert(index);
                    drafts.add(blame.reconsider(draft.capped(most), &cause.files(link)));
                }
            }
        }
        blame.inspect_nodes(horizon, &mut drafts);
        let mut drafts = drafts.finish();
        let clock_doubt = if options.trust_clock { None } else { clock::doubt(cluster, options.at) };
        if let Some(doubt) = &clock_doubt {
            let is_harmful =
                drafts.iter().any(|draft| draft.rule == Rule::NotYetValid && draft.severity == Severity::Error);
            drafts.insert(0, if is_harmful { doubt.clone() } else { doubt.clone().capped(Severity::Warning) });
            for draft in drafts.iter_mut().filter(|draft| draft.rule == Rule::NotYetValid) {
                draft.remedies.clear();
                draft.advice = Some("look at the clocks first".into());
            }
        }
        Analysis { blame, outcomes, drafts, clock_doubt }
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
