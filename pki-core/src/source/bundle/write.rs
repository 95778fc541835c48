//! Writes a bundle.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::format::{self, BundleIndex, INDEX_PATH, StoredEntry, StoredFile, StoredNode};
use crate::cluster::{self, Cluster, Machine};
use crate::config::value::without_secrets;
use crate::error::{Error, Result};
use crate::snapshot::setup::Setup;
use crate::snapshot::{Entry, Facts, File, Node, Snapshot};
use crate::source::redact;
use crate::{check, json};

/// What [`collect`] wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Collected {
    /// Whether every node and every needed file could be read. The bundle records those that could not.
    pub complete: bool,
}

/// Writes what [`check`](crate::check()) needs as a `.tar.gz` that [`Sources::add_path`](crate::Sources::add_path)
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
    let of_objects = snapshot.of_objects(None);
    let inside = of_objects.as_ref().map(Cluster::derive);
    check::require_material(
        inside
            .as_ref()
            .filter(|_| snapshot.nodes.is_empty())
            .unwrap_or(&cluster),
    )?;
    let machines = cluster
        .machines
        .iter()
        .chain(inside.iter().flat_map(|inside| &inside.machines));
    write_archive(snapshot, machines.collect(), out)
        .map_err(|why| Error::from_io("cannot write the bundle", why))?;
    Ok(Collected {
        complete: cluster.is_complete() && inside.as_ref().is_none_or(Cluster::is_complete),
    })
}

fn write_archive(snapshot: &Snapshot, machines: Vec<&Machine>, out: impl Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(out, Compression::default()));
    let index = BundleIndex::of(snapshot);
    append(&mut archive, INDEX_PATH, &json::pretty(&index))?;
    for (number, (node, machine)) in snapshot
        .nodes
        .iter()
        .chain(&snapshot.objects)
        .zip(machines)
        .enumerate()
    {
        let setup = match node.objects {
            Some(_) => Setup::default(),
            None => cluster::setup::record(node, &snapshot.topology),
        };
        // Several paths may lead to one real file.
        let mut written = BTreeSet::new();
        for (_, file) in node.present() {
            if written.insert(&file.real) {
                let path = format::file_path(number, &file.real);
                append(&mut archive, &path, &redact::file(file, node, &setup))?;
            }
        }
        let stored = json::pretty(&stored_node(node, machine, setup));
        append(&mut archive, &format::node_path(number), &stored)?;
    }
    archive.into_inner()?.finish()?;
    Ok(())
}

fn append(archive: &mut tar::Builder<impl Write>, path: &str, bytes: &[u8]) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(bytes.len() as u64);
    header.set_mode(0o644);
    archive.append_data(&mut header, path, bytes)
}

fn stored_node(node: &Node, machine: &Machine, setup: Setup) -> StoredNode {
    let mut files = BTreeMap::new();
    for (path, entry) in &node.files {
        let stored = match entry {
            Entry::File(file) => StoredEntry::File(stored_file(file, machine)),
            Entry::Dangling(target) => StoredEntry::Dangling(target.clone()),
            Entry::Unreadable(why) => StoredEntry::Unreadable(why.clone()),
            Entry::Refused(why) => StoredEntry::Refused(why.clone()),
            Entry::Unseen => StoredEntry::Unseen,
            Entry::Absent => continue,
        };
        // A path at which no file was found is only the value of a setting, and could be anything.
        let path = match entry {
            Entry::File(_) => path.clone(),
            _ => without_secrets(path).into(),
        };
        files.insert(path, stored);
    }
    let mounts = node
        .mounts
        .iter()
        .map(|mount| (mount.on_node.clone(), mount.in_tree.clone()));
    StoredNode {
        facts: Facts {
            // Command lines may hold secrets. The setup has the flags that matter.
            processes: Vec::new(),
            stated: Vec::new(),
            ..node.facts.clone()
        },
        mounts: mounts.collect(),
        folders: node.folders.clone(),
        unlisted: node.unlisted.clone(),
        files,
        setup: Some(Arc::new(setup)),
        objects: node.objects.clone(),
    }
}

fn stored_file(file: &File, machine: &Machine) -> StoredFile {
    let content = &file.content;
    let mut kubeconfigs = machine.every_kubeconfig();
    let flaw = match content.kubeconfig() {
        // What is written anew shows its own flaws.
        _ if redact::keeps_kubeconfig(content) => None,
        Err(flaw) if content.is_kubeconfig() || kubeconfigs.any(|used| used.real == file.real) => {
            Some((<&str>::from(flaw.kind).into(), flaw.message.clone()))
        }
        _ => None,
    };
    StoredFile {
        real: file.real.clone(),
        stat: file.stat,
        modified: file.stat.modified,
        flaw,
    }
}
