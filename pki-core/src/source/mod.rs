//! Turns what a user names (paths, ssh hosts, inventories) into nodes, and reads them into a snapshot.

mod archive;
mod bundle;
mod command_line;
mod commands;
mod folder;
mod found;
mod given_path;
mod inventory;
mod local;
mod loose;
mod objects;
mod redact;
mod roots;
mod sources;

pub use self::bundle::{Collected, collect};
#[cfg(any(test, feature = "unstable"))]
pub(crate) use self::inventory::hosts as inventory_hosts;
#[cfg(feature = "live")]
pub(crate) use self::objects::ObjectSource;
pub use self::sources::Sources;
