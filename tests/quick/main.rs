//! Tests that any user can run with `cargo test`. They need a shell and its basic tools, and no more.

// Public, so that the helpers which only the other target uses are not dead code here.
#[path = "../support/mod.rs"]
pub mod support;

mod advice;
mod bundle;
mod check;
mod configuration;
mod convention;
mod explain;
mod first_release;
mod formats;
mod guard;
mod in_hand;
mod installers;
mod issue;
mod launchers;
mod library;
mod membership;
mod not_judged;
mod objects;
mod owners;
mod policy;
mod probe;
mod readdress;
mod remote;
mod repair;
mod rotation;
mod signer;
mod snapshots;
mod supervisors;
mod transaction;
