//! Holds what files predict against what the running servers do. It only reads.

mod absent;
pub(super) mod cluster;
pub(super) mod confirm;
pub(super) mod discover;
mod members;
mod server;
mod trial;
