//! Reading and writing nodes: by folder, archive or ssh.

mod bundle;
mod disk;
mod handle;
mod inventory;
mod local;
mod loose;
mod memory;
mod redact;
mod rkestate;
mod session;
mod ssh;
mod store;
mod tree;

use std::collections::HashMap;
use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex};

pub use bundle::{Collected, collect};
#[cfg(feature = "unstable")]
pub(crate) use inventory::hosts as inventory_hosts;
use rayon::prelude::*;
pub use ssh::SshOptions;
pub(crate) use store::Op;

use self::handle::Access;
pub(crate) use self::handle::Handle;
use self::memory::MemoryTree;
use self::tree::{Kind, Tree};
use crate::config::kubeadm::Topology;
use crate::config::path;
use crate::error::{Error, Result};
use crate::snapshot::{Facts, Interner, Snapshot};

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
    pub(crate) handles: Vec<Handle>,
    /// The place of each name among the handles.
    places: HashMap<Arc<str>, usize>,
    loose: Vec<String>,
    /// An RKE1 state is among the sources.
    has_state: bool,
    topology: Topology,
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
        self.add_root(&name, facts, Arc::new(disk::Disk), "/", true);
    }

    /// Adds a node's root folder, a folder of such folders, a tar archive, a bundle, an RKE1 state file or loose files.
    ///
    /// # Errors
    /// If the path cannot be read, or an archive is damaged or past its limits.
    pub fn add_path(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let given = path.as_ref();
        let failed = |why| Error::io(given.display(), why);
        let real = fs::canonicalize(given).map_err(failed)?;
        let real = real.to_str().ok_or_else(|| Error::usage(format!("{}: the path is not UTF-8", given.display())))?;
        match disk::Disk.kind(real).map_err(failed)? {
            Kind::Folder if real == "/" => self.add_this_machine(),
            Kind::Folder => {
                fs::read_dir(real).map_err(failed)?;
                if !self.add_nodes(Arc::new(disk::Disk), real, path::file_name(real), true) {
                    self.loose.push(real.into());
                }
            }
            Kind::File(_, size) => self.add_file(real, size).map_err(|error| error.within(given.display()))?,
            _ => return Err(Error::input(format!("{} is a FIFO, socket or device, not a file", given.display()))),
        }
        Ok(())
    }

    fn add_file(&mut self, real: &str, size: u64) -> Result<()> {
        let failed = |why: std::io::Error| Error::input(why.to_string());
        let mut head = Vec::new();
        fs::File::open(real).map_err(failed)?.take(512).read_to_end(&mut head).map_err(failed)?;
        if head.starts_with(&[0x1f, 0x8b]) || head.get(257..262) == Some(b"ustar") || real.ends_with(".tar") {
            return self.add_archive(fs::File::open(real).map_err(failed)?, real);
        }
        if real.ends_with(".rkestate") && size < 1 << 28 {
            let bytes = zeroize::Zeroizing::new(fs::read(real).map_err(failed)?);
            for (name, facts, tree) in
                rkestate::nodes(&bytes).ok_or_else(|| Error::input("is not an RKE1 state with certificates"))?
            {
                self.has_state = true;
                self.add_root(&name, facts, Arc::new(tree), "/", false);
            }
        } else if size > crate::snapshot::MAX_FILE_BYTES {
            return Err(Error::input(format!("is larger than {} MiB", crate::snapshot::MAX_FILE_BYTES >> 20)));
        } else {
            self.loose.push(real.into());
        }
        Ok(())
    }

    pub(crate) fn add_archive(&mut self, file: impl Read, real: &str) -> Result<()> {
        let tree = Arc::new(
            MemoryTree::from_archive(file).map_err(|why| Error::input(format!("cannot read the archive: {why}")))?,
        );
        if let Some((nodes, topology)) = bundle::open(&*tree)? {
            self.topology = topology;
            nodes
                .into_iter()
                .for_each(|node| self.push(&node.name.clone(), node.facts.clone(), Access::Frozen(Box::new(node))));
            return Ok(());
        }
        let (mut folder, mut name) = (
            "/".to_string(),
            path::file_name(real).trim_end_matches(".gz").trim_end_matches(".tar").trim_end_matches(".tgz").to_string(),
        );
        while !self.add_nodes(tree.clone(), &folder, &name, false) {
            let names = tree.names(&folder).unwrap_or_default();
            let [only] = &names[..] else { break };
            if !only.ends_with('/') {
                break;
            }
            (folder, name) = (path::join(&folder, only), only.trim_end_matches('/').into());
        }
        if !matches!(self.handles.last().map(|handle| &handle.access), Some(Access::Tree { tree: own, .. }) if std::ptr::addr_eq(Arc::as_ptr(own), Arc::as_ptr(&tree)))
        {
            for (name, mounts) in loose::arrange(&*tree, &[folder], &self.topology) {
                self.push(&name, Facts::default(), Access::Tree { tree: tree.clone(), mounts, is_writable: false });
            }
        }
        Ok(())
    }

    /// Whether `folder` is a node's root or a folder of such.
    fn add_nodes(&mut self, tree: Arc<dyn Tree>, folder: &str, name: &str, is_writable: bool) -> bool {
        let is_root = |folder: &str| {
            ["etc", "var"].iter().any(|name| matches!(tree.kind(&path::join(folder, name)), Ok(Kind::Folder)))
        };
        let mut inner: Vec<_> = tree
            .names(folder)
            .unwrap_or_default()
            .into_iter()
            .filter(|name| name.ends_with('/') && !name.starts_with('.'))
            .collect();
        if is_root(folder) {
            self.add_root(name, Facts::default(), tree.clone(), folder, is_writable);
            return true;
        }
        if !inner.iter().any(|name| is_root(&path::join(folder, name))) {
            return false;
        }
        inner.sort_by_cached_key(|name| natural_order(name));
        for name in inner {
            let root = path::join(folder, &name);
            let unreachable = match tree.names(&root) {
                _ if is_root(&root) => None,
                Ok(names) if names.is_empty() => None,
                Err(why) if name != "lost+found/" => Some(format!("{root}: {}", why.kind())),
                _ => continue,
            };
            let facts = Facts { unreachable, ..Facts::default() };
            self.add_root(name.trim_end_matches('/'), facts, tree.clone(), &root, is_writable);
        }
        true
    }

    /// Adds a folder as the root of the node `name`, even if it is still empty.
    ///
    /// # Errors
    /// If there is no such folder.
    pub fn add_root_folder(&mut self, name: &str, folder: impl AsRef<Path>) -> Result<()> {
        let real = fs::canonicalize(&folder).map_err(|why| Error::io(folder.as_ref().display(), why))?;
        let real = real.to_str().ok_or_else(|| Error::usage(format!("{}: the path is not UTF-8", real.display())))?;
        self.add_root(name, Facts::default(), Arc::new(disk::Disk), real, true);
        Ok(())
    }

    /// Adds a node whose files are held in memory, each under the path that the node uses.
    pub fn add_files<P: AsRef<str>, C: Into<Vec<u8>>>(&mut self, node: &str, files: impl IntoIterator<Item = (P, C)>) {
        let mut tree = MemoryTree::default();
        files.into_iter().for_each(|(path, content)| tree.add_file(path.as_ref(), content.into()));
        self.add_root(node, Facts::default(), Arc::new(tree), "/", false);
    }

    /// Adds a node that the system's `ssh` reaches as `[ssh://][user@]host[:port]`.
    ///
    /// # Errors
    /// If the destination is not of that form.
    pub fn add_ssh(&mut self, destination: &str, options: &SshOptions) -> Result<()> {
        let target = ssh::Target::parse(destination)?;
        self.push(
            &target.host.clone(),
            Facts { is_live: true, ..Facts::default() },
            Access::Remote(Box::new(ssh::Remote::new(target, options))),
        );
        Ok(())
    }

    /// Adds the nodes of an Ansible inventory. `limit` is a pattern as `ansible --limit` takes it.
    ///
    /// # Errors
    /// If it cannot be read or parsed, selects no host, or a needed value is a template or is encrypted.
    pub fn add_inventory(&mut self, path: impl AsRef<Path>, limit: Option<&str>, options: &SshOptions) -> Result<()> {
        for (name, target, facts) in
            inventory::targets(path.as_ref(), limit).map_err(|error| error.within(path.as_ref().display()))?
        {
            match target {
                Some(target) => self.push(&name, facts, Access::Remote(Box::new(ssh::Remote::new(target, options)))),
                None => self.add_root(
                    &name,
                    Facts { addresses: facts.addresses, ..local::facts() },
                    Arc::new(disk::Disk),
                    "/",
                    true,
                ),
            }
        }
        Ok(())
    }

    /// States the members and names of a cluster that has no configuration yet.
    pub fn set_topology(&mut self, topology: Topology) {
        self.topology = topology;
    }

    /// Sets how many nodes are read over ssh at once. The default is 16.
    pub fn set_parallel(&mut self, nodes: usize) {
        self.parallel = Some(nodes.max(1));
    }

    /// Calls `progress` with the number of ssh nodes read so far and their total.
    pub fn on_progress(&mut self, progress: impl Fn(usize, usize) + Send + Sync + 'static) {
        self.progress = Some(Box::new(progress));
    }

    fn add_root(&mut self, name: &str, facts: Facts, tree: Arc<dyn Tree>, root: &str, is_writable: bool) {
        self.push(name, facts, Access::Tree { tree, mounts: vec![("/".into(), root.into())], is_writable });
    }

    fn push(&mut self, name: &str, facts: Facts, access: Access) {
        // A node that is given both itself and through the state is one node, to be held against the state.
        let is_twin = |handle: &&mut Handle| {
            *handle.name == *name && handle.facts.deployed.is_empty() != facts.deployed.is_empty()
        };
        if let Some(twin) = self.handles.iter_mut().take(if self.has_state { usize::MAX } else { 0 }).find(is_twin) {
            let mut state = facts;
            if state.deployed.is_empty() {
                std::mem::swap(&mut twin.facts, &mut state);
                twin.access = access;
            }
            twin.facts.addresses.extend(state.addresses);
            twin.facts.deployed = state.deployed;
            return;
        }
        self.places.entry(name.into()).or_insert(self.handles.len());
        self.handles.push(Handle { name: name.into(), facts, access, lock: Mutex::default(), fault: None });
    }

    /// Reads the files that matter from every node. A host that cannot be reached is noted in the snapshot.
    ///
    /// # Errors
    /// If there are no nodes, or two have one name.
    pub fn read(&self) -> Result<Snapshot> {
        let loose =
            if self.loose.is_empty() { Vec::new() } else { loose::arrange(&disk::Disk, &self.loose, &self.topology) };
        let mut extra = Sources::new();
        loose.into_iter().for_each(|(name, mounts)| {
            extra.push(&name, Facts::default(), Access::Tree { tree: Arc::new(disk::Disk), mounts, is_writable: false })
        });
        let handles: Vec<&Handle> = self.handles.iter().chain(&extra.handles).collect();
        let mut names = std::collections::HashSet::new();
        if let Some(twin) = handles.iter().find(|handle| !names.insert(&handle.name)) {
            return Err(Error::usage(format!("two sources are named {}; a node may be given only once", twin.name)));
        }
        let remote = handles.iter().filter(|handle| matches!(handle.access, Access::Remote(_))).count();
        let (interner, done) = (Interner::default(), std::sync::atomic::AtomicUsize::new(0));
        let gather = |handle: &&Handle| {
            let node = handle.gather(&self.topology, &interner);
            if let (Some(progress), Access::Remote(_)) = (&self.progress, &handle.access) {
                progress(done.fetch_add(1, std::sync::atomic::Ordering::Relaxed) + 1, remote);
            }
            node
        };
        let nodes = match (handles.len(), remote) {
            (0, _) => return Err(Error::usage("no source was given")),
            (..8, 0) => handles.iter().map(gather).collect(),
            (_, 0) => handles.par_iter().map(gather).collect(),
            _ => self.each(&handles, gather),
        };
        Ok(Snapshot { nodes, topology: self.topology.clone() })
    }

    /// Maps `items` on as many threads as nodes may be busy at once.
    pub(crate) fn each<T: Sync, R: Send>(&self, items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
        crate::parallel::map(items, self.parallel.unwrap_or(16), work)
    }

    pub(crate) fn handle(&self, node: &str) -> Result<&Handle> {
        self.places.get(node).map(|place| &self.handles[*place]).ok_or_else(|| {
            Error::refused(format!(
                "{node} is not a node that can be changed here: give its root folder or ssh://{node}, or use --export"
            ))
        })
    }
}

impl std::fmt::Debug for Sources {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.handles.iter().map(|handle| &handle.name)).entries(&self.loose).finish()
    }
}

/// `node2` before `node10`.
fn natural_order(name: &str) -> (String, usize, String) {
    let stem = name.trim_end_matches('/').trim_end_matches(|c: char| c.is_ascii_digit());
    (stem.into(), name.len(), name.into())
}
