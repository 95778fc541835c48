use std::fs;
use std::path::{Path, PathBuf};

use pki_core::{IssueOptions, KeyAlgorithm, NodeRole, Plan, Snapshot, Sources, Time};
use serde::Serialize;

use crate::change::{ChangeArgs, write_private};
use crate::failure::{About, Failure, Outcome, Status};
use crate::output::page::Page;
use crate::output::{self, Format};
use crate::sources::SourceArgs;

/// Issue the certificates of a new node, a user, or a whole new cluster
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubepki issue ./nodes --node cp4 --address 10.0.0.14 --role control-plane -o ./nodes\n  kubepki issue --user alice --group developers --days 30 -o alice.conf\n  kubepki issue --etcd-member cp1=10.0.0.11 --api-name k8s.example -o ./nodes"
)]
pub struct Args {
    /// A new or re-addressed node
    #[arg(long, value_name = "NAME", requires_all = ["address", "role"], conflicts_with = "user")]
    node: Option<String>,
    /// That node's address
    #[arg(long, value_name = "IP", requires = "node")]
    address: Option<String>,
    /// What that node runs
    #[arg(long, value_enum, requires = "node")]
    role: Option<RoleName>,
    /// Make a kubeconfig for this user
    #[arg(long, value_name = "NAME", requires = "output", conflicts_with_all = ["export", "restart"])]
    user: Option<String>,
    /// A group of that user
    #[arg(long, value_name = "NAME", requires = "user")]
    group: Vec<String>,
    /// The user's kubeconfig; or a folder for nodes that are not among the sources, one subfolder each
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// The lifetime of each leaf
    #[arg(long, default_value_t = 365, value_parser = clap::value_parser!(u32).range(1..=36_500))]
    days: u32,
    /// The kind of key, for a user or a new cluster
    #[arg(long, value_enum, default_value = "rsa-2048")]
    key_type: KeyType,
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum RoleName {
    Etcd,
    ControlPlane,
    Worker,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum KeyType {
    #[value(name = "rsa-2048")]
    Rsa2048,
    #[value(name = "rsa-4096")]
    Rsa4096,
    EcdsaP256,
    EcdsaP384,
}

impl Args {
    pub fn run(self) -> Outcome {
        let mut options = IssueOptions::at(Time::now());
        options.days = self.days;
        options.algorithm =
            [KeyAlgorithm::Rsa2048, KeyAlgorithm::Rsa4096, KeyAlgorithm::EcdsaP256, KeyAlgorithm::EcdsaP384]
                [self.key_type as usize];
        if let (Some(user), Some(file)) = (&self.user, &self.output) {
            return self.issue_user(user, file, &options);
        }
        let is_from_nothing = self.node.is_none() && self.source.is_empty() && self.output.is_some();
        let mut sources = if is_from_nothing { Sources::new() } else { self.source.open()? };
        self.change.recover(&sources)?;
        let snapshot = if is_from_nothing { Snapshot::default() } else { sources.read()? };
        let plan = match (&self.node, &self.address, self.role) {
            (Some(node), Some(address), Some(role)) => pki_core::issue_node(
                &snapshot,
                node,
                address,
                [NodeRole::Etcd, NodeRole::ControlPlane, NodeRole::Worker][role as usize],
                &options,
            )?,
            _ => pki_core::issue_cluster(&snapshot, &self.source.topology.topology()?, &options)?,
        };
        if self.change.apply {
            self.add_new_nodes(&plan, &snapshot, &mut sources)?;
        }
        let mut touched = self.source.clone();
        touched.sources.extend(self.output.clone().filter(|folder| !self.source.sources.contains(folder)));
        self.change.conclude(plan, &sources, &touched)
    }

    fn add_new_nodes(&self, plan: &Plan, known: &Snapshot, sources: &mut Sources) -> Outcome<()> {
        for node in plan.snapshot_after().node_names().filter(|node| known.node_names().all(|own| own != *node)) {
            let folder = self.output.as_ref().ok_or_else(|| {
                Failure(format!("{node} is not among the sources: add it, or name a folder with --output"))
            })?;
            if node.contains('/') || node.starts_with('.') {
                return Err(Failure(format!("{node:?} is not a node's name")));
            }
            fs::create_dir_all(folder.join(node)).about(folder)?;
            sources.add_root_folder(node, folder.join(node))?;
        }
        Ok(())
    }

    fn issue_user(&self, user: &str, file: &Path, options: &IssueOptions) -> Outcome {
        let groups: Vec<_> = self.group.iter().map(String::as_str).collect();
        let kubeconfig = pki_core::expose_user_kubeconfig(&self.source.read()?, user, &groups, options)?;
        if self.change.apply {
            write_private(file, kubeconfig.as_bytes())?;
        }
        let issued = IssuedUser {
            path: file.display().to_string(),
            user: user.into(),
            groups: self.group.clone(),
            days: self.days,
            applied: self.change.apply,
        };
        output::print(&if self.change.format == Format::Json { output::json(&issued) } else { issued.render() })?;
        Ok(Status::findings_if(!self.change.apply))
    }
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct IssuedUser {
    path: String,
    user: String,
    groups: Vec<String>,
    days: u32,
    applied: bool,
}

impl IssuedUser {
    fn render(&self) -> String {
        let grant = format!(
            "{} for {} in [{}], for {} days. Kubernetes cannot revoke it.",
            self.path,
            self.user,
            self.groups.join(", "),
            self.days
        );
        let mut page = Page::default();
        page.paragraph(&if self.applied {
            format!("Wrote {grant}")
        } else {
            format!("This would write {grant} Add --apply to carry it out.")
        });
        page.0
    }
}
