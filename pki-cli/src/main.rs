//! `kubepki`: flags in, one library call, a report out. The exit code is decided here.

mod change;
mod commands;
mod failure;
mod input;
mod live;
mod output;
mod sources;

use std::process::ExitCode;

use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::failure::{Failure, Status};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Finds the certificate that breaks an etcd or Kubernetes cluster, and repairs it.
#[derive(Parser)]
#[command(name = "kubepki", bin_name = invoked_as(), version, max_term_width = 100)]
#[command(
    after_help = "Examples:\n  kubepki check                  judge this node\n  kubepki explain ansible.log    from a log to the cause\n  kubepki repair -i hosts.yaml   plan the repair of a whole cluster"
)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// kubectl runs a program named `kubectl-pki` for `kubectl pki`.
fn invoked_as() -> &'static str {
    let is_plugin = std::env::args_os().next().is_some_and(|name| name.as_encoded_bytes().ends_with(b"kubectl-pki"));
    if is_plugin { "kubectl pki" } else { "kubepki" }
}

fn main() -> ExitCode {
    // Each node of a change holds a lock, and over ssh three pipes. If this fails, so will the open that needed it.
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit { current: getrlimit(Resource::Nofile).maximum, ..getrlimit(Resource::Nofile) },
    );

    let status = match Cli::parse().command.run() {
        Ok(status) => status,
        Err(Failure(message)) => {
            output::note(&format!("error: {message}"));
            Status::CannotJudge
        }
    };
    ExitCode::from(status as u8)
}
