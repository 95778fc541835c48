//! The flags that say how components are restarted.

use std::time::Duration;

use pki_core::live::RestartOptions;

use super::timeout::{TimeoutArgs, parse_duration};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Restarts")]
pub struct RestartArgs {
    /// Run this on the node instead of systemctl or a signal; {component} and {node} are filled in
    #[arg(long, value_name = "COMMAND")]
    restart_command: Option<String>,
    /// How long to wait for each component [default: 3m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    pub timeout: TimeoutArgs,
}

impl RestartArgs {
    pub fn options(&self) -> RestartOptions {
        let mut options = RestartOptions::default();
        options.command = self.restart_command.clone();
        if let Some(wait) = self.wait {
            options.patience = wait;
        }
        options
    }

    pub fn is_set(&self) -> bool {
        self.restart_command.is_some() || self.wait.is_some()
    }
}
