//! Asks components whether they serve, and etcd who votes.
//!
//! A server that refuses kubepki's certificate may well serve others, so its health is unknown.

mod endpoints;
pub(super) mod observation;
pub(super) mod observer;
pub(super) mod quorum;
pub(super) mod roll_call;
