//! Reports and plans as text. The command line builds its other pages and formats from the same parts.
#![allow(missing_docs, reason = "only the `unstable` feature exports these")]
#![cfg_attr(
    not(feature = "unstable"),
    allow(dead_code, reason = "some parts serve only the command line")
)]

pub mod credentials;
pub mod escape;
pub mod finding_group;
pub mod page;
pub mod plan;
pub mod report;
pub mod summary;
pub mod words;
