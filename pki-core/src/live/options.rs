//! The limits on live work, and how it reports its progress.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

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

type ProgressListener = Arc<dyn Fn(Progress) + Send + Sync>;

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
    listener: Option<ProgressListener>,
}

impl Default for LiveOptions {
    fn default() -> Self {
        LiveOptions {
            timeout: Duration::from_secs(5),
            parallel: 128,
            connections: 6,
            listener: None,
        }
    }
}

impl fmt::Debug for LiveOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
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

    pub(super) fn say(&self, what: &str) {
        self.notify(Progress::Doing(what));
    }

    pub(super) fn report_tried(&self, done: usize, total: usize) {
        self.notify(Progress::Tried { done, total });
    }

    fn notify(&self, progress: Progress) {
        if let Some(listener) = &self.listener {
            listener(progress);
        }
    }
}
