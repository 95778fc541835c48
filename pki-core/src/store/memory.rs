//! A file tree in memory.

use std::collections::BTreeMap;
use std::io;

use zeroize::Zeroizing;

use super::tree::{PathKind, Seekable, Tree};
use crate::config::path;
use crate::snapshot::{MAX_FILE_BYTES, Stat};

#[derive(Default)]
pub(crate) struct MemoryTree {
    entries: BTreeMap<String, MemoryEntry>,
}

struct MemoryEntry {
    kind: PathKind,
    content: Zeroizing<Vec<u8>>,
}

impl MemoryTree {
    /// Adds a file that only root may read.
    pub fn add_file(&mut self, path: &str, content: Vec<u8>) {
        let kind = PathKind::File {
            stat: Stat {
                mode: 0o600,
                ..Stat::default()
            },
            size: content.len() as u64,
        };
        self.add(path::join("/", path), kind, content);
    }

    /// Adds the folders above `path` too. Returns the bytes that all the new names take.
    pub(super) fn add(&mut self, path: String, kind: PathKind, content: Vec<u8>) -> u64 {
        let mut name_bytes = path.len();
        let mut folder = path::parent(&path);
        while !self.entries.contains_key(folder) {
            let entry = MemoryEntry {
                kind: PathKind::Folder,
                content: Zeroizing::default(),
            };
            self.entries.insert(folder.into(), entry);
            name_bytes += folder.len();
            folder = path::parent(folder);
        }
        let content = content.into();
        self.entries.insert(path, MemoryEntry { kind, content });
        name_bytes as u64
    }

    pub(super) fn entry_count(&self) -> usize {
        self.entries.len()
    }

    fn get(&self, path: &str) -> io::Result<&MemoryEntry> {
        self.entries
            .get(path)
            .ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

impl Tree for MemoryTree {
    fn kind(&self, path: &str) -> io::Result<PathKind> {
        Ok(self.get(path)?.kind.clone())
    }

    fn read(&self, path: &str, _expected_size: u64) -> io::Result<Vec<u8>> {
        Ok(self.get(path)?.content.to_vec())
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn Seekable>> {
        let entry = self.get(path)?;
        if matches!(entry.kind, PathKind::File { size, .. } if size > MAX_FILE_BYTES) {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(io::Error::other(format!(
                "it is larger than {limit} MiB; unpack the archive around it"
            )));
        }
        Ok(Box::new(io::Cursor::new(entry.content.clone())))
    }

    fn names(&self, folder: &str) -> io::Result<Vec<String>> {
        let prefix = format!("{}/", folder.trim_end_matches('/'));
        let mut names = Vec::new();
        for (path, entry) in self.entries.range(prefix.clone()..) {
            let Some(name) = path.strip_prefix(&prefix) else {
                break;
            };
            if name.is_empty() || name.contains('/') {
                continue;
            }
            names.push(match entry.kind {
                PathKind::Folder => format!("{name}/"),
                _ => name.into(),
            });
        }
        Ok(names)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_lists_only_what_is_directly_in_it() {
        let mut tree = MemoryTree::default();
        for path in ["etc/hosts", "/etc/pki/ca.crt", "/etcd/data"] {
            tree.add_file(path, Vec::new());
        }
        assert_eq!(tree.names("/").unwrap(), ["etc/", "etcd/"]);
        assert_eq!(tree.names("/etc").unwrap(), ["hosts", "pki/"]);
    }
}
