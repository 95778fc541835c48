//! One file for each command.

mod check;
mod collect;
mod demo;
mod explain;
mod inspect;
mod list;
mod rules;

use crate::failure::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    Check(check::Args),
    Explain(explain::Args),
    List(list::Args),
    Inspect(inspect::Args),
    Collect(collect::Args),
    Rules(rules::Args),
    Demo(demo::Args),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Command::Check(args) => args.run(),
            Command::Explain(args) => args.run(),
            Command::List(args) => args.run(),
            Command::Inspect(args) => args.run(),
            Command::Collect(args) => args.run(),
            Command::Rules(args) => args.run(),
            Command::Demo(args) => args.run(),
        }
    }
}
