//! A CA rotation: what replaces what, which step is next, and the edits of each step.

mod begin;
mod edits;
mod options;
mod planning;
mod records;
mod rotation;
mod signers;
mod steps;

pub use options::RotateOptions;
#[cfg(feature = "live")]
pub(crate) use planning::prepare;
pub use planning::rotate_ca;
pub use rotation::RotationStep;
#[cfg(all(test, feature = "live"))]
pub(crate) use rotation::TokenKeyChange;
#[cfg(feature = "live")]
pub(crate) use rotation::{CaChange, Rotation};
pub(super) use steps::rebuild;
