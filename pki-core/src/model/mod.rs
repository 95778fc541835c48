//! The words that all other modules share.

mod link;
mod location;
mod omission;
mod origin;
mod severity;

pub(crate) use link::ClientKind;
pub use link::{LinkKind, Realm};
pub(crate) use location::{Field, Location};
#[cfg(feature = "live")]
pub(crate) use location::{ObjectKind, ObjectName};
pub(crate) use omission::Omission;
pub(crate) use origin::{Origin, Position, Span};
pub use severity::Severity;
