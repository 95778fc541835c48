//! `kubepki issue`: makes the certificates of a new node, user or cluster.

mod client;
mod user;

use std::fs;
use std::path::PathBuf;

use pki_core::{
    CheckOptions, IssueOptions, NewLayout, NodeRole, Plan, Snapshot, Sources, Time, live, unstable,
};

pub use self::client::IssuedClient;
use self::client::ProtocolName;
pub use self::user::IssuedUser;
use crate::authorities::{AuthorityArgs, Requests};
use crate::change;
use crate::exit::{CommandError, CommandResult, WithPath};
use crate::flags::{ChangeArgs, KeyType, SourceArgs};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubepki issue ./nodes --node cp4 --address 10.0.0.14 --role control-plane -o ./nodes\n  kubepki issue --user alice --group developers --days 30 -o alice.conf\n  kubepki issue --etcd-member cp1=10.0.0.11 --api-name k8s.example -o ./nodes\n  kubepki issue --etcd-member e1=10.0.0.11 --layout etcd -o ./nodes\n  kubepki issue ./nodes --client patroni -o ./patroni"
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
    /// The etcd member whose place that node takes, if it has another name
    #[arg(long, value_name = "MEMBER", requires = "node")]
    replaces: Option<String>,
    /// Make a certificate and key for this client of etcd
    #[arg(long, value_name = "NAME", requires = "output", conflicts_with_all = ["node", "user", "export", "restart"])]
    client: Option<String>,
    /// How that client talks to etcd [default: http for Patroni and APISIX, or else grpc]
    #[arg(long, value_enum, requires = "client")]
    protocol: Option<ProtocolName>,
    /// Where a new cluster's files go; `etcd` adds a unit and an environment file [default: kubeadm]
    #[arg(long, value_enum, conflicts_with_all = ["node", "user", "client"])]
    layout: Option<LayoutName>,
    /// Make a kubeconfig for this user
    #[arg(long, value_name = "NAME", requires = "output", conflicts_with_all = ["export", "restart"])]
    user: Option<String>,
    /// A group of that user
    #[arg(long, value_name = "NAME", requires = "user")]
    group: Vec<String>,
    /// The user's kubeconfig; the client's folder; or a folder for nodes that are not among the sources, one subfolder each
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// The lifetime of each leaf [default: the policy's, or 365]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=36_500))]
    days: Option<u32>,
    /// The kind of key, for a user, a client or a new cluster [default: the policy's, or rsa-2048]
    #[arg(long, value_enum)]
    key_type: Option<KeyType>,
    #[command(flatten)]
    change: ChangeArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    authorities: AuthorityArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LayoutName {
    Kubeadm,
    Etcd,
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

impl IssueArgs {
    pub fn run(self) -> CommandResult {
        let options = self.options()?;
        let is_new_cluster = self.node.is_none() && self.user.is_none() && self.client.is_none();
        if !is_new_cluster
            && (self.authorities.with.is_some() || self.authorities.request_cas.is_some())
        {
            return Err(CommandError::new(
                "--request-cas and --with are for a new cluster; `kubepki rotate-ca` takes them for one that runs",
            ));
        }
        if let Some(folder) = &self.authorities.request_cas {
            let requests = Requests {
                folder,
                realms: unstable::realms_of_new(&self.source.topology.topology()?),
                algorithm: options.algorithm,
            };
            return requests.conclude(self.change.apply, self.change.format);
        }
        match (&self.user, &self.client, &self.output) {
            (Some(user), _, Some(file)) => self.issue_user(user, file, &options),
            (_, Some(client), Some(folder)) => self.issue_client(client, folder, &options),
            _ => self.issue_nodes(options),
        }
    }

    /// A flag overrides the policy.
    fn options(&self) -> CommandResult<IssueOptions> {
        let mut options = IssueOptions::at(Time::now());
        options.policy = self.source.config.read()?.policy;
        if let Some(days) = self.days {
            options.days = days;
            options.policy.leaf_days = None;
        }
        if let Some(key_type) = self.key_type {
            options.algorithm = key_type.into();
            options.policy.key_type = None;
        }
        if self.layout == Some(LayoutName::Etcd) {
            options.layout = NewLayout::PlainEtcd;
        }
        options.authorities = self.authorities.supplied()?;
        options.replaces = self.replaces.clone();
        Ok(options)
    }

    fn issue_nodes(&self, mut options: IssueOptions) -> CommandResult {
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
                let role = NodeRole::from(role);
                if role != NodeRole::Worker && unstable::has_running_node(&sources) {
                    let live_options = self.change.restart_args.timeout.options();
                    options.members = live::check(
                        &sources,
                        &snapshot,
                        &CheckOptions::at(options.at),
                        &live_options,
                    )?
                    .members;
                }
                pki_core::issue_node(&snapshot, node, address, role, &options)?
            }
            _ => pki_core::issue_cluster(&snapshot, &self.source.topology.topology()?, &options)?,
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
}
