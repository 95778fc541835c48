//! The flags by which every command is told where the cluster is.

use std::ffi::OsStr;
use std::path::PathBuf;

use pki_core::live::Access;
use pki_core::unstable::words::first_of;
use pki_core::unstable::{copies_of_objects, unrelated_hosts};
use pki_core::{BecomeMethod, Snapshot, Sources, SshOptions, Topology};

use super::config::ConfigArgs;
use crate::exit::{CommandError, CommandResult, WithPath};
use crate::input;
use crate::output::{self, progress};

const KUBERNETES: &str = "k8s://";

#[derive(clap::Args, Clone, Default)]
pub struct SourceArgs {
    /// A node's root folder, a folder of those, loose files, a kubeconfig, an archive, ssh://[user@]host[:port], k8s://[CONTEXT], or Kubernetes objects in a file or on standard input (-) [default: this machine]
    #[arg(value_name = "SOURCE", help_heading = "Sources")]
    pub sources: Vec<PathBuf>,
    // Here, since a command that is printed for these sources must name it too.
    #[command(flatten, next_help_heading = "Sources")]
    pub config: ConfigArgs,
    #[command(flatten)]
    pub remote: RemoteArgs,
    #[command(flatten)]
    pub topology: TopologyArgs,
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Nodes over ssh")]
pub struct RemoteArgs {
    /// An Ansible inventory; a script, plugin, vault or template needs Ansible installed
    #[arg(short, long, value_name = "FILE")]
    inventory: Vec<PathBuf>,
    /// Only these hosts or groups of the inventory
    #[arg(long, value_name = "PATTERN", requires = "inventory")]
    limit: Option<String>,
    /// Become root on the nodes
    #[arg(long = "become")]
    sudo: bool,
    /// The same, and ask for sudo's password
    #[arg(short = 'K', long)]
    ask_become_pass: bool,
    /// How to become root, unless the inventory says [default: sudo]
    #[arg(long, value_name = "PROGRAM", value_enum)]
    become_method: Option<MethodName>,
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

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum MethodName {
    Sudo,
    Doas,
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

impl SourceArgs {
    pub fn is_empty(&self) -> bool {
        self.sources.is_empty() && self.remote.inventory.is_empty()
    }

    /// This machine, if no source is given.
    pub fn open(&self) -> CommandResult<Sources> {
        self.open_with_commands(&[])
    }

    /// Each of `commands` is a pasted command line.
    pub fn open_with_commands(&self, commands: &[String]) -> CommandResult<Sources> {
        let ssh = self.remote.ssh_options()?;
        let mut sources = Sources::new();
        sources.set_topology(self.topology.topology()?);
        for source in &self.sources {
            match source.to_str() {
                Some(url) if url.starts_with("ssh://") => sources.add_ssh(url, &ssh)?,
                Some(url) if url.starts_with(KUBERNETES) => {
                    sources.add_kubernetes(&access_to(url))?
                }
                _ if input::is_stdin(source) => {
                    sources.add_objects("stdin", input::open(source)?)?
                }
                _ => sources.add_path(source)?,
            }
        }
        for file in &self.remote.inventory {
            sources.add_inventory(file, self.remote.limit.as_deref(), &ssh)?;
        }
        for line in commands {
            sources.add_command(line)?;
        }
        // Only a report lists them, and not every command ends in one.
        let unrelated = unrelated_hosts(&sources);
        if !unrelated.is_empty() {
            output::note(&format!(
                "note: left out, since the inventory has them in no group of a cluster: {}; `--limit all` includes them",
                first_of(unrelated, 6)
            ));
        }
        if self.is_empty() && commands.is_empty() {
            sources.add_this_machine();
        }
        if let Some(nodes) = self.remote.parallel {
            sources.set_parallel(nodes);
        }
        sources.on_progress(|done, total| progress::show("reading nodes", done, total));
        Ok(sources)
    }

    pub fn read(&self) -> CommandResult<Snapshot> {
        Ok(self.open()?.read()?)
    }

    /// The same sources, with the running cluster in place of copies of its objects.
    pub fn changeable(&self, opened: &Sources) -> SourceArgs {
        let mut changeable = self.clone();
        let is_copy = |source: &PathBuf| {
            input::is_stdin(source) || copies_of_objects(opened).contains(source)
        };
        changeable.sources.retain(|source| !is_copy(source));
        if changeable.sources.len() < self.sources.len() {
            changeable.sources.push(KUBERNETES.into());
        }
        changeable
    }

    /// `kubepki VERB` with these sources, to be pasted into a shell.
    pub fn command(&self, verb: &str) -> String {
        let mut line = ShellLine(format!("kubepki {verb}"));
        for source in &self.sources {
            line.add_word(source);
        }
        line.add_flag("-i", &self.remote.inventory);
        line.add_flag("--limit", &self.remote.limit);
        line.add_flag("--ssh-config", &self.remote.ssh_config);
        line.add_flag("--etcd-member", &self.topology.etcd_member);
        line.add_flag("--api-name", &self.topology.api_name);
        line.add_flag("--kubeadm-config", &self.topology.kubeadm_config);
        if self.remote.sudo {
            line.add_word("--become");
        }
        if self.remote.ask_become_pass {
            line.add_word("--ask-become-pass");
        }
        if self.remote.become_method == Some(MethodName::Doas) {
            line.add_flag("--become-method", ["doas"]);
        }
        line.add_flag("--config", &self.config.config);
        line.0
    }
}

fn access_to(url: &str) -> Access {
    let context = &url[KUBERNETES.len()..];
    let mut access = Access::default();
    access.context = (!context.is_empty()).then(|| context.into());
    access
}

impl RemoteArgs {
    fn ssh_options(&self) -> CommandResult<SshOptions> {
        let mut options = SshOptions::default();
        options.sudo = self.sudo || self.ask_become_pass || self.become_method.is_some();
        if self.become_method == Some(MethodName::Doas) {
            options.become_method = BecomeMethod::Doas;
        }
        if self.ask_become_pass {
            let password = rpassword::prompt_password("sudo password: ").map_err(|why| {
                CommandError(format!(
                    "--ask-become-pass needs a terminal ({why}); without one, set ansible_become_password in the inventory"
                ))
            })?;
            options.set_become_password(password);
        }
        options.no_keys = self.no_keys;
        if let Some(file) = &self.ssh_config {
            options.arguments = vec!["-F".into(), file.clone()];
        }
        Ok(options)
    }
}

impl TopologyArgs {
    pub fn topology(&self) -> CommandResult<Topology> {
        let mut topology = Topology::default();
        for member in &self.etcd_member {
            let Some((name, address)) = member.split_once('=') else {
                return Err(CommandError(format!(
                    "--etcd-member takes NAME=ADDRESS, not {member:?}"
                )));
            };
            topology.add_etcd_member(name, address)?;
        }
        for name in &self.api_name {
            topology.add_api_name(name)?;
        }
        if let Some(file) = &self.kubeadm_config {
            let config = input::read(file)?;
            topology.add_kubeadm_config(&config).with_path(file)?;
        }
        Ok(topology)
    }
}

struct ShellLine(String);

impl ShellLine {
    fn add_word(&mut self, word: impl AsRef<OsStr>) {
        let word = word.as_ref().to_string_lossy();
        self.0.push(' ');
        // Only a NUL byte cannot be quoted, and no argument holds one.
        self.0 += &shlex::try_quote(&word).unwrap_or_default();
    }

    /// Once for each of its values.
    fn add_flag(&mut self, flag: &str, values: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        for value in values {
            self.add_word(flag);
            self.add_word(value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggested_command_repeats_the_sources_quoted() {
        let source = SourceArgs {
            sources: vec!["my nodes".into()],
            remote: RemoteArgs {
                inventory: vec!["a.ini".into(), "b.ini".into()],
                limit: Some("cp*".into()),
                sudo: true,
                no_keys: true,
                ..RemoteArgs::default()
            },
            topology: TopologyArgs::default(),
            config: ConfigArgs::default(),
        };
        assert_eq!(
            source.command("repair"),
            "kubepki repair 'my nodes' -i a.ini -i b.ini --limit 'cp*' --become"
        );
    }
}
