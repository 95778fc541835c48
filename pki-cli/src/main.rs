//! `kubepki`: flags in, one library call, a report out.

mod authorities;
mod change;
mod commands;
mod exit;
mod flags;
mod input;
mod output;
mod reporting;

use std::process::ExitCode;

use clap::Parser;
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::commands::Cli;
use crate::exit::{CommandError, Exit};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    raise_open_file_limit();
    let exit = match Cli::parse().run() {
        Ok(exit) => exit,
        Err(CommandError(message)) => {
            output::note(&format!("error: {message}"));
            Exit::CannotJudge
        }
    };
    ExitCode::from(exit as u8)
}

/// Each node of a change keeps a lock file open, and each ssh connection a few files more.
fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    // If this fails, the open that needed it will say so.
    let _ = setrlimit(Resource::Nofile, limit);
}
