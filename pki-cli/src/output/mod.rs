//! One file for each output format, and the parts of `pki-core` that they share.

pub mod closing;
pub mod dot;
pub mod explanation;
pub mod file;
mod graph;
pub mod html;
pub mod json;
pub mod junit;
pub mod markdown;
pub mod progress;
pub mod prometheus;
pub mod renewal;
pub mod rotation;
pub mod sarif;
mod stream;

use pki_core::unstable::{credentials, escape, finding_group, summary};
pub use pki_core::unstable::{page, plan, report, words};

pub use self::stream::{note, print};
