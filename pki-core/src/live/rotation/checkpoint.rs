//! Records on the nodes whose restarts are done. The files show only which step was written.

use crate::cluster::{Cluster, FileKind, FileUse};
use crate::error::Result;
use crate::home::{ROTATION, ROTATION_RESTARTED};
use crate::plan::rotate::{CaChange, Rotation, RotationStep};
use crate::plan::{FileState, Write};
use crate::snapshot::{Content, Entry, Snapshot};
use crate::source::Sources;
use crate::store::Op;
use crate::time::Time;

/// Says that everything has restarted since `step` was written.
pub(super) fn record(sources: &Sources, step: RotationStep) -> Result<()> {
    let create = Op::Create {
        path: ROTATION_RESTARTED.into(),
        content: Content::new(step.to_string()),
        stat: None,
        label_from: None,
    };
    on_nodes_with_rotation(sources, &[create])
}

pub(super) fn clear(sources: &Sources) -> Result<()> {
    on_nodes_with_rotation(sources, &[Op::Remove(ROTATION_RESTARTED.into())])
}

fn on_nodes_with_rotation(sources: &Sources, ops: &[Op]) -> Result<()> {
    let folders = sources.each(&sources.stores, |store| store.entry(ROTATION));
    for (store, folder) in sources.stores.iter().zip(folders) {
        if !matches!(folder?, Entry::Absent) {
            store.perform(ops)?;
        }
    }
    Ok(())
}

pub(super) fn is_recorded(snapshot: &Snapshot, step: RotationStep) -> bool {
    let mut records = snapshot
        .nodes
        .iter()
        .filter_map(|node| node.file(ROTATION_RESTARTED));
    records.any(|file| file.content.text() == step.to_string())
}

/// When the last step was recorded, by this machine's clock.
pub(super) fn recorded_at(snapshot: &Snapshot) -> Option<Time> {
    snapshot.nodes.iter().find_map(|node| {
        let written = node.file(ROTATION_RESTARTED)?.stat.modified?;
        Some(written.plus_seconds(node.facts.clock_offset.saturating_neg()))
    })
}

/// The step that was written last. `next` is `None` when all are.
pub(super) fn step_before(next: Option<RotationStep>) -> Option<RotationStep> {
    match next {
        Some(RotationStep::TrustBoth) => None,
        Some(RotationStep::Reissue) => Some(RotationStep::TrustBoth),
        Some(RotationStep::DropOld) => Some(RotationStep::Reissue),
        None => Some(RotationStep::DropOld),
    }
}

/// The files that an earlier run may have written. Only their places matter, so the writes have no content.
pub(super) fn rotated_files(cluster: &Cluster, rotation: &Rotation) -> Vec<Write> {
    let mut writes = Vec::new();
    for file in cluster.files() {
        if has_new_certificate(file, rotation) || has_new_token_key(file, rotation) {
            writes.push(Write {
                node: cluster.machines[file.node()].name.clone(),
                path: file.real.clone(),
                old: FileState::Absent,
                new: FileState::Absent,
            });
        }
    }
    writes
}

fn has_new_certificate(file: &FileUse, rotation: &Rotation) -> bool {
    rotation.cas.iter().any(|CaChange { new, .. }| {
        file.material
            .certificates()
            .any(|cert| *cert == new.cert || cert.is_issued_by(&new.cert))
    })
}

fn has_new_token_key(file: &FileUse, rotation: &Rotation) -> bool {
    let Some(token_key) = &rotation.token else {
        return false;
    };
    matches!(file.kind, FileKind::Key | FileKind::PublicKeys)
        && file.public_keys().contains(token_key.new.public_key())
}
