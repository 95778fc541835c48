//! Tries endpoints as one client, and says at which step each fails and why.

pub(super) mod diagnosis;
pub(super) mod endpoint;
mod refusal;
pub(super) mod report;
mod request;
pub(super) mod steps;
