//! `kubepki issue`: makes the certificates of a new node, user or cluster.

use std::fs;
use std::path::{Path, PathBuf};

use pki_core::{IssueOptions, KeyAlgorithm, NodeRole, Plan, Snapshot, Sources, Time};
use serde::Serialize;

use crate::exit::{CommandError, CommandResult, Exit, WithPath};
use crate::flags::{ChangeArgs, OutputFormat, SourceArgs, as_strs};
use crate::output::page::Page;
use crate::{change, output};

/// Issue the certificates of a new node, a user, or a whole new cluster
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubepki issue ./nodes --node cp4 --address 10.0.0.14 --role control-plane -o ./nodes\n  kubepki issue --user alice --group developers --days 30 -o alice.conf\n  kubepki issue --etcd-member cp1=10.0.0.11 --api-name k8s.example -o ./nodes"
)]
pub struct IssueArgs {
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

impl From<RoleName> for NodeRole {
    fn from(name: RoleName) -> NodeRole {
        match name {
            RoleName::Etcd => NodeRole::Etcd,
            RoleName::ControlPlane => NodeRole::ControlPlane,
            RoleName::Worker => NodeRole::Worker,
        }
    }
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

impl From<KeyType> for KeyAlgorithm {
    fn from(key_type: KeyType) -> KeyAlgorithm {
        match key_type {
            KeyType::Rsa2048 => KeyAlgorithm::Rsa2048,
            KeyType::Rsa4096 => KeyAlgorithm::Rsa4096,
            KeyType::EcdsaP256 => KeyAlgorithm::EcdsaP256,
            KeyType::EcdsaP384 => KeyAlgorithm::EcdsaP384,
        }
    }
}

impl IssueArgs {
    pub fn run(self) -> CommandResult {
        let mut options = IssueOptions::at(Time::now());
        options.days = self.days;
        options.algorithm = self.key_type.into();
        match (&self.user, &self.output) {
            (Some(user), Some(file)) => self.issue_user(user, file, &options),
            _ => self.issue_nodes(&options),
        }
    }

    fn issue_nodes(&self, options: &IssueOptions) -> CommandResult {
        self.change.validate()?;
        let mut sources = Sources::new();
        let mut snapshot = Snapshot::default();
        // Elsewhere, giving no source means this machine.
        let starts_from_nothing =
            self.node.is_none() && self.source.is_empty() && self.output.is_some();
        if !starts_from_nothing {
            sources = self.source.open()?;
            change::recover(&self.change, &sources)?;
            snapshot = sources.read()?;
        }
        let plan = match (&self.node, &self.address, self.role) {
            (Some(node), Some(address), Some(role)) => {
                pki_core::issue_node(&snapshot, node, address, role.into(), options)?
            }
            _ => pki_core::issue_cluster(&snapshot, &self.source.topology.topology()?, options)?,
        };
        if self.change.apply {
            self.add_new_nodes(&plan, &snapshot, &mut sources)?;
        }
        change::conclude(&self.change, plan, &sources, &self.rollback_command())
    }

    /// Makes a root folder under `--output` for each node of the plan that is not among the sources.
    fn add_new_nodes(
        &self,
        plan: &Plan,
        before: &Snapshot,
        sources: &mut Sources,
    ) -> CommandResult<()> {
        for node in plan.snapshot_after().node_names() {
            if before.node_names().any(|known| known == node) {
                continue;
            }
            let Some(folder) = &self.output else {
                return Err(CommandError(format!(
                    "{node} is not among the sources: add it, or name a folder with --output"
                )));
            };
            if node.contains('/') || node.starts_with('.') {
                return Err(CommandError(format!("{node:?} is not a node's name")));
            }
            let root = folder.join(node);
            fs::create_dir_all(&root).with_path(folder)?;
            sources.add_root_folder(node, root)?;
        }
        Ok(())
    }

    /// It must reach the new nodes too.
    fn rollback_command(&self) -> String {
        let mut touched = self.source.clone();
        if let Some(folder) = &self.output
            && !touched.sources.contains(folder)
        {
            touched.sources.push(folder.clone());
        }
        touched.command("rollback")
    }

    fn issue_user(&self, user: &str, file: &Path, options: &IssueOptions) -> CommandResult {
        let snapshot = self.source.read()?;
        let groups = as_strs(&self.group);
        let kubeconfig = pki_core::expose_user_kubeconfig(&snapshot, user, &groups, options)?;
        if self.change.apply {
            output::file::write_private(file, kubeconfig.as_bytes())?;
        }
        let issued = IssuedUser {
            path: file.display().to_string(),
            user: user.into(),
            groups: self.group.clone(),
            days: self.days,
            applied: self.change.apply,
        };
        output::print(&match self.change.format {
            OutputFormat::Text => render(&issued),
            OutputFormat::Json => output::json::render(&issued),
        })?;
        Ok(Exit::findings_if(!issued.applied))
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

fn render(issued: &IssuedUser) -> String {
    let grant = format!(
        "{} for {} in [{}], for {} days. Kubernetes cannot revoke it.",
        issued.path,
        issued.user,
        issued.groups.join(", "),
        issued.days
    );
    let mut page = Page::default();
    if issued.applied {
        page.paragraph(&format!("Wrote {grant}"));
    } else {
        page.paragraph(&format!(
            "This would write {grant} Add --apply to carry it out."
        ));
    }
    page.into_text()
}
