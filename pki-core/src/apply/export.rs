//! A node's part of a plan, as a file to carry to that node.

use std::fmt;

use zeroize::Zeroizing;

use super::confirm;
use super::journal::Journal;
use super::transaction::writes_by_node;
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::snapshot::Snapshot;
use crate::source::Sources;
use crate::time::Time;
use crate::x509::Host;

/// One node's part of a plan. It holds private keys, and is wiped when dropped.
pub struct Export {
    node: String,
    json: Zeroizing<Vec<u8>>,
}

impl Export {
    /// The node that it is for.
    pub fn node(&self) -> &str {
        &self.node
    }

    /// The file for [`Plan::import`], keys included.
    pub fn expose_json(&self) -> &[u8] {
        &self.json
    }
}

impl fmt::Debug for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Export({})", self.node)
    }
}

impl Plan {
    /// Each node's part of the plan, to be carried out there.
    pub fn exports(&self) -> Vec<Export> {
        let mut exports = Vec::new();
        for (node, writes) in writes_by_node(self) {
            exports.push(Export {
                node: node.into(),
                json: Journal::new("export", self, node, &writes).to_bytes(),
            });
        }
        exports
    }

    /// The plan that an export describes, for the one node of `sources`, or else the one of the export's name.
    ///
    /// # Errors
    /// If it is no export, or the node's files are no longer those that were copied.
    pub fn import(export: &[u8], sources: &Sources) -> Result<Plan> {
        let journal = Journal::parse(export)?;
        let store = match &sources.stores[..] {
            [only] => only,
            _ => sources.store(&journal.node)?,
        };
        let snapshot = sources.read_nodes()?;
        let mut writes = journal.writes(&store.name)?;
        // Old contents show whether this is the right node. Where there are none, only its name can.
        let replaces_a_file = writes.iter().any(|write| write.old.content().is_some());
        if !replaces_a_file && !is_known_as(&snapshot, &store.name, &journal.node) {
            return Err(Error::refused(format!(
                "this export is for {}, not for {}",
                journal.node, store.name
            )));
        }
        confirm::written_files(store, &mut writes)?;
        let why = format!("exported for {}", journal.node);
        Ok(Plan {
            title: journal.title,
            rollback: journal.rollback,
            ..Plan::of_export(&snapshot, &why, writes, Time::now())
        })
    }
}

/// Whether `name` is one of the host names of `node`.
fn is_known_as(snapshot: &Snapshot, node: &str, name: &str) -> bool {
    let name = Host::parse(name);
    Cluster::derive(snapshot)
        .machines
        .iter()
        .any(|machine| *machine.name == *node && machine.names.contains(&name))
}
