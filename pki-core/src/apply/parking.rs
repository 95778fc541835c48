//! Puts back a static pod's manifest that was moved away for a restart, if that restart was interrupted.

use super::locks::Locks;
use crate::config::path;
use crate::error::{Error, Result};
use crate::home::{HOME, PARKED};
use crate::snapshot::Entry;
use crate::source::Sources;
use crate::store::{NodeStore, Op};

/// Shell functions that move a manifest away and back.
pub(crate) const PARKING: &str = include_str!("parking.sh");

/// Returns whether anything was parked.
pub(super) fn restore_manifests(sources: &Sources, store: &NodeStore) -> Result<bool> {
    // A node that cannot be read is reported by what comes next.
    let names = store.list(PARKED).unwrap_or_default();
    if names.is_empty() {
        return Ok(false);
    }
    let _lock = Locks::take(sources, vec![store])?;
    if store.facts.is_live {
        let output = store.shell(&format!("{PARKING}\nk_unpark"))?;
        if !output.succeeded {
            return Err(Error::io(store.place(PARKED), output.printed));
        }
    } else {
        for name in &names {
            if let Some(manifest) = name.strip_suffix(".home") {
                restore_in_copy(store, manifest)?;
            }
        }
    }
    Ok(true)
}

/// What `k_unpark` does, for a copy of a node, where no script can run.
fn restore_in_copy(store: &NodeStore, manifest: &str) -> Result<()> {
    let marker = format!("{PARKED}/{manifest}.home");
    let Entry::File(file) = store.entry(&marker)? else {
        return Ok(());
    };
    let home = file.content.text().trim().to_string();
    let beside_home = format!("{}/.{manifest}.parked", path::parent(&home));
    let of_older_releases = format!("{PARKED}/{manifest}");
    for parked in [beside_home, of_older_releases] {
        if store.entry(&parked)?.is_absent() {
            continue;
        }
        let op = if store.entry(&home)?.is_absent() {
            Op::Rename(parked, home.clone())
        } else {
            Op::Remove(parked)
        };
        store.perform(&[op])?;
    }
    store.perform(&[Op::Remove(marker), Op::SyncFolder(HOME.into())])
}
