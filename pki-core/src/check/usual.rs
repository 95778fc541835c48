//! How usual a path is for a setting. A fault at the usual path is the file's, and at an odd one may be the setting's.

use std::collections::HashMap;

use super::failures::Failures;
use crate::cluster::{Cluster, FileUse, Holds, Machine, Program, Purpose};
use crate::config::path::{self, key_beside};
use crate::layout::{Kind, Preset};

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
    /// Up to two nodes for each, which is enough to find one other than any given node.
    working: HashMap<(Setting, String), Vec<usize>>,
}

type Setting = (Purpose, Holds, String);

fn setting(machine: &Machine, file: &FileUse) -> Setting {
    (machine.purpose_of(file), file.holds, file.flag().unwrap_or_default().into())
}

impl UsualPaths {
    pub fn of(cluster: &Cluster, failures: &Failures) -> UsualPaths {
        let mut found = UsualPaths::default();
        for machine in &cluster.machines {
            for file in machine.uses().filter(|file| file.field.is_none() && failures.spare(file)) {
                let nodes =
                    found.working.entry((setting(machine, file), without_own_name(machine, &file.path))).or_default();
                if nodes.len() < 2 && !nodes.contains(&machine.index) {
                    nodes.push(machine.index);
                }
            }
        }
        found
    }

    /// How usual it would be for the setting behind `file` to name `path`.
    pub fn rank(&self, machine: &Machine, file: &FileUse, path: &str) -> Usual {
        let spellings = [path.to_string(), without_own_name(machine, path)];
        let works_elsewhere = |path: &String| {
            let nodes = self.working.get(&(setting(machine, file), path.clone()));
            nodes.is_some_and(|nodes| nodes.iter().any(|node| *node != machine.index))
        };
        if conventional_paths(machine, file).iter().any(|path| spellings.contains(path)) {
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
fn without_own_name(machine: &Machine, file: &str) -> String {
    let (folder, name) = (path::parent(file), path::file_name(file));
    let names = machine.names.iter().map(ToString::to_string).flat_map(|own| [own.replace(['.', ':'], "-"), own]);
    match names.filter(|own| name.contains(own)).max_by_key(String::len) {
        Some(own) => path::join(folder, &name.replace(&own, "{id}")),
        None => file.into(),
    }
}

fn conventional_paths(machine: &Machine, file: &FileUse) -> Vec<String> {
    let (mut paths, flag) = (Vec::new(), file.flag());
    for layout in &machine.layouts {
        // etcd's clients share their flags, and each has files of its own.
        let is_for = |preset: &Preset, reader: &Program| {
            reader.kind == preset.kind && (reader.kind != Kind::EtcdClient || *reader.name == *preset.name)
        };
        let presets =
            layout.presets.iter().filter(|preset| file.reader.as_ref().is_some_and(|reader| is_for(preset, reader)));
        for (name, value) in
            presets.flat_map(|preset| preset.flags.split_whitespace()).filter_map(|word| word.split_once('='))
        {
            if Some(name) == flag {
                paths.push(layout.expand(value).replace("{node}", "{id}"));
            }
        }
        for (path, role) in layout.kubeconfigs {
            if file.holds == Holds::Kubeconfig(*role) {
                paths.push(layout.expand(path));
            }
        }
    }
    paths
}

fn is_named_like_partner(machine: &Machine, file: &FileUse, path: &str) -> bool {
    let partners: Vec<&FileUse> = match machine.credential_of(file) {
        Some(credential) => vec![&credential.cert, &credential.key],
        None => machine
            .files
            .iter()
            .map(|other| &**other)
            .filter(|other| machine.purpose_of(other) == Purpose::Tokens)
            .collect(),
    };
    partners.iter().any(|partner| match (file.holds, partner.holds) {
        (Holds::Key, Holds::Chain | Holds::PublicKeys) => key_beside(&partner.path) == path,
        (Holds::Chain | Holds::PublicKeys, Holds::Key) => key_beside(path) == *partner.path && path != &*partner.path,
        _ => false,
    })
}
