//! Who else holds a CA that is being replaced, and whom the next step would therefore cut off.
//!
//! [`file`] and [`object`] scan what was read from the nodes and the API, and [`impact`] judges
//! their hits. Nothing here does I/O.

mod content;
pub(crate) mod file;
pub(crate) mod hit;
pub(crate) mod impact;
pub(crate) mod object;
mod paths;
pub(crate) mod pod;
mod search;
#[cfg(all(test, feature = "unstable"))]
mod tests;
pub(crate) mod token;

pub use impact::Holder;
