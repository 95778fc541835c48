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

use std::path::PathBuf;

use clap::CommandFactory;

use crate::exit::CommandResult;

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
    /// A TOML file with a policy, and findings to ignore [default: /etc/kubepki.toml]
    #[arg(
        long,
        value_name = "FILE",
        env = "KUBEPKI_CONFIG",
        hide_env = true,
        global = true,
        display_order = 100
    )]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

// Only the flags of the command that was asked for are built.
#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// Judge every TLS connection of a cluster, and name the files at fault
    Check(check::CheckArgs),
    /// List who can get in, and find the keys and files that expose the cluster
    Audit(audit::AuditArgs),
    /// Find the failure in a log, and say what caused it
    Explain(explain::ExplainArgs),
    /// Make the cluster's certificates consistent, with the smallest change
    Repair(repair::RepairArgs),
    /// Issue the certificates in use again, those of kubelets and kubeconfigs too
    Renew(renew::RenewArgs),
    /// Follow a node to its new address: certificates, settings, etcd's member list and ConfigMaps
    Readdress(readdress::ReaddressArgs),
    /// Issue the certificates of a new node, a user, a client of etcd, or a whole new cluster
    Issue(issue::IssueArgs),
    /// Answer the certificate requests of a repair or renewal, on a node that holds the CA's key
    Sign(sign::SignArgs),
    /// Carry out, on a node, the changes that --export wrote for it
    Apply(apply::ApplyArgs),
    /// Undo the last change, byte for byte
    Rollback(rollback::RollbackArgs),
    /// List the changes that kubepki has made
    History(history::HistoryArgs),
    /// Connect to an etcd, API server or kubelet, and say at which step it fails and why
    Probe(probe::ProbeArgs),
    /// Audit the kubelets' certificate requests; it approves nothing
    Csr(csr::CsrArgs),
    /// Replace the CAs of a running cluster, without downtime
    RotateCa(rotate_ca::RotateCaArgs),
    /// Write the man pages, shell completions and JSON Schemas
    Generate(generate::GenerateArgs),
    /// List every certificate, with its role, issuer and time left
    List(list::ListArgs),
    /// Show what a certificate, bundle, key, request, revocation list or kubeconfig holds
    Inspect(inspect::InspectArgs),
    /// Save what `check` needs, without any secret, to attach to a bug report
    Collect(collect::CollectArgs),
    /// Say what a rule means, what each end logs, and how to fix it
    Rules(rules::RulesArgs),
    /// Make a three-node cluster with three faults and a broken webhook, as files, and check it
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
