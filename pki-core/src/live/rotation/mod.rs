//! Replaces the CAs of a running cluster, one step at a time.
//!
//! `plan::rotate` works out each step's files, and `holders` says whom a step would cut off.
//! This module reads the cluster for them, and takes the steps.

mod checkpoint;
mod cleanup;
mod config_maps;
mod coverage;
pub(super) mod driver;
mod etcd_snapshot;
mod nodes;
mod owner;
pub(super) mod planning;
mod preconditions;
pub(super) mod report;
mod search;
mod tokens;
mod workloads;
