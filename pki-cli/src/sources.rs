//! The flags by which every command is told where the cluster is.

use std::path::PathBuf;

use pki_core::{Snapshot, Sources, SshOptions, Topology};

use crate::failure::{About, Failure, Outcome};
use crate::input::read_input;
use crate::output::progress::progress_bar;

#[derive(clap::Args, Clone, Default)]
pub struct SourceArgs {
    /// A node's root folder, a folder of those, loose files, a tar archive, or ssh://[user@]host[:port] [default: this machine]
    #[arg(value_name = "SOURCE", help_heading = "Sources")]
    pub sources: Vec<PathBuf>,
    #[command(flatten)]
    pub remote: RemoteArgs,
    #[command(flatten)]
    pub topology: TopologyArgs,
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Nodes over ssh")]
pub struct RemoteArgs {
    /// An Ansible inventory, in INI or YAML
    #[arg(short, long, value_name = "FILE")]
    pub inventory: Vec<PathBuf>,
    /// Only these hosts or groups of the inventory
    #[arg(long, value_name = "PATTERN", requires = "inventory")]
    limit: Option<String>,
    /// Use sudo on the nodes
    #[arg(long = "become")]
    sudo: bool,
    /// Read no private key from the nodes
    #[arg(long)]
    no_keys: bool,
    /// How many nodes to work on at once [default: 16]
    #[arg(long, value_name = "N")]
    parallel: Option<usize>,
    /// A configuration file for ssh, in place of ~/.ssh/config
    #[arg(long, value_name = "FILE")]
    ssh_config: Option<String>,
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "A cluster that does not exist yet")]
pub struct TopologyArgs {
    /// An etcd member, its address, and any further names for its certificates
    #[arg(long, value_name = "NAME=ADDRESS[,NAME…]")]
    etcd_member: Vec<String>,
    /// A name or address by which clients will reach the API servers; the first is the cluster's endpoint
    #[arg(long, value_name = "NAME[:PORT]")]
    api_name: Vec<String>,
    /// Take members and names from a kubeadm configuration file
    #[arg(long, value_name = "FILE")]
    kubeadm_config: Option<PathBuf>,
}

impl TopologyArgs {
    pub fn topology(&self) -> Outcome<Topology> {
        let mut topology = Topology::default();
        for member in &self.etcd_member {
            let (name, address) = member
                .split_once('=')
                .ok_or_else(|| Failure(format!("--etcd-member takes NAME=ADDRESS, not {member:?}")))?;
            topology.add_etcd_member(name, address)?;
        }
        self.api_name.iter().try_for_each(|name| topology.add_api_name(name))?;
        if let Some(file) = &self.kubeadm_config {
            topology.add_kubeadm_config(&read_input(file)?).about(file)?;
        }
        Ok(topology)
    }
}

impl SourceArgs {
    pub fn is_empty(&self) -> bool {
        self.sources.is_empty() && self.remote.inventory.is_empty()
    }

    pub fn open(&self) -> Outcome<Sources> {
        let (mut sources, mut ssh) = (Sources::new(), SshOptions::default());
        (ssh.sudo, ssh.no_keys) = (self.remote.sudo, self.remote.no_keys);
        ssh.arguments.extend(self.remote.ssh_config.iter().flat_map(|file| ["-F".into(), file.clone()]));
        sources.set_topology(self.topology.topology()?);
        for source in &self.sources {
            match source.to_str().filter(|text| text.starts_with("ssh://")) {
                Some(destination) => sources.add_ssh(destination, &ssh)?,
                None => sources.add_path(source)?,
            }
        }
        self.remote
            .inventory
            .iter()
            .try_for_each(|file| sources.add_inventory(file, self.remote.limit.as_deref(), &ssh))?;
        if self.is_empty() {
            sources.add_this_machine();
        }
        self.remote.parallel.into_iter().for_each(|nodes| sources.set_parallel(nodes));
        sources.on_progress(progress_bar("reading nodes"));
        Ok(sources)
    }

    pub fn read(&self) -> Outcome<Snapshot> {
        Ok(self.open()?.read()?)
    }

    /// `kubepki VERB` with these sources, to be pasted into a shell.
    pub fn command(&self, verb: &str) -> String {
        let RemoteArgs { inventory, limit, sudo, ssh_config, .. } = &self.remote;
        let TopologyArgs { etcd_member, api_name, kubeadm_config } = &self.topology;
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        let flags = (inventory.iter().map(|file| ("-i", text(file))))
            .chain(limit.iter().map(|pattern| ("--limit", pattern.clone())))
            .chain(ssh_config.iter().map(|file| ("--ssh-config", file.clone())))
            .chain(etcd_member.iter().map(|member| ("--etcd-member", member.clone())))
            .chain(api_name.iter().map(|name| ("--api-name", name.clone())))
            .chain(kubeadm_config.iter().map(|file| ("--kubeadm-config", text(file))));
        let words = self
            .sources
            .iter()
            .map(text)
            .chain(flags.flat_map(|(flag, value)| [flag.into(), value]))
            .chain(sudo.then(|| "--become".into()));
        words.fold(format!("kubepki {verb}"), |line, word| {
            format!("{line} {}", shlex::try_quote(&word).unwrap_or_default())
        })
    }
}
