//! From a pasted log to the cause.
//!
//! `stream` cuts a log into blocks. `scan` finds the failures in each: those that a row of `signatures` knows, with
//! the values that `interpret` reads beside them, and those that no row knows. `rank` drops the failures that others
//! explain, `join` finds the rest in a cluster's files, and `describe` puts them into words.

mod block;
mod clean;
mod clues;
mod context;
mod describe;
mod event;
mod explainer;
mod explanation;
mod interpret;
mod join;
mod matcher;
mod rank;
mod scan;
mod signatures;
mod skim;
mod stream;
mod unknown;

pub use explainer::Explainer;
pub use explanation::{Cause, Explanation, LoggedFailure, Quote};
