//! The list of a cluster's nodes, and reading them all.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::command_line::{self, PastedCommand};
use super::given_path::{self, GivenPath};
use super::objects::ObjectSource;
use super::{commands, inventory, local, loose};
use crate::check::nothing_judged;
use crate::cluster::Machine;
use crate::cluster::objects::Inventory;
use crate::config::kubeadm::Topology;
use crate::config::objects::stream;
use crate::error::{Error, Result};
use crate::model::{Omission, Versions};
use crate::parallel;
use crate::snapshot::{Facts, Interner, Node, Snapshot};
use crate::store::api::Api;
use crate::store::{
    DiskStore, DiskTree, MemoryTree, NodeStore, ReadOnlyStore, SshOptions, SshStore, SshTarget,
};
use crate::x509::Authority;

const DEFAULT_PARALLEL: usize = 16;
/// Fewer local nodes than this are read faster than threads start.
const FEWEST_NODES_FOR_THREADS: usize = 8;

/// The nodes of a cluster, and how to reach each.
///
/// ```no_run
/// let mut sources = pki_core::Sources::new();
/// sources.add_path("./nodes")?;
/// sources.add_ssh("root@cp3", &pki_core::SshOptions::default())?;
/// let snapshot = sources.read()?;
/// # Ok::<(), pki_core::Error>(())
/// ```
#[derive(Default)]
pub struct Sources {
    pub(crate) stores: Vec<NodeStore>,
    pub(crate) objects: Option<ObjectSource>,
    /// The dumps and bundles that were given for their objects.
    pub(crate) copies_of_objects: Vec<PathBuf>,
    index_by_name: HashMap<Arc<str>, usize>,
    /// Which nodes these files and folders make is decided only when all have been given.
    loose_paths: Vec<String>,
    commands: Vec<PastedCommand>,
    has_state_file: bool,
    topology: Topology,
    versions: Versions,
    signers: Vec<Authority>,
    omissions: Vec<Omission>,
    /// The hosts of inventories that are in no group of a cluster.
    pub(crate) unrelated_hosts: Vec<String>,
    parallel: Option<usize>,
    progress: Option<Box<dyn Fn(usize, usize) + Send + Sync>>,
}

impl Sources {
    /// No nodes yet.
    pub fn new() -> Sources {
        Sources::default()
    }

    /// Adds this machine, with the command lines of its running components.
    pub fn add_this_machine(&mut self) {
        let facts = local::facts();
        let name = facts.host_name.clone().unwrap_or_default();
        self.add(NodeStore::new(&name, facts, DiskStore::new("/")));
    }

    /// Adds a node's root folder, a folder of such folders, an archive (tar, tar.gz, tar.xz or zip), a folder with one
    /// archive for each node, a bundle, an RKE1 state file, a kubeconfig or loose files. It also takes [Kubernetes
    /// objects](Sources::add_objects): a file, a folder of manifests, a must-gather or a Velero backup.
    ///
    /// # Errors
    /// If the path cannot be read, or an archive is damaged or past its limits.
    pub fn add_path(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        match given_path::open(path, &self.topology)? {
            GivenPath::Objects(files) => {
                let name = path
                    .file_name()
                    .unwrap_or(path.as_os_str())
                    .to_string_lossy();
                files
                    .read_into(self.dump(&name)?)
                    .map_err(|error| error.within(path.display()))?;
                self.copies_of_objects.push(path.into());
            }
            GivenPath::ThisMachine => self.add_this_machine(),
            GivenPath::Nodes(found) => {
                self.omissions.extend(found.omissions);
                self.add_all(found.stores);
            }
            GivenPath::Bundle(bundle) => {
                self.topology = bundle.topology;
                self.omissions.extend(bundle.omissions);
                self.add_all(bundle.stores);
                if let Some(node) = bundle.objects {
                    self.set_objects(ObjectSource::Bundle(node.into()))?;
                    self.copies_of_objects.push(path.into());
                }
            }
            GivenPath::State(stores) => {
                self.has_state_file = true;
                self.add_all(stores);
            }
            GivenPath::Loose(path) => self.loose_paths.push(path),
        }
        Ok(())
    }

    /// Adds Kubernetes objects in YAML or JSON, as `kubectl get` or `helm template` prints them. They are only read.
    ///
    /// All that are added are judged together, under the first `name`. Of a Secret, only certificates and their keys
    /// are kept.
    ///
    /// ```
    /// let mut sources = pki_core::Sources::new();
    /// sources.add_objects("chart", &b"apiVersion: v1\nkind: List\nitems: []\n"[..])?;
    /// # Ok::<(), pki_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the text does not parse, or the objects of a running cluster were added before.
    pub fn add_objects(&mut self, name: &str, text: impl Read) -> Result<()> {
        let inventory = self.dump(name)?;
        stream::read(text, &mut |object| inventory.add(object))
            .map_err(|why| Error::input(why).within(name))?;
        inventory.place_the_rest();
        Ok(())
    }

    fn dump(&mut self, name: &str) -> Result<&mut Inventory> {
        let source = self.objects.get_or_insert_with(|| ObjectSource::Dump {
            name: name.into(),
            inventory: Box::default(),
        });
        match source {
            ObjectSource::Dump { inventory, .. } => Ok(inventory),
            other => Err(two_sources_of_objects(other.name(), name)),
        }
    }

    pub(crate) fn set_objects(&mut self, source: ObjectSource) -> Result<()> {
        if let Some(earlier) = &self.objects {
            return Err(two_sources_of_objects(earlier.name(), source.name()));
        }
        self.objects = Some(source);
        Ok(())
    }

    /// With the source's name, if the objects are those of a running cluster.
    pub(crate) fn api(&self) -> Option<(&str, &dyn Api)> {
        match &self.objects {
            Some(ObjectSource::Api { name, api }) => Some((name, &**api)),
            _ => None,
        }
    }

    /// Adds the command line of etcd, etcdctl or kube-apiserver, as a shell would take it. Nothing is run.
    ///
    /// Its paths are those of this machine, from the current folder, and its variables those of this process. A loose
    /// file that was [added](Sources::add_path) stands in for a path that ends in its name.
    ///
    /// ```no_run
    /// let mut sources = pki_core::Sources::new();
    /// sources.add_command("etcd --listen-client-urls https://10.0.0.11:2379 --cert-file a.crt --key-file a.key")?;
    /// # Ok::<(), pki_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If it starts none of these programs, or a path in it needs a variable that is not set or another command.
    pub fn add_command(&mut self, line: &str) -> Result<()> {
        let folder = given_path::real_path(Path::new("."))?;
        let mut environment = Vec::new();
        for (name, value) in std::env::vars_os() {
            if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) {
                environment.push((name, value));
            }
        }
        self.commands
            .extend(command_line::parse(line, &folder, &environment)?);
        Ok(())
    }

    /// Adds a folder as the root of the node `name`, even if it is still empty.
    ///
    /// # Errors
    /// If there is no such folder.
    pub fn add_root_folder(&mut self, name: &str, folder: impl AsRef<Path>) -> Result<()> {
        let store = DiskStore::new(&given_path::real_path(folder.as_ref())?);
        self.add(NodeStore::new(name, Facts::default(), store));
        Ok(())
    }

    /// Adds a node whose files are held in memory, each under the path that the node uses.
    pub fn add_files<P: AsRef<str>, C: Into<Vec<u8>>>(
        &mut self,
        node: &str,
        files: impl IntoIterator<Item = (P, C)>,
    ) {
        let mut tree = MemoryTree::default();
        for (path, content) in files {
            tree.add_file(path.as_ref(), content.into());
        }
        let store = ReadOnlyStore::of_root(Arc::new(tree), "/");
        self.add(NodeStore::new(node, Facts::default(), store));
    }

    /// Adds a node that the system's `ssh` reaches as `[ssh://][user@]host[:port]`.
    ///
    /// # Errors
    /// If the destination is not of that form.
    pub fn add_ssh(&mut self, destination: &str, options: &SshOptions) -> Result<()> {
        let target = SshTarget::parse(destination)?;
        let name = target.host.clone();
        let facts = Facts {
            is_live: true,
            ..Facts::default()
        };
        self.add(NodeStore::new(&name, facts, SshStore::new(target, options)));
        Ok(())
    }

    /// Adds the nodes of an Ansible inventory. `limit` is a pattern as `ansible --limit` takes it.
    ///
    /// If it has the groups of a cluster, its other hosts are read only if `limit` names them. A report lists them.
    ///
    /// For a script, a plugin, a vault or a template, this runs `ansible-inventory` and `ansible`.
    ///
    /// # Errors
    /// If it cannot be read or parsed, selects no host, or needs Ansible and that is missing or fails.
    pub fn add_inventory(
        &mut self,
        path: impl AsRef<Path>,
        limit: Option<&str>,
        options: &SshOptions,
    ) -> Result<()> {
        let path = path.as_ref();
        let nodes =
            inventory::open(path, limit, options).map_err(|error| error.within(path.display()))?;
        self.add_all(nodes.stores);
        self.omissions.extend(nodes.omissions);
        self.unrelated_hosts.extend(nodes.unrelated);
        Ok(())
    }

    /// States the members and names of a cluster that has no configuration yet.
    pub fn set_topology(&mut self, topology: Topology) {
        self.topology = topology;
    }

    /// States which releases the nodes run, for programs whose files do not say.
    pub fn set_versions(&mut self, versions: Versions) {
        self.versions = versions;
    }

    /// Lets every plan sign as this CA, so that its key can stay in an HSM or in Vault. A plan signs as it is made.
    ///
    /// ```no_run
    /// # fn of(ca: pki_core::Certificate, hsm: impl pki_core::Signer + 'static) -> Result<(), pki_core::Error> {
    /// use pki_core::{Authority, RenewOptions, Sources, Time, renew};
    ///
    /// let mut sources = Sources::new();
    /// sources.add_this_machine();
    /// sources.add_signer(Authority::new(ca, hsm));
    /// let plan = renew(&sources.read()?, &RenewOptions::at(Time::now()))?;
    /// # Ok(()) }
    /// ```
    pub fn add_signer(&mut self, authority: Authority) {
        self.signers.push(authority);
    }

    /// Sets how many nodes are read over ssh at once. The default is 16.
    pub fn set_parallel(&mut self, nodes: usize) {
        self.parallel = Some(nodes.max(1));
    }

    /// Calls `progress` with the number of ssh nodes read so far and their total.
    pub fn on_progress(&mut self, progress: impl Fn(usize, usize) + Send + Sync + 'static) {
        self.progress = Some(Box::new(progress));
    }

    fn add_all(&mut self, stores: Vec<NodeStore>) {
        for store in stores {
            self.add(store);
        }
    }

    fn add(&mut self, mut store: NodeStore) {
        let Some(earlier) = self.counterpart_of(&store) else {
            self.index_by_name
                .entry(store.name.clone())
                .or_insert(self.stores.len());
            self.stores.push(store);
            return;
        };
        // The node's own files are read, and held against what the state would deploy.
        if is_from_state(earlier) {
            std::mem::swap(earlier, &mut store);
        }
        earlier.facts.addresses.extend(store.facts.addresses);
        earlier.facts.deployed = store.facts.deployed;
    }

    /// A node that is given both itself and through an installer's state file is one node. This finds its other half.
    fn counterpart_of(&mut self, store: &NodeStore) -> Option<&mut NodeStore> {
        if !self.has_state_file {
            return None;
        }
        self.stores
            .iter_mut()
            .find(|other| other.name == store.name && is_from_state(other) != is_from_state(store))
    }

    /// Reads the files that matter from every node. A host that cannot be reached is noted in the snapshot.
    ///
    /// # Errors
    /// If there are no nodes, nothing that was given can be read as one, or two have one name.
    pub fn read(&self) -> Result<Snapshot> {
        Ok(Snapshot {
            objects: self.objects.as_ref().map(ObjectSource::read),
            ..self.read_nodes()?
        })
    }

    /// As [`Sources::read`], with the modes and owners of folders too, which an [`audit`](crate::audit) judges.
    ///
    /// # Errors
    /// As [`Sources::read`].
    pub fn read_for_audit(&self) -> Result<Snapshot> {
        let mut snapshot = self.read()?;
        let stats = self.each(&snapshot.nodes, |node| {
            let store = self.store(&node.name).ok();
            store
                .filter(|_| node.facts.unreachable.is_none())?
                .folder_stats(node)
                .ok()
        });
        for (node, stats) in snapshot.nodes.iter_mut().zip(stats) {
            node.facts.folders.extend(stats.unwrap_or_default());
        }
        Ok(snapshot)
    }

    /// The same without the objects.
    pub(crate) fn read_nodes(&self) -> Result<Snapshot> {
        let loose = if self.commands.is_empty() {
            loose::nodes(Arc::new(DiskTree), &self.loose_paths, &self.topology)
        } else {
            commands::nodes(&self.commands, &self.loose_paths)
        };
        let omissions = [&self.omissions[..], &loose.omissions].concat();
        let stores: Vec<&NodeStore> = self.stores.iter().chain(&loose.stores).collect();
        let is_empty = stores.is_empty() && self.objects.is_none();
        if is_empty && omissions.is_empty() {
            return Err(Error::usage("no source was given"));
        }
        if is_empty {
            let left_out = omissions.iter();
            return Err(nothing_judged(
                left_out.map(|it| format!("{}: {}", it.place, it.reason)),
            ));
        }
        let mut names = HashSet::new();
        for store in &stores {
            if !names.insert(&store.name) {
                return Err(Error::usage(format!(
                    "two sources are named {}; a node may be given only once",
                    store.name
                )));
            }
        }
        Ok(Snapshot {
            nodes: self.gather(&stores),
            topology: self.topology.clone(),
            signers: self.signers.clone(),
            omissions,
            ..Snapshot::default()
        })
    }

    fn gather(&self, stores: &[&NodeStore]) -> Vec<Node> {
        let interner = Interner::default();
        let remote_total = stores.iter().filter(|store| store.is_remote()).count();
        let remote_done = AtomicUsize::new(0);
        let gather_one = |store: &&NodeStore| {
            // Reading the machine asks for every file that matters. What it concludes is not needed yet.
            let node = store.gather(&interner, self.versions, &|view| {
                Machine::read(view, 0, &self.topology);
            });
            if store.is_remote()
                && let Some(progress) = &self.progress
            {
                let done = remote_done.fetch_add(1, Ordering::Relaxed) + 1;
                progress(done, remote_total);
            }
            node
        };
        if remote_total > 0 {
            self.each(stores, gather_one)
        } else if stores.len() < FEWEST_NODES_FOR_THREADS {
            stores.iter().map(gather_one).collect()
        } else {
            stores.par_iter().map(gather_one).collect()
        }
    }

    /// Maps `items` on as many threads as nodes may be busy at once.
    pub(crate) fn each<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> R + Sync,
    ) -> Vec<R> {
        parallel::map(items, self.parallel.unwrap_or(DEFAULT_PARALLEL), work)
    }

    /// Like [`Sources::each`]. Every item is tried, whatever happens to the others, and the first error is returned.
    pub(crate) fn try_each<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        self.each(items, work).into_iter().collect()
    }

    /// A node that is made of loose files has none.
    pub(crate) fn store(&self, node: &str) -> Result<&NodeStore> {
        match self.index_by_name.get(node) {
            Some(index) => Ok(&self.stores[*index]),
            None => Err(Error::refused(format!(
                "{node} is not a node that can be changed here: give its root folder or ssh://{node}, or use --export"
            ))),
        }
    }
}

fn two_sources_of_objects(one: &str, other: &str) -> Error {
    Error::usage(format!(
        "{one} and {other} both hold a cluster's objects; give one of them"
    ))
}

fn is_from_state(store: &NodeStore) -> bool {
    !store.facts.deployed.is_empty()
}

impl fmt::Debug for Sources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.stores.iter().map(|store| &store.name))
            .entries(&self.loose_paths)
            .entries(self.objects.iter().map(ObjectSource::name))
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::io;

    use super::*;

    #[test]
    fn a_node_may_be_given_only_once() {
        let mut sources = Sources::new();
        let refusal = |sources: &Sources| sources.read().unwrap_err().to_string();
        assert_eq!(refusal(&sources), "no source was given");
        sources.add_files("cp1", [("/etc/hostname", "cp1")]);
        sources.add_files("cp1", [("/etc/hostname", "cp1")]);
        assert_eq!(
            refusal(&sources),
            "two sources are named cp1; a node may be given only once"
        );
    }

    #[test]
    fn a_missing_path_keeps_the_systems_error() {
        let folder = tempfile::tempdir().unwrap();
        let error = Sources::new()
            .add_path(folder.path().join("missing"))
            .unwrap_err();
        let source: &io::Error = error.source().unwrap().downcast_ref().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::NotFound);
    }

    #[test]
    fn an_error_that_could_quote_a_file_is_no_source() {
        let file = tempfile::NamedTempFile::with_suffix(".tar").unwrap();
        std::fs::write(&file, "text ".repeat(200)).unwrap();
        let error = Sources::new().add_path(file.path()).unwrap_err();
        assert!(error.to_string().contains("cannot read the archive"));
        assert!(error.source().is_none());
    }
}
