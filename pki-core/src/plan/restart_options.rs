//! The user's choices for restarts.

use std::time::Duration;

/// How to restart.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RestartOptions {
    /// A shell command to run on the node in place of kubepki's own way. `{component}` and `{node}` are filled in.
    pub command: Option<String>,
    /// How long to wait for one component to stop, and to become healthy. The default is three minutes.
    pub patience: Duration,
}

impl Default for RestartOptions {
    fn default() -> Self {
        RestartOptions {
            command: None,
            patience: Duration::from_secs(180),
        }
    }
}
