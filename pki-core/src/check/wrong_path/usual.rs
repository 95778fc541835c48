//! How usual a path is for a setting. A fault at the usual path is the file's, and at an odd one may be the setting's.

use std::collections::HashMap;

use super::failures::Failures;
use crate::cluster::{Cluster, FileKind, FileUse, Machine, Program, Purpose};
use crate::config::path::{self, key_beside};
use crate::layout::{Component, Preset};

/// From the weakest evidence to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Usual {
    Not,
    /// As `server.key` is for the key of `server.crt`.
    NamedLikePartner,
    /// The same setting names it on another node, and works there.
    OnOtherNodes,
    ByConvention,
}

#[derive(Default)]
pub(super) struct UsualPaths {
    /// Up to two nodes on which each choice works. That is enough to find one other than any given node.
    working: HashMap<Choice, Vec<usize>>,
}

/// A setting and the path that it names, in a form that is the same on every node.
#[derive(PartialEq, Eq, Hash)]
struct Choice {
    purpose: Purpose,
    kind: FileKind,
    flag: Option<String>,
    path: String,
}

impl Choice {
    fn of(machine: &Machine, file: &FileUse, path: String) -> Choice {
        Choice {
            purpose: machine.purpose_of(file),
            kind: file.kind,
            flag: file.flag().map(String::from),
            path,
        }
    }
}

impl UsualPaths {
    pub fn of(cluster: &Cluster, failures: &Failures) -> UsualPaths {
        let mut found = UsualPaths::default();
        for machine in &cluster.machines {
            for file in machine.uses() {
                if file.is_embedded() || !failures.spare(file) {
                    continue;
                }
                let choice = Choice::of(machine, file, without_node_name(machine, file.path()));
                let nodes = found.working.entry(choice).or_default();
                if nodes.len() < 2 && !nodes.contains(&machine.index) {
                    nodes.push(machine.index);
                }
            }
        }
        found
    }

    /// How usual it would be for the setting behind `file` to name `path`.
    pub fn rank(&self, machine: &Machine, file: &FileUse, path: &str) -> Usual {
        let spellings = [path.to_string(), without_node_name(machine, path)];
        let works_elsewhere = |path: &String| {
            let nodes = self.working.get(&Choice::of(machine, file, path.clone()));
            nodes.is_some_and(|nodes| nodes.iter().any(|node| *node != machine.index))
        };
        if conventional_paths(machine, file)
            .iter()
            .any(|path| spellings.contains(path))
        {
            Usual::ByConvention
        } else if spellings.iter().any(works_elsewhere) {
            Usual::OnOtherNodes
        } else if is_named_like_partner(machine, file, path) {
            Usual::NamedLikePartner
        } else {
            Usual::Not
        }
    }
}

/// `member-cp1.pem` on cp1 and `member-cp2.pem` on cp2 are one choice.
fn without_node_name(machine: &Machine, file: &str) -> String {
    let name = path::file_name(file);
    let ids = machine.ids_in_file_names().into_iter();
    match ids.filter(|id| name.contains(id)).max_by_key(String::len) {
        Some(id) => path::join(path::parent(file), &name.replace(&id, "{id}")),
        None => file.into(),
    }
}

/// What the node's installers would write for the setting behind `file`.
fn conventional_paths(machine: &Machine, file: &FileUse) -> Vec<String> {
    let flag = file.flag();
    let mut paths = Vec::new();
    for layout in &machine.layouts {
        for preset in layout.presets {
            if !file
                .reader
                .as_ref()
                .is_some_and(|reader| describes(preset, reader))
            {
                continue;
            }
            for setting in preset.flags.split_whitespace() {
                if let Some((name, value)) = setting.split_once('=')
                    && Some(name) == flag
                {
                    paths.push(layout.expand(value).replace("{node}", "{id}"));
                }
            }
        }
        for (path, role) in layout.kubeconfigs {
            if file.kind == FileKind::Kubeconfig(*role) {
                paths.push(layout.expand(path));
            }
        }
    }
    paths
}

/// etcd's clients share their flags, and each has files of its own.
fn describes(preset: &Preset, program: &Program) -> bool {
    program.kind == preset.kind
        && (program.kind != Component::EtcdClient || *program.name == *preset.name)
}

fn is_named_like_partner(machine: &Machine, file: &FileUse, path: &str) -> bool {
    let matches = |partner: &FileUse| match (file.kind, partner.kind) {
        (FileKind::Key, FileKind::Chain | FileKind::PublicKeys) => {
            key_beside(partner.path()) == path
        }
        (FileKind::Chain | FileKind::PublicKeys, FileKind::Key) => {
            key_beside(path) == **partner.path() && *path != **partner.path()
        }
        _ => false,
    };
    if let Some(pair) = machine.credential_of(file) {
        return matches(&pair.cert) || matches(&pair.key);
    }
    let mut files = machine.files.iter();
    files.any(|other| matches(other) && machine.purpose_of(other) == Purpose::Tokens)
}
