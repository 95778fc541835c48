//! The words that all other modules share.

mod link;
mod location;
mod object;
mod omission;
mod origin;
mod policy;
mod severity;
mod versions;

pub(crate) use link::ClientKind;
pub use link::{LinkKind, Realm};
pub(crate) use location::{Field, Location};
pub use object::ObjectRef;
pub(crate) use object::{ObjectKind, ObjectName, in_url};
pub(crate) use omission::Omission;
pub(crate) use origin::{Origin, Position, Span};
pub use policy::LeafPolicy;
pub use severity::Severity;
pub use versions::Versions;
