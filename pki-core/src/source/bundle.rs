//! Support bundles: a snapshot without its secrets, as a `.tar.gz`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::redact;
use super::tree::Tree;
use crate::cluster::{Cluster, Machine};
use crate::config::kubeadm::Topology;
use crate::error::{Error, Result};
use crate::home::PENDING_JOURNAL;
use crate::snapshot::{Entry, Facts, File, Interner, Node, Snapshot, Stat};
use crate::x509::Host;

const INDEX: &str = "kubepki-bundle.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Index {
    version: u32,
    nodes: Vec<String>,
    etcd_members: Vec<(String, String)>,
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
    files: BTreeMap<Arc<str>, StoredEntry>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum StoredEntry {
    File { real: Arc<str>, stat: Stat },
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
/// opens. Each private key is replaced by its public half; tokens and passwords are masked.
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
        etcd_members: topology.etcd_members.iter().map(|(name, host)| (name.clone(), host.to_string())).collect(),
        api_names: topology.api_names.iter().map(Host::to_string).collect(),
        service_range: topology.service_range.clone(),
        dns_domain: topology.dns_domain.clone(),
    };
    add(INDEX, &crate::json::pretty(&index))?;
    for (machine, node) in cluster.machines.iter().zip(&snapshot.nodes) {
        let configuration = configuration(machine, node);
        let mut written = BTreeSet::new();
        for (_, file) in node.present().filter(|(_, file)| written.insert(file.real.clone())) {
            let bytes = if &*file.real == PENDING_JOURNAL {
                Vec::new()
            } else {
                redact::file(&file.content, configuration.contains(&file.real))
            };
            add(&format!("nodes/{}{}", machine.index, file.real), &bytes)?;
        }
        add(&format!("nodes/{}.json", machine.index), &crate::json::pretty(&stored(node)))?;
    }
    archive.into_inner().and_then(|gzip| gzip.finish()).map_err(failed)?;
    Ok(Collected { complete: cluster.is_complete() })
}

/// The files whose text matters. A unit or script that configures no component is left out whole.
fn configuration(machine: &Machine, node: &Node) -> BTreeSet<Arc<str>> {
    let settings = machine
        .programs
        .iter()
        .flat_map(|program| program.settings.iter())
        .filter_map(|(_, value)| value.origin.path());
    let named = (settings.chain(machine.files.iter().filter_map(|file| file.origin.path())))
        .chain(machine.api_clients.iter().filter_map(|(client, ..)| client.origin.path()))
        .chain(machine.balancers.iter().filter_map(|balancer| balancer.origin.path()))
        .chain(machine.problems.iter().map(|problem| &problem.path));
    let is_plain =
        |path: &str| ["/etc/hosts", "/etc/hostname", "/etc/nsswitch.conf", "/etc/passwd", "/etc/group"].contains(&path);
    let starts_component = |path: &str| {
        let is_starter = path.contains("/systemd/")
            || path.contains("manifests/")
            || path.contains("/pods/")
            || path.contains("compose");
        is_starter
            && ["etcd", "kube"].iter().any(|word| {
                path.trim_start_matches("/etc/kubernetes").contains(word)
                    || node.file(path).is_some_and(|file| file.content.text().contains(&format!("/{word}")))
            })
    };
    let by_place = node.present().map(|(path, _)| path).filter(|path| is_plain(path) || starts_component(path));
    named.chain(by_place).filter_map(|path| Some(node.file(path)?.real.clone())).collect()
}

fn stored(node: &Node) -> StoredNode {
    let files = node.files.iter().filter_map(|(path, entry)| {
        let entry = match entry {
            Entry::File(file) => StoredEntry::File { real: file.real.clone(), stat: file.stat },
            Entry::Dangling(target) => StoredEntry::Dangling(target.clone()),
            Entry::Unreadable(why) => StoredEntry::Unreadable(why.clone()),
            Entry::Refused(why) => StoredEntry::Refused(why.clone()),
            Entry::Unseen => StoredEntry::Unseen,
            Entry::Absent => return None,
        };
        Some((path.clone(), entry))
    });
    let mut facts = node.facts.clone();
    for process in &mut facts.processes {
        process.command = redact::text(&process.command.join("\t")).split('\t').map(String::from).collect();
        process.environment.iter_mut().for_each(|pair| *pair = redact::text(pair));
    }
    StoredNode { facts, mounts: node.mounts.clone(), folders: node.folders.clone(), files: files.collect() }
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
        let mut node = Node {
            name: name.as_str().into(),
            facts: stored.facts,
            mounts: stored.mounts,
            folders: stored.folders,
            ..Node::default()
        };
        for (path, entry) in stored.files {
            let entry = match entry {
                StoredEntry::File { real, stat } => {
                    Entry::File(File { content: interner.intern(read(&real)?), real, stat })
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
        etcd_members: index.etcd_members.into_iter().map(|(name, host)| (name, Host::parse(&host))).collect(),
        api_names: index.api_names.iter().map(|name| Host::parse(name)).collect(),
        service_range: index.service_range,
        dns_domain: index.dns_domain,
        ..Topology::default()
    };
    Ok(Some((nodes, topology)))
}
