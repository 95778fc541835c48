//! The command line, with one file for each command. The doc comments on arguments are the text of `--help`.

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

use clap::CommandFactory;

use crate::exit::CommandResult;

/// Finds the certificate that breaks an etcd or Kubernetes cluster, and repairs it.
#[derive(clap::Parser)]
#[command(name = "kubepki", bin_name = invoked_as(), version, max_term_width = 100)]
#[command(
    after_help = "Examples:\n  kubepki check                  judge this node\n  kubepki explain ansible.log    from a log to the cause\n  kubepki repair -i hosts.yaml   plan the repair of a whole cluster"
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Check(check::CheckArgs),
    Explain(explain::ExplainArgs),
    Repair(repair::RepairArgs),
    Renew(renew::RenewArgs),
    Issue(issue::IssueArgs),
    Sign(sign::SignArgs),
    Apply(apply::ApplyArgs),
    Rollback(rollback::RollbackArgs),
    History(history::HistoryArgs),
    Probe(probe::ProbeArgs),
    Csr(csr::CsrArgs),
    RotateCa(rotate_ca::RotateCaArgs),
    Generate(generate::GenerateArgs),
    List(list::ListArgs),
    Inspect(inspect::InspectArgs),
    Collect(collect::CollectArgs),
    Rules(rules::RulesArgs),
    Demo(demo::DemoArgs),
}

impl Cli {
    pub fn run(self) -> CommandResult {
        match self.command {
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
            Command::Generate(args) => args.run(Cli::command()),
            Command::List(args) => args.run(),
            Command::Inspect(args) => args.run(),
            Command::Collect(args) => args.run(),
            Command::Rules(args) => args.run(),
            Command::Demo(args) => args.run(),
        }
    }
}

/// kubectl runs a program named `kubectl-pki` for `kubectl pki`.
fn invoked_as() -> &'static str {
    let is_plugin = std::env::args_os()
        .next()
        .is_some_and(|name| name.as_encoded_bytes().ends_with(b"kubectl-pki"));
    if is_plugin { "kubectl pki" } else { "kubepki" }
}
