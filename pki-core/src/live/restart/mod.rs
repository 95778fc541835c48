//! Applies a plan to running nodes, and restarts what needs it without losing etcd's quorum.
//!
//! The pure schedule in `plan::schedule` decides what restarts when. This module tells it what is
//! healthy, and carries out its waves. A `process` here is an index into the schedule's processes.

pub(super) mod apply;
mod moved;
mod preflight;
mod process;
mod restarter;
mod running;
mod silence;
pub(super) mod wait;
mod waves;
