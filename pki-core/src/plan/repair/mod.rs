//! The smallest change after which every link works: check, apply the findings' remedies in memory, and check again.

mod lookup;
mod options;
mod restore;
mod round;

use std::collections::BTreeSet;

pub use options::RepairOptions;

use super::data::{Operation, Plan};
use super::guard::{Guard, Review};
use super::working_copy::WorkingCopy;
use super::{arguments, clusters, objects, proof, rotate};
use crate::check::Analysis;
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::model::Location;
use crate::snapshot::Snapshot;
use crate::text::some_of;

/// Each round may uncover the next fault: a CA, then a lost file, then that file's names.
const MAX_ROUNDS: usize = 8;
/// Each attempt leaves alone the files on which the one before did not settle.
const MAX_ATTEMPTS: usize = 4;

/// Plans the repair of every error that certificates and keys can cure. Nothing is written.
///
/// ```no_run
/// # let snapshot = pki_core::Snapshot::default();
/// use pki_core::{RepairOptions, Time, repair};
///
/// let plan = repair(&snapshot, &RepairOptions::at(Time::now()))?;
/// for change in plan.changes() {
///     println!("{}:{}", change.node, change.path);
/// }
/// for finding in plan.remaining() {
///     println!("left to you: {}", finding.fix);
/// }
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If the snapshot holds no cluster, a node or needed file could not be read, or the plan would add an error.
pub fn repair(snapshot: &Snapshot, options: &RepairOptions) -> Result<Plan> {
    if let Some(name) = &options.trust {
        arguments::require_node(snapshot, name)?;
    }
    let single_job = if options.new_cas.is_empty() {
        None
    } else {
        Some("a new CA")
    };
    clusters::plan_each(snapshot, Operation::Repair, single_job, |cluster| {
        repair_cluster(cluster, options)
    })
}

fn repair_cluster(cluster: &Cluster, options: &RepairOptions) -> Result<Plan> {
    let mut names = cluster.snapshot.node_names();
    let trusted_node = names.position(|name| Some(name) == options.trust.as_deref());
    let before = Analysis::new(cluster, &options.check(), trusted_node)?;
    let mut contested = BTreeSet::new();
    for _ in 0..MAX_ATTEMPTS {
        if let Some(plan) = attempt(&before, options, &mut contested)? {
            return Ok(plan);
        }
    }
    Err(Error::refused(format!(
        "settings contradict each other about {}; give each of them a file of its own",
        some_of(contested.iter().map(|file| cluster.locate(file)))
    )))
}

enum RoundOutcome {
    Changes(Review),
    Settled(Box<Plan>),
}

/// Mends until nothing changes. If the rounds run out first, it adds the files that were still changing to `contested`.
fn attempt(
    before: &Analysis,
    options: &RepairOptions,
    contested: &mut BTreeSet<Location>,
) -> Result<Option<Plan>> {
    let mut copy = WorkingCopy::new(before.cluster().snapshot);
    let of_cluster = before.cluster().objects();
    if !options.new_cas.is_empty() && of_cluster.is_none() {
        rotate::rebuild(before, &mut copy, &options.new_cas)?;
    }
    let mut ailing_nodes = None;
    let mut unsettled = BTreeSet::new();
    for rounds_left in (0..MAX_ROUNDS).rev() {
        // What an earlier round was refused, this one asks for again, or no longer needs.
        copy.remarks.refused.clear();
        let outcome = copy.with_analysis(before, |analysis| {
            let mut guard = Guard::new(analysis);
            guard.contested.clone_from(contested);
            let ailing_nodes = ailing_nodes.get_or_insert_with(|| nodes_to_mend(analysis));
            let review = match of_cluster {
                Some(of_cluster) => objects::mend(analysis, of_cluster, &guard)?,
                None => round::run(analysis, &guard, options, ailing_nodes)?,
            };
            if copy.would_change(&review) {
                return Ok(RoundOutcome::Changes(review));
            }
            let mut remarks = copy.remarks.clone();
            remarks.add(review);
            Ok(RoundOutcome::Settled(
                proof::compare(Operation::Repair, before, analysis, &remarks)?.into(),
            ))
        })?;
        let changed = match outcome {
            RoundOutcome::Settled(plan) => {
                return Ok(Some(Plan {
                    after: copy.snapshot,
                    ..*plan
                }));
            }
            RoundOutcome::Changes(review) => copy.apply(review),
        };
        // Two settings that fight over a file change it in turn.
        if rounds_left < 2 {
            unsettled.extend(changed);
        }
    }
    contested.extend(unsettled);
    Ok(None)
}

fn nodes_to_mend(analysis: &Analysis) -> BTreeSet<usize> {
    let curable = analysis
        .errors()
        .filter(|diagnostic| !diagnostic.remedies.is_empty());
    curable.map(|diagnostic| diagnostic.node()).collect()
}
