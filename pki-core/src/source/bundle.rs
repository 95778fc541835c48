//! Support bundles: a snapshot without its secrets, as a `.tar.gz`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::redact;
use super::tree::Tree;
use crate::Time;
use crate::cluster::{self, Cluster, Machine};
use crate::config::kubeadm::Topology;
use crate::config::value::without_secrets;
use crate::error::{Error, Result};
use crate::snapshot::setup::{self, Setup};
use crate::snapshot::{Content, Entry, Facts, File, Interner, Node, Snapshot, Stat};
use crate::x509::{Flaw, Host};

const INDEX: &str = "kubepki-bundle.json";
const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Index {
    version: u32,
    nodes: Vec<String>,
    etcd_members: Vec<(String, String)>,
    #[serde(default)]
    member_aliases: Vec<(String, String)>,
    api_names: Vec<String>,
    service_range: Option<String>,
    dns_domain: Option<String>,
}

/// Stored as `nodes/N.json`, with its files under `nodes/N/` at their real paths.
#[derive(Serialize, Deserialize)]
struct StoredNode {
    facts: Facts,
    mounts: Vec<(String, String)>,
    folders: BTreeMap<Arc<str>, Vec<String>>,
    #[serde(default)]
    unlisted: BTreeMap<Arc<str>, String>,
    files: BTreeMap<Arc<str>, StoredEntry>,
    /// Version 1 has none, and holds the configuration's text.
    setup: Option<Arc<Setup>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum StoredEntry {
    File {
        real: Arc<str>,
        stat: Stat,
        modified: Option<Time>,
        /// The detail and the message, if it is named as a kubeconfig and is not a sound one.
        #[serde(skip_serializing_if = "Option::is_none")]
        flaw: Option<(String, String)>,
    },
    Dangling(Arc<str>),
    Unreadable(String),
    Refused(String),
    Unseen,
}

/// What [`collect`] wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Collected {
    /// Whether every node and every needed file could be read. The bundle records those that could not.
    pub complete: bool,
}

/// Writes what [`check`](crate::check) needs as a `.tar.gz` that [`Sources::add_path`](crate::Sources::add_path)
/// opens. Each private key is replaced by its public half, and of the configuration only the settings that kubepki
/// reads are kept.
///
/// ```no_run
/// # let snapshot = pki_core::Snapshot::default();
/// let mut bundle = Vec::new();
/// pki_core::collect(&snapshot, &mut bundle)?;
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If the snapshot holds nothing of a cluster, or `out` fails.
pub fn collect(snapshot: &Snapshot, out: impl Write) -> Result<Collected> {
    let cluster = Cluster::derive(snapshot);
    crate::check::require_material(&cluster)?;
    let failed = |why| Error::io("cannot write the bundle", why);
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(out, flate2::Compression::default()));
    let mut add = |name: &str, bytes: &[u8]| {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, bytes).map_err(failed)
    };
    let topology = &snapshot.topology;
    let index = Index {
        version: VERSION,
        nodes: snapshot.node_names().map(String::from).collect(),
        etcd_members: stored_hosts(&topology.etcd_members),
        member_aliases: stored_hosts(&topology.member_aliases),
        api_names: topology.api_names.iter().map(Host::to_string).collect(),
        service_range: topology.service_range.clone(),
        dns_domain: topology.dns_domain.clone(),
    };
    add(INDEX, &crate::json::pretty(&index))?;
    for (machine, node) in cluster.machines.iter().zip(&snapshot.nodes) {
        let setup = cluster::setup::record(node, topology);
        let mut written = BTreeSet::new();
        for (_, file) in node.present() {
            if written.insert(&file.real) {
                add(&format!("nodes/{}{}", machine.index, file.real), &redact::file(file, node, &setup))?;
            }
        }
        add(&format!("nodes/{}.json", machine.index), &crate::json::pretty(&stored(node, machine, setup)))?;
    }
    archive.into_inner().and_then(|gzip| gzip.finish()).map_err(failed)?;
    Ok(Collected { complete: cluster.is_complete() })
}

fn stored_hosts(members: &[(String, Host)]) -> Vec<(String, String)> {
    members.iter().map(|(name, host)| (name.clone(), host.to_string())).collect()
}

fn parsed_hosts(members: Vec<(String, String)>) -> Vec<(String, Host)> {
    members.into_iter().map(|(name, host)| (name, Host::parse(&host))).collect()
}

fn stored(node: &Node, machine: &Machine, setup: Setup) -> StoredNode {
    let mut files = BTreeMap::new();
    for (path, entry) in &node.files {
        let stored = match entry {
            Entry::File(file) => stored_file(file, machine),
            Entry::Dangling(target) => StoredEntry::Dangling(target.clone()),
            Entry::Unreadable(why) => StoredEntry::Unreadable(why.clone()),
            Entry::Refused(why) => StoredEntry::Refused(why.clone()),
            Entry::Unseen => StoredEntry::Unseen,
            Entry::Absent => continue,
        };
        // A path at which no file was found is only the value of a setting.
        let path = if matches!(entry, Entry::File(_)) { path.clone() } else { without_secrets(path).into() };
        files.insert(path, stored);
    }
    StoredNode {
        facts: Facts { processes: Vec::new(), ..node.facts.clone() },
        mounts: node.mounts.clone(),
        folders: node.folders.clone(),
        unlisted: node.unlisted.clone(),
        files,
        setup: Some(Arc::new(setup)),
    }
}

fn stored_file(file: &File, machine: &Machine) -> StoredEntry {
    let is_kubeconfig = machine.files.iter().any(|used| used.real == file.real && used.field.is_some());
    let flaw = match file.content.kubeconfig() {
        Err(flaw) if is_kubeconfig => Some((flaw.detail.into(), flaw.message.clone())),
        _ => None,
    };
    StoredEntry::File { real: file.real.clone(), stat: file.stat, modified: file.stat.modified, flaw }
}

/// `None` if the archive is not a bundle.
pub(super) fn open(tree: &dyn Tree) -> Result<Option<(Vec<Node>, Topology)>> {
    let Ok(bytes) = tree.read(&format!("/{INDEX}")) else { return Ok(None) };
    let index: Index = crate::json::versioned(&bytes, VERSION, "bundle")?;
    let (interner, mut nodes) = (Interner::default(), Vec::new());
    for (number, name) in index.nodes.iter().enumerate() {
        let read = |rest: &str| {
            tree.read(&format!("/nodes/{number}{rest}"))
                .map_err(|_| Error::input(format!("the bundle lacks nodes/{number}{rest}")))
        };
        let stored: StoredNode = serde_json::from_slice(&read(".json")?)
            .map_err(|why| Error::input(format!("the bundle's entry for {name} is damaged: {why}")))?;
        if stored.setup.as_ref().is_some_and(|setup| !cluster::setup::can_restore(setup)) {
            return Err(Error::input(format!("the bundle's entry for {name} is damaged, or is from a later kubepki")));
        }
        let mut node = Node {
            name: name.as_str().into(),
            facts: stored.facts,
            mounts: stored.mounts,
            folders: stored.folders,
            unlisted: stored.unlisted,
            setup: stored.setup,
            ..Node::default()
        };
        for (path, entry) in stored.files {
            let entry = match entry {
                StoredEntry::File { real, stat, modified, flaw } => {
                    let content = match flaw {
                        Some((detail, message)) => {
                            Content::of_broken_kubeconfig(read(&real)?, Flaw::new(setup::detail(&detail), message))
                        }
                        None => interner.intern(read(&real)?),
                    };
                    Entry::File(File { content, real, stat: Stat { modified, ..stat } })
                }
                StoredEntry::Dangling(target) => Entry::Dangling(target),
                StoredEntry::Unreadable(why) => Entry::Unreadable(why),
                StoredEntry::Refused(why) => Entry::Refused(why),
                StoredEntry::Unseen => Entry::Unseen,
            };
            node.files.insert(path, entry);
        }
        nodes.push(node);
    }
    let topology = Topology {
        etcd_members: parsed_hosts(index.etcd_members),
        member_aliases: parsed_hosts(index.member_aliases),
        api_names: index.api_names.iter().map(|name| Host::parse(name)).collect(),
        service_range: index.service_range,
        dns_domain: index.dns_domain,
        ..Topology::default()
    };
    Ok(Some((nodes, topology)))
}
