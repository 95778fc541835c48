//! Finds the files of a node's systemd services, as systemd would.

use wildmatch::WildMatch;

use std::collections::BTreeMap;

use crate::config::path;
use crate::config::settings::ConfigValue;
use crate::layout::{Component, is_supervisor_unit};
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

type Listings = [Vec<String>; UNIT_FOLDERS.len()];

/// Each service's name, with its file and then its drop-ins. Of two that start the same program, the likelier is later.
pub(crate) fn find(view: &View) -> Vec<(String, Vec<String>)> {
    let listings = UNIT_FOLDERS.map(|folder| view.list(folder));
    let enabled = enabled(view);
    let units = unit_files(&listings, &enabled);

    let mut found = Vec::new();
    for (name, file) in &units {
        if name.ends_with("@.service") || is_alias(view, name, file, &units) {
            continue;
        }
        let mut files = vec![file.clone()];
        files.extend(drop_ins(view, name, file, &listings));
        found.push((name.clone(), files));
    }
    found.sort_by_key(|(name, _)| {
        let has_usual_name = name
            .strip_suffix(".service")
            .and_then(Component::named)
            .is_some();
        (enabled.contains(name), has_usual_name)
    });
    found
}

pub(super) fn enabled(view: &View) -> Vec<String> {
    view.list(ENABLED)
}

/// The files of the templates that no package has brought.
pub(super) fn own_templates(view: &View) -> Vec<String> {
    let mut names = view.list(UNIT_FOLDERS[0]);
    names.retain(|name| name.ends_with("@.service"));
    let files = names.iter().map(|name| path::join(UNIT_FOLDERS[0], name));
    files.collect()
}

pub(super) fn is_named_like_component(unit: &str) -> bool {
    unit.contains("etcd") || unit.starts_with("kube")
}

/// The file of each unit, by the unit's name.
fn unit_files(listings: &Listings, enabled: &[String]) -> BTreeMap<String, String> {
    let mut units = BTreeMap::new();
    for (folder, names) in UNIT_FOLDERS.iter().zip(listings) {
        for name in names {
            let is_likely = *folder == UNIT_FOLDERS[0]
                || is_named_like_component(name)
                || is_supervisor_unit(name);
            if is_likely && name.ends_with(".service") && !units.contains_key(name) {
                units.insert(name.clone(), path::join(folder, name));
            }
        }
    }
    for instance in enabled {
        if let Some((prefix, _)) = instance.split_once('@')
            && let Some(template) = units.get(&format!("{prefix}@.service"))
        {
            units.insert(instance.clone(), template.clone());
        }
    }
    units
}

/// Whether the file is a symlink to another unit.
fn is_alias(view: &View, name: &str, file: &str, units: &BTreeMap<String, String>) -> bool {
    let Entry::File(found) = view.entry(file) else {
        return false;
    };
    let target = path::file_name(&found.real);
    target != name && !target.contains('@') && units.contains_key(target)
}

/// In the order of their names. Of two with one name, the first that is found hides the other.
fn drop_ins(view: &View, unit: &str, file: &str, listings: &Listings) -> Vec<String> {
    let mut by_name = BTreeMap::new();
    for subfolder in drop_in_folders(unit, path::file_name(file)) {
        for (parent, names) in UNIT_FOLDERS.iter().zip(listings) {
            if !names.contains(&subfolder) {
                continue;
            }
            let folder = path::join(parent, &subfolder);
            for name in view.list(&folder) {
                if name.ends_with(".conf") {
                    let drop_in = path::join(&folder, &name);
                    by_name.entry(name).or_insert(drop_in);
                }
            }
        }
    }
    by_name.into_values().collect()
}

/// Most particular first: `kube-apiserver.service.d`, `kube-.service.d`, `service.d`.
fn drop_in_folders(unit: &str, template: &str) -> Vec<String> {
    let mut folders = vec![format!("{unit}.d/"), format!("{template}.d/")];
    for (dash, _) in unit.rmatch_indices('-') {
        folders.push(format!("{}.service.d/", &unit[..=dash]));
    }
    folders.push("service.d/".into());
    folders
}

/// The files that an `EnvironmentFile` names, with a `*` in its last part expanded.
pub(super) fn expand(view: &View, file: &ConfigValue) -> Vec<ConfigValue> {
    let pattern = path::file_name(&file.text);
    if !pattern.contains('*') {
        return vec![file.clone()];
    }
    let pattern = WildMatch::new(pattern);
    let folder = path::join("/", path::parent(file.text.trim_start_matches('-')));
    let mut found = Vec::new();
    for name in view.list(&folder) {
        if !name.starts_with('.') && !name.ends_with('/') && pattern.matches(&name) {
            found.push(file.with_text(path::join(&folder, &name)));
        }
    }
    if found.is_empty() {
        vec![file.clone()]
    } else {
        found
    }
}
