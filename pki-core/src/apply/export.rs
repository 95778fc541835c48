//! A node's part of a plan, as a file to carry to that node.

use std::fmt;

use zeroize::Zeroizing;

use super::journal::Journal;
use super::transaction::Share;
use crate::Sources;
use crate::error::{Error, Result};
use crate::plan::{Plan, Write};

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
        let export = |(node, writes): (&str, Vec<Write>)| Export {
            node: node.into(),
            json: Journal::new("export", self, node, &writes).to_bytes(),
        };
        self.writes_by_node().into_iter().map(export).collect()
    }

    /// The plan that an export describes, for the one node of `sources`, or else the one of the export's name.
    ///
    /// # Errors
    /// If it is no export, or the node's files are no longer those that were copied.
    pub fn import(export: &[u8], sources: &Sources) -> Result<Plan> {
        let journal = Journal::parse(export)?;
        let handle = if let [only] = &sources.handles[..] { only } else { sources.handle(&journal.node)? };
        let snapshot = sources.read()?;
        let cluster = crate::cluster::Cluster::derive(&snapshot);
        let mut share = Share { handle, writes: journal.writes(&handle.name)?, journal };
        let is_it = |machine: &crate::cluster::Machine| {
            machine.name == handle.name && machine.names.contains(&crate::x509::Host::parse(&share.journal.node))
        };
        if share.writes.iter().all(|write| write.old.content().is_none()) && !cluster.machines.iter().any(is_it) {
            return Err(Error::refused(format!("this export is for {}, not for {}", share.journal.node, handle.name)));
        }
        share.confirm()?;
        let Journal { title, undoing, node, .. } = share.journal;
        Ok(Plan {
            title,
            undoing,
            ..Plan::of_export(&snapshot, &format!("exported for {node}"), share.writes, crate::Time::now())
        })
    }
}
