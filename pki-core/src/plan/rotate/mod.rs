//! A CA rotation: what replaces what, which step is next, and the edits of each step.

mod begin;
mod edits;
mod records;
mod rotation;
mod signers;
mod steps;

#[cfg(feature = "live")]
pub use rotation::RotationStep;
#[cfg(all(test, feature = "live"))]
pub(crate) use rotation::TokenKeyChange;
#[cfg(feature = "live")]
pub(crate) use rotation::{CaChange, Rotation};
pub(super) use steps::rebuild;
#[cfg(feature = "live")]
pub(crate) use steps::require_fit;
