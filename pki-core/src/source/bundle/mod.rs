//! Support bundles: a snapshot without its secrets, as a `.tar.gz`.

mod format;
mod read;
mod write;

pub(super) use self::read::{Bundle, open};
pub use self::write::{Collected, collect};
