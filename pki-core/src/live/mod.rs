//! Asks the running cluster, and restarts it. Needs the `live` feature.
//!
//! Every function here blocks. In an async program, call them through `spawn_blocking`.

mod access;
mod clearance;
mod confirm;
mod dependants;
mod diagnose;
mod discover;
mod etcd;
mod exchange;
mod health;
mod kubernetes;
mod members;
mod observe;
mod probe;
mod process;
mod quorum;
mod reach;
mod restart;
mod restarter;
mod rotation;
mod situation;
mod socket;
mod survey;
mod tls;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

pub use access::Access;
pub use confirm::confirm;
pub use discover::discover;
pub use kubernetes::audit_requests;
pub use observe::check;
pub use probe::{Attempt, Probe, ProbeStep, probe};
pub use restart::{RestartOptions, apply_and_restart, schedule};
pub use rotation::{RotateOptions, RotationReport, plan_rotation, rotate};

pub use crate::holders::Holder;
pub use crate::plan::rotate::RotationStep;

/// What a long operation is doing.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// Another connection has been tried.
    #[non_exhaustive]
    Tried {
        /// How many so far.
        done: usize,
        /// Of how many.
        total: usize,
    },
    /// A step that a person would want to see.
    Doing(&'a str),
}

type Listener = Arc<dyn Fn(Progress) + Send + Sync>;

/// The bounds on all live work.
#[derive(Clone)]
#[non_exhaustive]
pub struct LiveOptions {
    /// For each connection, from the name lookup to the last byte. The default is 5 seconds.
    pub timeout: Duration,
    /// How many endpoints are tried at once. The default is 128.
    pub parallel: usize,
    /// How often a probe connects to an endpoint that may be a balancer. The default is 6.
    pub connections: usize,
    listener: Option<Listener>,
}

impl Default for LiveOptions {
    fn default() -> Self {
        LiveOptions { timeout: Duration::from_secs(5), parallel: 128, connections: 6, listener: None }
    }
}

impl std::fmt::Debug for LiveOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LiveOptions")
            .field("timeout", &self.timeout)
            .field("parallel", &self.parallel)
            .finish_non_exhaustive()
    }
}

impl LiveOptions {
    /// Calls `listener` as the work goes on, from any thread.
    pub fn on_progress(&mut self, listener: impl Fn(Progress) + Send + Sync + 'static) {
        self.listener = Some(Arc::new(listener));
    }

    fn say(&self, what: &str) {
        self.listener.iter().for_each(|listener| listener(Progress::Doing(what)));
    }

    fn counted(&self, done: usize, total: usize) {
        self.listener.iter().for_each(|listener| listener(Progress::Tried { done, total }));
    }
}
