//! Reads an inventory's files: those that list the hosts, and those in `group_vars` and `host_vars`.

use std::fs;
use std::path::{Path, PathBuf};

use super::model::{Inventory, Variables};
use super::{ini, yaml};
use crate::config::yaml::{Yaml, documents};
use crate::error::{Error, Result};
use crate::text;

const MAX_INVENTORY_BYTES: u64 = 64 << 20;
/// What Ansible passes over in a folder.
const IGNORED_ENDINGS: &[&str] = &[
    "~", ".bak", ".cfg", ".md", ".orig", ".pyc", ".pyo", ".retry", ".rpm", ".rst", ".swp", ".txt",
];
/// Starts whatever ansible-vault has encrypted.
pub(super) const VAULT: &str = "$ANSIBLE_VAULT";

/// `path` is one file, or a folder of them.
pub(super) fn read_inventory(path: &Path) -> Result<Inventory> {
    let mut inventory = Inventory::default();
    for file in files_at(path, |file| !is_ignored(file)) {
        add_file(&mut inventory, &file, &read(&file)?).map_err(Error::input)?;
    }
    Ok(inventory)
}

fn add_file(inventory: &mut Inventory, file: &Path, bytes: &[u8]) -> Result<(), String> {
    if bytes.starts_with(VAULT.as_bytes()) || bytes.starts_with(b"#!") {
        return Err("is encrypted or is a script; save the output of `ansible-inventory --list -y` and use that".into());
    }
    let is_named_yaml = has_yaml_extension(file);
    match documents(bytes) {
        Ok(documents) => {
            if let Some(groups) = documents.first()
                && groups.is_map()
                && (is_named_yaml || holds_only_maps(groups))
            {
                return yaml::add(inventory, groups);
            }
        }
        Err(why) if is_named_yaml => return Err(why),
        Err(_) => {}
    }
    ini::add(inventory, &text::decode(bytes))
}

/// Some INI files are valid YAML too, but none has this shape.
fn holds_only_maps(map: &Yaml) -> bool {
    map.entries().all(|(_, value)| value.is_map())
}

/// The variables that `folder` has for the group or host `name`.
///
/// A wholly encrypted file is passed over; a reference to one of its variables then fails by name.
pub(super) fn read_variables(folder: &Path, name: &str) -> Result<Variables> {
    let mut variables = Variables::new();
    let found = ["", ".yml", ".yaml", ".json"]
        .iter()
        .map(|ending| folder.join(format!("{name}{ending}")))
        .find(|path| path.exists());
    let Some(path) = found else {
        return Ok(variables);
    };
    let holds_variables = |file: &Path| file.extension().is_none() || has_yaml_extension(file);
    for file in files_at(&path, holds_variables) {
        let bytes = read(&file)?;
        if bytes.starts_with(VAULT.as_bytes()) {
            continue;
        }
        let documents =
            documents(&bytes).map_err(|why| Error::input(format!("{}: {why}", file.display())))?;
        for document in &documents {
            variables.extend(yaml::variables(document));
        }
    }
    Ok(variables)
}

/// `path` itself; or if it is a folder, its wanted files that are not hidden, in order.
fn files_at(path: &Path, is_wanted: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.into()];
    }
    let Ok(entries) = fs::read_dir(path) else {
        return Vec::new();
    };
    let mut files = Vec::new();
    for entry in entries.flatten() {
        let is_hidden = entry.file_name().to_string_lossy().starts_with('.');
        let file = entry.path();
        if !is_hidden && file.is_file() && is_wanted(&file) {
            files.push(file);
        }
    }
    files.sort();
    files
}

fn is_ignored(file: &Path) -> bool {
    let name = file.to_string_lossy();
    IGNORED_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn has_yaml_extension(file: &Path) -> bool {
    file.extension()
        .is_some_and(|extension| extension == "yml" || extension == "yaml" || extension == "json")
}

fn read(file: &Path) -> Result<Vec<u8>> {
    let metadata = fs::metadata(file).map_err(|why| Error::from_io("cannot read it", why))?;
    if !metadata.is_file() || metadata.len() > MAX_INVENTORY_BYTES {
        return Err(Error::input(format!(
            "{} is not a file of at most {} MiB",
            file.display(),
            MAX_INVENTORY_BYTES >> 20
        )));
    }
    fs::read(file).map_err(|why| Error::from_io(file.display(), why))
}
