//! Asks the running cluster, and restarts it. Needs the `live` feature.
//!
//! Every function here blocks. In an async program, call them through `spawn_blocking`.

// Each module uses only those above it.
mod options;

mod dial;

mod kubernetes;

mod admin_api;

mod health;
mod probe;

mod audit;
mod check;
mod objects;

mod restart;

mod rotation;
mod unattended;

pub use audit::audit_requests;
pub use check::cluster::check;
pub use check::confirm::confirm;
pub use check::discover::discover;
pub use dial::access::Access;
pub use options::{LiveOptions, Progress};
pub use probe::endpoint::probe;
pub use probe::report::{Attempt, Probe, ProbeStep};
pub use restart::apply::{apply_and_restart, schedule};
pub use rotation::driver::rotate;
pub use rotation::planning::plan_rotation;
pub use rotation::report::RotationReport;
pub use unattended::{RenewalOutcome, UnattendedRenewal, renew_unattended};

pub use crate::holders::Holder;
pub use crate::plan::restart_options::RestartOptions;
pub use crate::plan::rotate::{RotateOptions, RotationStep};
