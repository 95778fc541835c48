//! Reads an inventory's files: those that list the hosts, and those in `group_vars` and `host_vars`.

use std::fs;
use std::path::{Path, PathBuf};

use super::model::{Inventory, Variables};
use super::nesting::UNGROUPED;
use super::{ini, yaml};
use crate::config::yaml::{Dialect, Yaml, first_document};
use crate::error::{Error, Result};
use crate::model::Omission;
use crate::text;

const MAX_INVENTORY_BYTES: u64 = 64 << 20;
/// What Ansible passes over in a folder.
const IGNORED_ENDINGS: &[&str] = &[
    "~", ".bak", ".cfg", ".md", ".orig", ".pyc", ".pyo", ".retry", ".rpm", ".rst", ".swp", ".txt",
];
/// These hold no hosts. kubespray keeps secrets in the last two, and has Ansible pass over them.
const IGNORED_NAMES: [&str; 5] = [
    "group_vars",
    "host_vars",
    "vars_plugins",
    "artifacts",
    "credentials",
];
/// These limits also end a loop of symlinks.
const MAX_FOLDER_DEPTH: usize = 8;
const MAX_FOLDER_ENTRIES: usize = 10_000;
/// Starts whatever ansible-vault has encrypted.
pub(super) const VAULT: &str = "$ANSIBLE_VAULT";

/// `path` is one file, a folder of them, or a list of hosts with commas.
pub(super) fn read_inventory(path: &Path) -> Result<Inventory> {
    let mut inventory = Inventory::default();
    if let Some(list) = path.to_str()
        && list.contains(',')
        && !path.exists()
    {
        for host in list.split(',').map(str::trim) {
            if !host.is_empty() {
                let added = inventory.add_hosts(UNGROUPED, host, Variables::new());
                added.map_err(Error::input)?;
            }
        }
        return Ok(inventory);
    }
    for file in files_at(path, |file| !is_ignored(file))? {
        let bytes = read(&file)?;
        if is_for_ansible(&bytes) && (file == path || file.parent() == Some(path)) {
            inventory.file_for_ansible = Some(file);
            break;
        }
        let Err(why) = add_file(&mut inventory, &file, &bytes) else {
            continue;
        };
        let name = file.display().to_string();
        if file == path {
            return Err(Error::input(why));
        } else if file.parent() == Some(path) {
            return Err(Error::input(format!("{name}: {why}")));
        }
        // Subfolders hold all sorts of files, and Ansible only warns of these.
        let reason = format!("it cannot be read as an inventory ({why})");
        inventory.skipped_files.push(Omission::new(&name, reason));
    }
    Ok(inventory)
}

fn is_for_ansible(bytes: &[u8]) -> bool {
    let names_plugin = || {
        let document = first_document(bytes, Dialect::Standard);
        document.is_ok_and(|map| map.get("plugin").text().is_some())
    };
    bytes.starts_with(VAULT.as_bytes()) || bytes.starts_with(b"#!") || names_plugin()
}

fn add_file(inventory: &mut Inventory, file: &Path, bytes: &[u8]) -> Result<(), String> {
    if is_for_ansible(bytes) {
        return Err("it is encrypted, or is for a script or a plugin".into());
    }
    let is_named_yaml = has_yaml_extension(file);
    let document = first_document(bytes, Dialect::Standard);
    match document {
        Ok(groups) if groups.is_map() && (is_named_yaml || holds_a_map(&groups)) => {
            yaml::add(inventory, &groups)
        }
        Ok(nothing) if nothing.is_null() => Ok(()),
        // Ansible tries INI on whatever is not YAML.
        Err(why) if is_named_yaml => as_ini(inventory, bytes).map_err(|_| why),
        _ => as_ini(inventory, bytes),
    }
}

/// A file that turns out not to be INI must add no host, so it is tried on an empty inventory first.
fn as_ini(inventory: &mut Inventory, bytes: &[u8]) -> Result<(), String> {
    let text = text::decode(bytes);
    ini::add(&mut Inventory::default(), &text)?;
    ini::add(inventory, &text)
}

/// Some INI files are valid YAML too, but none has this shape.
fn holds_a_map(map: &Yaml) -> bool {
    map.entries().any(|(_, value)| value.is_map())
}

/// The variables that `folder` has for the group or host `name`.
///
/// A wholly encrypted file is passed over, and leaves a variable named [`VAULT`].
pub(super) fn read_variables(folder: &Path, name: &str) -> Result<Variables> {
    let mut variables = Variables::new();
    let found = ["", ".yml", ".yaml", ".json"]
        .iter()
        .map(|ending| folder.join(format!("{name}{ending}")))
        .find(|path| path.exists());
    let Some(path) = found else {
        return Ok(variables);
    };
    let holds_variables = |file: &Path| {
        let is_backup = file.to_string_lossy().ends_with('~');
        !is_backup && (file.extension().is_none() || has_yaml_extension(file))
    };
    for file in files_at(&path, holds_variables)? {
        let bytes = read(&file)?;
        if bytes.starts_with(VAULT.as_bytes()) {
            variables.insert(VAULT.into(), String::new());
            continue;
        }
        let document = first_document(&bytes, Dialect::Standard)
            .map_err(|why| Error::input(format!("{}: {why}", file.display())))?;
        variables.extend(yaml::variables(&document));
    }
    Ok(variables)
}

/// `path` itself; or if it is a folder, the files in and below it that are wanted and not hidden, in order.
fn files_at(path: &Path, is_wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    let mut folders = vec![(path.to_path_buf(), 0)];
    let mut entry_count = 0;
    while let Some((folder, depth)) = folders.pop() {
        let entries = fs::read_dir(&folder).map_err(|why| Error::from_io(folder.display(), why))?;
        for entry in entries.flatten() {
            entry_count += 1;
            if depth > MAX_FOLDER_DEPTH || entry_count > MAX_FOLDER_ENTRIES {
                return Err(Error::input(format!(
                    "{} holds more than {MAX_FOLDER_ENTRIES} files or {MAX_FOLDER_DEPTH} levels of folders",
                    path.display()
                )));
            }
            let file = entry.path();
            if entry.file_name().to_string_lossy().starts_with('.') || !is_wanted(&file) {
                continue;
            }
            if file.is_dir() {
                folders.push((file, depth + 1));
            } else if file.is_file() {
                files.push(file);
            }
        }
    }
    files.sort();
    Ok(files)
}

fn is_ignored(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    IGNORED_NAMES.contains(&&*name) || IGNORED_ENDINGS.iter().any(|ending| name.ends_with(ending))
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
