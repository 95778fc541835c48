//! Plain data: what was read from each node.

mod content;
pub(crate) mod setup;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

pub(crate) use content::{Content, Interner};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::Time;
use crate::config::kubeadm::Topology;
use crate::config::path;

/// The largest file that kubepki reads from a node. A bundle of every public root is a twentieth of it.
pub(crate) const MAX_FILE_BYTES: u64 = 4 << 20;
/// An API server's manifest, the longest of these, is a twentieth of it.
const MAX_LAUNCHER_BYTES: usize = 128 << 10;

/// The files that matter on every node of a cluster, as they were when [`Sources::read`](crate::Sources::read)
/// read them. Everything that kubepki concludes is a function of this and a time.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub(crate) nodes: Vec<Node>,
    pub(crate) topology: Topology,
}

impl Snapshot {
    /// The names of the nodes, in the order of every report.
    pub fn node_names(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().map(|node| &*node.name)
    }

    /// A snapshot of these nodes alone, in this order.
    pub(crate) fn only(&self, nodes: &[usize]) -> Snapshot {
        Snapshot {
            nodes: nodes.iter().map(|index| self.nodes[*index].clone()).collect(),
            topology: self.topology.clone(),
        }
    }

    /// The content of a file that was read, by the path that its node uses. It may hold a private key.
    pub fn expose_file(&self, node: &str, path: &str) -> Option<&[u8]> {
        Some(self.nodes.iter().find(|own| &*own.name == node)?.file(path)?.content.bytes())
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Node {
    pub name: Arc<str>,
    pub files: BTreeMap<Arc<str>, Entry>,
    /// The names in each folder; those of subfolders end in a slash.
    pub folders: BTreeMap<Arc<str>, Vec<String>>,
    /// The folders that could not be listed, each with the reason.
    pub unlisted: BTreeMap<Arc<str>, String>,
    /// For loose files: each path under which the node would keep them, and where they really are.
    pub mounts: Vec<(String, String)>,
    pub facts: Facts,
    /// In a bundle, this stands for the node's configuration, whose text is left out.
    pub setup: Option<Arc<setup::Setup>>,
}

/// What is known of a node apart from its files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Facts {
    pub host_name: Option<String>,
    pub addresses: Vec<IpAddr>,
    pub processes: Vec<Process>,
    /// Seconds by which the node's clock is ahead of this machine's.
    pub clock_offset: i64,
    /// Why nothing could be read.
    pub unreachable: Option<String>,
    /// The node itself was read, not a copy, so modes and owners are the real ones.
    pub is_live: bool,
    /// The fingerprint of each certificate that the installer's own state would put on it, by path.
    pub deployed: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Process {
    pub pid: u32,
    pub command: Vec<String>,
    pub environment: Vec<String>,
    pub working_directory: String,
}

#[derive(Clone, Debug)]
pub(crate) enum Entry {
    File(File),
    Absent,
    /// A symlink whose target, held here, does not exist.
    Dangling(Arc<str>),
    /// kubepki may not read it, which says nothing about the cluster.
    Unreadable(String),
    /// No program could use it: a symlink loop, a FIFO, a device, a folder, or far too large.
    Refused(String),
    /// Outside the loose files that were given.
    Unseen,
}

impl Entry {
    pub fn content(self) -> Option<Arc<Content>> {
        if let Entry::File(file) = self { Some(file.content) } else { None }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct File {
    /// The path with every symlink resolved.
    pub real: Arc<str>,
    pub content: Arc<Content>,
    pub stat: Stat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stat {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    /// The inode, if the file has more than one name.
    pub hard_link: Option<u64>,
    /// Evidence against a wrong clock. Journals do not keep it.
    #[serde(skip)]
    pub modified: Option<Time>,
}

impl Node {
    pub fn is_loose(&self) -> bool {
        !self.mounts.is_empty()
    }

    pub fn entry(&self, path: &str) -> &Entry {
        self.files.get(path).unwrap_or(&Entry::Absent)
    }

    pub fn file(&self, path: &str) -> Option<&File> {
        if let Entry::File(file) = self.entry(path) { Some(file) } else { None }
    }

    pub fn present(&self) -> impl Iterator<Item = (&Arc<str>, &File)> {
        self.files
            .iter()
            .filter_map(|(path, entry)| if let Entry::File(file) = entry { Some((path, file)) } else { None })
    }

    /// The path as a report writes it.
    pub fn shown(&self, path: &str) -> String {
        let mounted =
            self.mounts.iter().find_map(|(inside, outside)| Some(format!("{outside}{}", path::below(path, inside)?)));
        mounted.unwrap_or_else(|| path.into())
    }
}

/// Something that a node has not been asked for yet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Want {
    File(Arc<str>),
    Folder(Arc<str>),
}

/// A source that is quick enough to be asked for one path at a time.
pub(crate) trait OnDemand {
    fn file(&self, path: &str) -> Entry;
    /// A folder that does not exist is empty. The error says why one could not be listed.
    fn folder(&self, path: &str) -> Result<Vec<String>, String>;
}

/// Reads a node. What the node lacks is fetched on the spot, or else noted for the next batch.
pub(crate) struct View<'a> {
    pub node: &'a Node,
    source: Option<&'a dyn OnDemand>,
    fetched: RefCell<HashMap<Arc<str>, Entry>>,
    listed: RefCell<BTreeMap<Arc<str>, Vec<String>>>,
    unlisted: RefCell<BTreeMap<Arc<str>, String>>,
    wants: RefCell<Vec<Want>>,
}

impl<'a> View<'a> {
    pub fn new(node: &'a Node, source: Option<&'a dyn OnDemand>) -> View<'a> {
        View {
            node,
            source,
            fetched: RefCell::default(),
            listed: RefCell::default(),
            unlisted: RefCell::default(),
            wants: RefCell::default(),
        }
    }

    pub fn entry(&self, path: &str) -> Entry {
        match (self.node.files.get(path), self.source) {
            (Some(entry), _) => entry.clone(),
            (None, Some(source)) => {
                let mut fetched = self.fetched.borrow_mut();
                fetched
                    .get(path)
                    .cloned()
                    .unwrap_or_else(|| fetched.entry(path.into()).or_insert(source.file(path)).clone())
            }
            (None, None) => {
                self.wants.borrow_mut().push(Want::File(path.into()));
                Entry::Absent
            }
        }
    }

    pub fn content(&self, path: &str) -> Option<Arc<Content>> {
        self.entry(path).content()
    }

    /// A unit, manifest, script or environment file.
    pub fn launcher(&self, path: &str) -> Entry {
        match self.entry(path) {
            Entry::File(file) if file.content.bytes().len() > MAX_LAUNCHER_BYTES => Entry::Unreadable(format!(
                "it is larger than {} KiB, the limit for a file that starts a program",
                MAX_LAUNCHER_BYTES >> 10
            )),
            entry => entry,
        }
    }

    pub fn exists(&self, path: &str) -> bool {
        !matches!(self.entry(path), Entry::Absent | Entry::Unseen)
    }

    /// A folder that cannot be listed gives no names, and ends up in [`Node::unlisted`].
    pub fn list(&self, folder: &str) -> Vec<String> {
        if let Some(names) = self.listed.borrow().get(folder) {
            return names.clone();
        }
        let listing = match (self.node.unlisted.get(folder), self.node.folders.get(folder), self.source) {
            (Some(why), ..) => Err(why.clone()),
            (None, Some(names), _) => return names.clone(),
            (None, None, Some(source)) => source.folder(folder),
            (None, None, None) => {
                self.wants.borrow_mut().push(Want::Folder(folder.into()));
                return Vec::new();
            }
        };
        match listing {
            Ok(names) => self.listed.borrow_mut().entry(folder.into()).or_insert(names).clone(),
            Err(why) => {
                self.unlisted.borrow_mut().insert(folder.into(), why);
                Vec::new()
            }
        }
    }

    /// What was fetched on the spot, and what is still wanted.
    pub fn finish(self) -> (Node, Vec<Want>) {
        let mut wants = self.wants.into_inner();
        wants.sort();
        wants.dedup();
        (
            Node {
                files: self
                    .fetched
                    .into_inner()
                    .into_iter()
                    .filter(|(_, entry)| self.node.is_loose() || !matches!(entry, Entry::Absent))
                    .collect(),
                folders: self.listed.into_inner(),
                unlisted: self.unlisted.into_inner(),
                ..Node::default()
            },
            wants,
        )
    }
}
