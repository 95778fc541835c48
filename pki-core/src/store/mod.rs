//! Reads and writes a node, wherever it is: on a disk, in an archive or behind ssh.
//!
//! Each kind of place implements [`Store`](interface::Store). The rest of the crate uses a [`NodeStore`], which puts
//! a node's name to one.

pub(crate) mod api;
mod archive;
mod disk;
mod interface;
mod memory;
mod node_store;
mod op;
mod read_only;
mod script;
mod ssh;
mod tree;
mod tree_reader;

pub(crate) use self::archive::{ArchiveBudget, read_archive, starts_as_archive};
pub(crate) use self::disk::{DiskStore, DiskTree};
pub(crate) use self::memory::MemoryTree;
pub(crate) use self::node_store::NodeStore;
pub(crate) use self::op::Op;
pub(crate) use self::read_only::{BundleStore, ReadOnlyStore};
#[cfg(feature = "live")]
pub(crate) use self::script::Producer;
pub(crate) use self::ssh::Password;
pub use self::ssh::{BecomeMethod, SshOptions};
pub(crate) use self::ssh::{SshStore, SshTarget};
pub(crate) use self::tree::{PathKind, Tree};
pub(crate) use self::tree_reader::real_path_in;
