//! Shows what a rotation would do. It makes no connection.

use super::report::RotationReport;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::plan::rotate::{RotateOptions, prepare};
use crate::plan::unseen::unseen_members;
use crate::snapshot::Snapshot;
use crate::text::some_of;
use crate::time::Time;

/// The steps that are left, each proven in memory. Nothing is written, and no connection is made.
///
/// # Errors
/// If something else owns the CAs, the cluster has errors, a node is missing, or a step would break a link while only some nodes have restarted.
pub fn plan_rotation(snapshot: &Snapshot, options: &RotateOptions) -> Result<RotationReport> {
    let prepared = prepare(snapshot, options, Time::now())?;
    let mut report = RotationReport {
        steps: prepared.steps,
        ..RotationReport::default()
    };
    let unseen = unseen_members(&Cluster::derive(snapshot));
    if !unseen.is_empty() {
        report.add_note(format!(
            "the settings name {}, which was not given; the rotation starts only if etcd lists no such member",
            some_of(unseen)
        ));
    }
    Ok(report)
}
