//! One file for each command.

mod apply;
mod check;
mod collect;
mod csr;
mod demo;
mod explain;
mod generate;
mod history;
mod inspect;
mod issue;
mod list;
mod probe;
mod renew;
mod repair;
mod rollback;
mod rotate_ca;
mod rules;
mod sign;

use crate::failure::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    Check(check::Args),
    Explain(explain::Args),
    Repair(repair::Args),
    Renew(renew::Args),
    Issue(issue::Args),
    Sign(sign::Args),
    Apply(apply::Args),
    Rollback(rollback::Args),
    History(history::Args),
    Probe(probe::Args),
    Csr(csr::Args),
    RotateCa(rotate_ca::Args),
    Generate(generate::Args),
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
            Command::Repair(args) => args.run(),
            Command::Renew(args) => args.run(),
            Command::Issue(args) => args.run(),
            Command::Sign(args) => args.run(),
            Command::Apply(args) => args.run(),
            Command::Rollback(args) => args.run(),
            Command::History(args) => args.run(),
            Command::Probe(args) => args.run(),
            Command::Csr(args) => args.run(),
            Command::RotateCa(args) => args.run(),
            Command::Generate(args) => args.run(),
            Command::List(args) => args.run(),
            Command::Inspect(args) => args.run(),
            Command::Collect(args) => args.run(),
            Command::Rules(args) => args.run(),
            Command::Demo(args) => args.run(),
        }
    }
}
