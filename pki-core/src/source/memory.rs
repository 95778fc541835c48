//! A file tree in memory, and tar archives read into one. Nothing is ever unpacked to disk.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};
use std::path::Component;

use zeroize::Zeroizing;

use super::tree::{Kind, MAX_PATH_BYTES, Tree};
use crate::Time;
use crate::config::path;
use crate::snapshot::{MAX_FILE_BYTES, Stat};

/// 5,000 nodes' files that matter come to a fifth of each.
const MAX_ARCHIVE_BYTES: u64 = 1 << 30;
const MAX_ARCHIVE_ENTRIES: usize = 1_000_000;

#[derive(Default)]
pub(super) struct MemoryTree(BTreeMap<String, (Kind, Zeroizing<Vec<u8>>)>);

impl MemoryTree {
    pub fn add_file(&mut self, path: &str, content: Vec<u8>) {
        self.add(
            path::join("/", path),
            Kind::File(Stat { mode: 0o600, ..Stat::default() }, content.len() as u64),
            content,
        );
    }

    /// Returns the bytes that its name and those of new folders above it take.
    fn add(&mut self, path: String, kind: Kind, content: Vec<u8>) -> u64 {
        let (mut folder, mut size) = (path::parent(&path), path.len());
        while !self.0.contains_key(folder) {
            self.0.insert(folder.into(), (Kind::Folder, Zeroizing::default()));
            size += folder.len();
            folder = path::parent(folder);
        }
        self.0.insert(path, (kind, content.into()));
        size as u64
    }

    /// Reads a tar archive, compressed with gzip or not.
    pub fn from_archive(file: impl Read) -> io::Result<MemoryTree> {
        let mut file = io::BufReader::new(file);
        let stream: Box<dyn Read> = if file.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
            Box::new(flate2::bufread::MultiGzDecoder::new(file))
        } else {
            Box::new(file)
        };
        let too_big = || {
            io::Error::other(format!(
                "unpacks to more than {} GiB or {MAX_ARCHIVE_ENTRIES} entries",
                MAX_ARCHIVE_BYTES >> 30
            ))
        };
        let (mut tree, mut archive, mut total) =
            (MemoryTree::default(), tar::Archive::new(stream.take(MAX_ARCHIVE_BYTES)), 0u64);
        for entry in archive.entries()? {
            let mut entry = entry?;
            total = total.saturating_add(entry.size()).saturating_add(512);
            if total > MAX_ARCHIVE_BYTES || tree.0.len() > MAX_ARCHIVE_ENTRIES {
                return Err(too_big());
            }
            let name = entry.path()?.into_owned();
            if name.components().any(|part| part == Component::ParentDir) || name.as_os_str().len() > MAX_PATH_BYTES {
                return Err(io::Error::other(format!("has an entry with `..` or an overlong name: {name:.200?}")));
            }
            let target = entry.link_name()?.map(|target| target.to_string_lossy().into_owned()).unwrap_or_default();
            let (header, size, mut content) = (entry.header(), entry.size(), Vec::new());
            let number = |value: io::Result<u64>| value.ok().and_then(|value| value.try_into().ok()).unwrap_or(0);
            let stat = Stat {
                mode: header.mode().unwrap_or(0o600) & 0o7777,
                uid: number(header.uid()),
                gid: number(header.gid()),
                hard_link: None,
                modified: header.mtime().ok().and_then(|seconds| seconds.try_into().ok()).map(Time::from_unix),
            };
            let kind = match header.entry_type() {
                tar::EntryType::Directory => Kind::Folder,
                tar::EntryType::Symlink => Kind::Symlink(target),
                tar::EntryType::Link => {
                    let Some((kind, bytes)) = tree.0.get(&path::join("/", &target)) else { continue };
                    total += bytes.len() as u64;
                    content = bytes.to_vec();
                    kind.clone()
                }
                tar::EntryType::Regular | tar::EntryType::Continuous => {
                    if size <= MAX_FILE_BYTES {
                        entry.read_to_end(&mut content)?;
                    }
                    Kind::File(stat, size)
                }
                tar::EntryType::XGlobalHeader => continue,
                _ => Kind::Special,
            };
            total += tree.add(path::join("/", &name.to_string_lossy()), kind, content);
        }
        Ok(tree)
    }

    fn get(&self, path: &str) -> io::Result<&(Kind, Zeroizing<Vec<u8>>)> {
        self.0.get(path).ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

impl Tree for MemoryTree {
    fn kind(&self, path: &str) -> io::Result<Kind> {
        Ok(self.get(path)?.0.clone())
    }

    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        Ok(self.get(path)?.1.to_vec())
    }

    fn names(&self, folder: &str) -> io::Result<Vec<String>> {
        let prefix = format!("{}/", folder.trim_end_matches('/'));
        let below =
            self.0.range(prefix.clone()..).map_while(|(path, (kind, _))| Some((path.strip_prefix(&prefix)?, kind)));
        let own = below.filter(|(name, _)| !name.is_empty() && !name.contains('/'));
        Ok(own
            .map(|(name, kind)| if matches!(kind, Kind::Folder) { format!("{name}/") } else { name.into() })
            .collect())
    }
}
