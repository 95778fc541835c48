//! Evidence that a clock is wrong. Under a wrong clock, sound certificates look broken and new ones are.

use std::collections::{HashMap, HashSet};

use super::draft::Draft;
use crate::cluster::Cluster;
use crate::layout::Role;
use crate::time::span;
use crate::{Finding, Rule, Time};

/// A file may be ahead by a time zone, if it came through an archive.
const TOLERATED_DAYS: i64 = 1;

const BEHIND_FILES: &str = "behind-files";
const BEFORE_CA: &str = "before-ca";

pub(super) fn is_doubt(finding: &Finding) -> bool {
    finding.rule == Rule::ClockSkew && matches!(&*finding.detail, BEHIND_FILES | BEFORE_CA)
}

pub(super) fn doubt(cluster: &Cluster, now: Time) -> Option<Draft> {
    let draft = behind_files(cluster, now).or_else(|| before_a_whole_ca(cluster, now))?;
    Some(draft.advising(
        "compare the clocks of this machine and of the nodes with a true one, and set them right; \
         if they are right, `touch` the files, or give --trust-clock to `kubepki repair` or `kubepki renew`",
    ))
}

/// One such file may be a stray `touch`.
fn behind_files(cluster: &Cluster, now: Time) -> Option<Draft> {
    let mut later = HashMap::new();
    for file in cluster.files() {
        let modified = cluster.snapshot.nodes[file.node].file(&file.path).and_then(|found| found.stat.modified);
        if let Some(modified) = modified.filter(|modified| *modified > now.plus_days(TOLERATED_DAYS)) {
            later.insert((file.node, &file.real), modified);
        }
    }
    let ((node, path), newest) =
        later.iter().max_by_key(|(place, modified)| (**modified, **place)).filter(|_| later.len() > 1)?;
    let message = format!(
        "the clock is {} behind the times at which the files were written",
        span(newest.unix().abs_diff(now.unix()))
    );
    let draft =
        Draft::new(Rule::ClockSkew, BEHIND_FILES, *node, &"".into(), message).fact("clock says", now.to_string());
    Some(draft.fact("written", format!("{newest}: {}", cluster.locate(*node, path))))
}

fn before_a_whole_ca(cluster: &Cluster, now: Time) -> Option<Draft> {
    let mut seen = HashSet::new();
    for file in cluster.files().filter(|file| file.is_pool() && !file.is_optional) {
        // Both clocks count: this machine's dates what it issues, and the node's verifies it.
        let now = now.plus_seconds(cluster.snapshot.nodes[file.node].facts.clock_offset.min(0));
        for ca in file.material.certificates().filter(|ca| ca.not_before() > now && seen.insert(ca.der())) {
            let leaves = cluster.credentials().filter(|own| own.role != Role::Ca).filter_map(|own| own.leaf());
            let mut leaves = leaves.filter(|leaf| leaf.is_issued_by(ca)).peekable();
            if leaves.peek().is_some() && leaves.all(|leaf| leaf.not_before() > now) {
                let message = format!(
                    "a clock is wrong, or was: a CA and all that it signed only become valid {}",
                    ca.not_before().relative_to(now)
                );
                let draft = Draft::new(Rule::ClockSkew, BEFORE_CA, file.node, &"".into(), message)
                    .fact("clock says", now.to_string());
                return Some(
                    draft.fact("CA starts", format!("{}: {}", ca.not_before(), cluster.locate(file.node, &file.path))),
                );
            }
        }
    }
    None
}
