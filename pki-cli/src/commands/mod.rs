//! The command line, with one file for each command. The doc comments on arguments are the text of `--help`.

mod apply;
mod audit;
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
mod readdress;
mod renew;
mod repair;
mod rollback;
mod rotate_ca;
mod rules;
mod sign;

use clap::CommandFactory;

use crate::exit::CommandResult;
use crate::flags::ConfigArgs;

/// clap cannot group commands. A test holds this against the real ones, and to a screen of 24 lines.
const OVERVIEW: &str = "\
{about}
Usage: {usage}

Find out what is wrong
  check      Judge every TLS connection, and name the files at fault
  explain    Go from a log to the cause of its failure
  probe      Connect to one server, and see why it refuses
  csr        Say why kubelets' certificate requests are not approved
  audit      List who can get in, and what is exposed
Change the cluster; each shows a plan, and waits for --apply
  repair     Mend what check finds, with the smallest change
  renew      Issue the certificates in use again
  readdress  Follow a node to its new address
  issue      Make certificates for a new node, client or cluster
  rotate-ca  Replace the CAs of a running cluster
  rollback   Undo the last change
Look around:        list, inspect, history, rules, demo
Carry work about:   collect, sign, apply
Package it:         generate

Add --help to a command for its flags and examples. --version gives the version.
";

/// Finds and repairs the certificate that breaks an etcd or Kubernetes cluster.
#[derive(clap::Parser)]
#[command(name = "kubepki", bin_name = invoked_as(), version, max_term_width = 100)]
#[command(help_template = OVERVIEW)]
pub struct Cli {
    // Every command takes it. Those that use it have it among their own flags too.
    #[command(flatten)]
    _config: ConfigArgs,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Check(check::CheckArgs),
    Audit(audit::AuditArgs),
    Explain(explain::ExplainArgs),
    Repair(repair::RepairArgs),
    Renew(renew::RenewArgs),
    Readdress(readdress::ReaddressArgs),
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
            Command::Audit(args) => args.run(),
            Command::Explain(args) => args.run(),
            Command::Repair(args) => args.run(),
            Command::Renew(args) => args.run(),
            Command::Readdress(args) => args.run(),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_overview_names_every_command_and_fits_on_a_screen() {
        let help = Cli::command().render_help().to_string();
        let words: Vec<&str> = help.split([' ', ',', '\n']).collect();
        for command in Cli::command().get_subcommands() {
            assert!(
                words.contains(&command.get_name()),
                "{}",
                command.get_name()
            );
        }
        assert!(
            help.lines().count() < 24 && help.lines().all(|line| line.len() <= 80),
            "{help}"
        );
    }
}
