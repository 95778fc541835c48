//! From a pasted log to the cause.
//!
//! `stream` cuts a log into blocks. `scan` finds the failures in each: those that a row of `signatures` knows, with
//! the values that `interpret` reads beside them, and those that no row knows. `rank` drops the failures that others
//! explain, `join` finds the rest in a cluster's files, and `describe` puts them into words. `servers` and `clients`
//! say who dialled whom, and `advice` chooses the fix for that pair from the table in `fixes`.

mod advice;
mod block;
mod clean;
mod clients;
mod clues;
mod context;
mod describe;
mod event;
mod explainer;
mod explanation;
mod fixes;
mod interpret;
mod join;
mod matcher;
mod narrow;
mod rank;
mod scan;
mod servers;
mod signatures;
mod skim;
mod stream;
mod unknown;
mod words;

#[cfg(feature = "live")]
pub(crate) use advice::fix_at;
pub use explainer::Explainer;
pub use explanation::{Cause, Explanation, LoggedFailure, Quote};
