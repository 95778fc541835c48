//! Finds the files of a node's systemd services, as systemd would.

use std::collections::BTreeMap;

use crate::config::path;
use crate::config::settings::Word;
use crate::layout::Kind;
use crate::snapshot::{Entry, View};

/// In systemd's order of precedence. Any unit in the first may run a component; in the others the name must say so.
const UNIT_FOLDERS: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

const ENABLED: &str = "/etc/systemd/system/multi-user.target.wants";

/// Each service's name, and its file followed by its drop-ins. Of two that start the same program, the likelier comes later.
pub(crate) fn find(view: &View) -> Vec<(String, Vec<String>)> {
    let mut units: BTreeMap<String, String> = BTreeMap::new();
    let (listings, enabled) = (UNIT_FOLDERS.map(|folder| view.list(folder)), view.list(ENABLED));
    for (folder, names) in UNIT_FOLDERS.iter().zip(&listings) {
        let is_likely =
            |name: &&String| *folder == UNIT_FOLDERS[0] || name.contains("etcd") || name.starts_with("kube");
        for name in names.iter().filter(|name| name.ends_with(".service")).filter(is_likely) {
            units.entry(name.clone()).or_insert_with(|| path::join(folder, name));
        }
    }
    for instance in &enabled {
        let template =
            instance.split_once('@').and_then(|(prefix, _)| units.get(&format!("{prefix}@.service")).cloned());
        units.extend(template.map(|file| (instance.clone(), file)));
    }
    let is_alias = |name: &str, file: &str| match view.entry(file) {
        Entry::File(found) => Some(path::file_name(&found.real))
            .is_some_and(|real| real != name && !real.contains('@') && units.contains_key(real)),
        _ => false,
    };
    let parts = |(name, file): (&String, &String)| {
        let mut drop_ins = BTreeMap::new();
        for own in drop_in_folders(name, path::file_name(file)) {
            for (folder, _) in UNIT_FOLDERS.iter().zip(&listings).filter(|(_, names)| names.contains(&own)) {
                let folder = path::join(folder, &own);
                for found in view.list(&folder).into_iter().filter(|found| found.ends_with(".conf")) {
                    drop_ins.entry(found.clone()).or_insert_with(|| path::join(&folder, &found));
                }
            }
        }
        (name.clone(), [file.clone()].into_iter().chain(drop_ins.into_values()).collect())
    };
    let mut found: Vec<(String, _)> =
        units.iter().filter(|(name, file)| !name.ends_with("@.service") && !is_alias(name, file)).map(parts).collect();
    found.sort_by_key(|(name, _)| {
        (enabled.contains(name), Kind::SERVERS.iter().any(|kind| name.strip_suffix(".service") == Some(kind.name())))
    });
    found
}

/// Most particular first: `kube-apiserver.service.d`, `kube-.service.d`, `service.d`.
fn drop_in_folders(name: &str, template: &str) -> Vec<String> {
    let prefixes = name.rmatch_indices('-').map(|(at, _)| format!("{}.service", &name[..=at]));
    [name.into(), template.into()]
        .into_iter()
        .chain(prefixes)
        .chain(["service".into()])
        .map(|own| own + ".d/")
        .collect()
}

/// The files that an `EnvironmentFile` names, with a `*` in its last part expanded.
pub(super) fn expand(view: &View, file: &Word) -> Vec<Word> {
    let Some((head, tail)) = path::file_name(&file.text).split_once('*') else { return vec![file.clone()] };
    let folder = path::join("/", path::parent(file.text.trim_start_matches('-')));
    let fits = |name: &String| {
        !name.starts_with('.')
            && !name.ends_with('/')
            && name.strip_prefix(head).is_some_and(|rest| rest.ends_with(tail))
    };
    let found: Vec<_> =
        view.list(&folder).into_iter().filter(fits).map(|name| file.with_text(path::join(&folder, &name))).collect();
    if found.is_empty() { vec![file.clone()] } else { found }
}
