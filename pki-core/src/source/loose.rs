//! Loose files: each is placed where a node would keep it, so that the installers' tables apply.

use std::collections::BTreeMap;

use super::tree::{Kind, Tree};
use crate::config::kubeadm::Topology;
use crate::config::path;
use crate::layout::LAYOUTS;
use crate::x509::{Host, Material};

/// A name for the node, and its mounts.
pub(super) type LooseNode = (String, Vec<(String, String)>);

/// One node, or one for each member where the folder holds the files of several.
pub(super) fn arrange(tree: &dyn Tree, given: &[String], topology: &Topology) -> Vec<LooseNode> {
    let mut by_folder: BTreeMap<&str, Vec<&String>> = BTreeMap::new();
    let (mut mounts, mut members) = (Vec::new(), Vec::new());
    let mut place = |folder: &str, names: &[String]| {
        let (inside, ids) = recognise(names).unwrap_or_else(|| (folder.into(), Vec::new()));
        members.extend(ids);
        inside
    };
    for path in given {
        if matches!(tree.kind(path), Ok(Kind::Folder)) {
            mounts.push((place(path, &two_levels(tree, path)), path.clone()));
        } else {
            by_folder.entry(path::parent(path)).or_default().push(path);
        }
    }
    for (folder, files) in by_folder {
        let inside = place(folder, &files.iter().map(|file| path::file_name(file).into()).collect::<Vec<_>>());
        mounts.extend(files.into_iter().map(|file| (path::join(&inside, path::file_name(file)), file.clone())));
    }
    mounts.sort_by_key(|(inside, _)| std::cmp::Reverse(inside.len()));
    if members.is_empty() {
        members.push(own_name(tree, &mounts, topology));
    }
    members.into_iter().map(|name| (name, mounts.clone())).collect()
}

fn two_levels(tree: &dyn Tree, folder: &str) -> Vec<String> {
    let mut names = tree.names(folder).unwrap_or_default();
    for inner in names.clone().iter().filter(|name| name.ends_with('/')) {
        names.extend(
            tree.names(&path::join(folder, inner)).unwrap_or_default().into_iter().map(|name| format!("{inner}{name}")),
        );
    }
    names.sort();
    names
}

/// Where a node keeps a folder with these files, and the members that their names speak of.
fn recognise(names: &[String]) -> Option<(String, Vec<String>)> {
    LAYOUTS.iter().flat_map(|layout| layout.loose.iter().map(move |sign| (layout, sign))).find_map(
        |(layout, (sign, folder))| {
            let ids: Vec<String> = match sign.split_once("{id}") {
                Some((head, tail)) => names
                    .iter()
                    .filter_map(|name| name.strip_prefix(head)?.strip_suffix(tail))
                    .filter(|id| !id.ends_with("-key"))
                    .map(String::from)
                    .collect(),
                None => Vec::new(),
            };
            (!ids.is_empty() || names.iter().any(|name| name == sign)).then(|| (layout.expand(folder), ids))
        },
    )
}

/// The planned member that the peer certificate is for, else that certificate's name, else the folder's.
fn own_name(tree: &dyn Tree, mounts: &[(String, String)], topology: &Topology) -> String {
    let read = |wanted: &str| {
        mounts
            .iter()
            .find_map(|(inside, outside)| tree.read(&format!("{outside}{}", path::below(wanted, inside)?)).ok())
    };
    let peer = ["/etc/kubernetes/pki/etcd/peer.crt", "/etc/etcd/pki/peer.pem"].into_iter().find_map(read);
    let peer = peer.and_then(|bytes| Material::parse(&bytes).certificates().next().cloned());
    let folder = || {
        mounts
            .first()
            .map(|(_, outside)| path::file_name(outside))
            .filter(|name| !name.is_empty())
            .unwrap_or("files")
            .to_string()
    };
    let Some(peer) = peer else { return topology.etcd_members.first().map_or_else(folder, |(name, _)| name.clone()) };
    let is_own =
        |(name, address): &&(String, Host)| peer.hosts().contains(address) || peer.hosts().contains(&Host::parse(name));
    let planned =
        topology.etcd_members.iter().find(is_own).or(topology.etcd_members.first()).map(|(name, _)| name.clone());
    planned.or_else(|| peer.dns_names().find(|name| *name != "localhost").map(String::from)).unwrap_or_else(folder)
}
