//! Carries a plan out through a journal on each node, so that it can be finished or undone after any interruption.

mod confirm;
mod export;
mod history;
mod journal;
mod journal_files;
mod locks;
mod node_change;
mod objects;
mod parking;
mod recover;
mod recovery;
mod replace;
mod rollback;
mod transaction;

pub use self::export::Export;
pub use self::history::{HistoryEntry, history};
#[cfg(feature = "live")]
pub(crate) use self::journal::DueRestart;
#[cfg(feature = "live")]
pub(crate) use self::locks::Locks;
#[cfg(feature = "live")]
pub(crate) use self::parking::PARKING;
pub use self::recover::recover;
pub use self::recovery::Recovery;
pub use self::rollback::plan_rollback;
#[cfg(feature = "unstable")]
pub use self::rollback::{interrupted_change, plan_rollback_of};
