//! The one trait through which a node is read and written.

use std::collections::BTreeMap;

use super::op::Op;
use super::script::RemoteShell;
use crate::error::{Error, Result};
use crate::snapshot::{Fetched, Interner, Node, Stat, View, Want};

/// A place that holds one node's files. Paths are those that the node uses.
///
/// A place that is only read implements the first two methods. The others then refuse every change.
pub(crate) trait Store: Send + Sync {
    /// Reads all that `explore` asks its view for, and adds to `node` what else the place knows of it.
    ///
    /// `explore` follows the node's configuration from file to file. It may be called several times.
    fn gather(
        &self,
        node: &mut Node,
        interner: &Interner,
        explore: &dyn Fn(&View),
    ) -> Result<Fetched>;

    /// Reads these files and folders as they are now. The answer may hold others too.
    fn fetch(&self, wants: &[Want]) -> Result<Node>;

    /// The mode and owner of each of these folders that exists. A place that does not keep them gives none.
    fn folder_stats(&self, _folders: &[&str]) -> Result<BTreeMap<String, Stat>> {
        Ok(BTreeMap::new())
    }

    fn is_writable(&self) -> bool {
        false
    }

    /// Carries the steps out in order, and stops at the first that fails.
    fn perform(&self, _ops: &[Op]) -> Result<(), WriteError> {
        Err(WriteError::ReadOnly)
    }

    /// Locks the file at `path` until [`Store::unlock`], or until this process dies.
    fn lock(&self, _path: &str) -> Result<(), WriteError> {
        Err(WriteError::ReadOnly)
    }

    fn unlock(&self) {}

    /// Whether private keys, and the journals that hold them, stay on the node.
    fn withholds_keys(&self) -> bool {
        false
    }

    /// The way to run commands on the node, if it is another machine.
    fn remote_shell(&self) -> Option<&dyn RemoteShell> {
        None
    }
}

/// Why a place was not changed or locked. A store does not know its node's name, so the caller words the message.
#[derive(Debug)]
pub(crate) enum WriteError {
    ReadOnly,
    /// Another process holds the lock.
    Busy,
    AtPath {
        path: String,
        error: Error,
    },
    Other(Error),
}
