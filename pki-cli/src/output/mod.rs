//! One file for each output format, and those that the formats share.

pub mod closing;
mod credentials;
pub mod dot;
mod escape;
pub mod explanation;
pub mod file;
mod finding_group;
mod graph;
pub mod html;
pub mod json;
pub mod junit;
pub mod markdown;
pub mod page;
pub mod plan;
pub mod progress;
pub mod prometheus;
pub mod renewal;
pub mod report;
pub mod rotation;
pub mod sarif;
mod stream;
mod summary;
pub mod words;

pub use self::stream::{note, print};
