//! A node over the system's `ssh`: one connection, one remote shell, a few round trips.

mod command;
mod connection;
mod escalation;
mod options;
mod read;
mod reply;
mod session;
mod write;

use std::collections::BTreeMap;

use self::command::SshCommand;
use self::connection::Connection;
pub use self::escalation::BecomeMethod;
pub(crate) use self::escalation::Password;
pub use self::options::SshOptions;
pub(crate) use self::options::SshTarget;
use super::interface::{Store, WriteError};
use super::op::Op;
use super::script::RemoteShell;
use crate::error::Result;
use crate::snapshot::{Fetched, Interner, Node, Stat, View, Want};

pub(crate) struct SshStore {
    connection: Connection,
}

impl SshStore {
    /// Nothing is dialled until the node is first asked for something.
    pub fn new(target: SshTarget, options: &SshOptions) -> SshStore {
        SshStore {
            connection: Connection::new(SshCommand::new(target, options.clone())),
        }
    }
}

impl Store for SshStore {
    fn gather(
        &self,
        node: &mut Node,
        interner: &Interner,
        explore: &dyn Fn(&View),
    ) -> Result<Fetched> {
        read::gather(&self.connection, node, interner, explore)?;
        Ok(Fetched::take_from(node))
    }

    fn fetch(&self, wants: &[Want]) -> Result<Node> {
        let mut node = Node::default();
        read::fetch(&self.connection, wants, &Interner::default(), &mut node)?;
        Ok(node)
    }

    fn folder_stats(&self, folders: &[&str]) -> Result<BTreeMap<String, Stat>> {
        read::folder_stats(&self.connection, folders)
    }

    fn is_writable(&self) -> bool {
        true
    }

    fn perform(&self, ops: &[Op]) -> Result<(), WriteError> {
        write::perform(&self.connection, ops)
    }

    fn lock(&self, path: &str) -> Result<(), WriteError> {
        self.connection.lock(path)
    }

    fn unlock(&self) {
        self.connection.unlock();
    }

    fn withholds_keys(&self) -> bool {
        self.connection.withholds_keys()
    }

    fn remote_shell(&self) -> Option<&dyn RemoteShell> {
        Some(&self.connection)
    }
}
