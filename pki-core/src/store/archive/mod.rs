//! Reads an archive into memory. Nothing is ever unpacked to disk.

mod tar;
mod zip;

use std::io::{self, BufRead, Read, Seek};

use super::memory::MemoryTree;
use super::tree::MAX_PATH_BYTES;
use crate::config::path;

/// The files that matter on 5,000 nodes come to a fifth of each limit.
const MAX_BYTES: u64 = 1 << 30;
const MAX_ENTRIES: usize = 1_000_000;
const HEADER_BYTES: u64 = 512;
/// `xz -9` needs a quarter of this.
const MAX_XZ_MEMORY_KIB: u32 = 256 << 10;

#[derive(Clone, Copy)]
enum Format {
    Tar,
    Gzip,
    Xz,
    Zip,
    /// A compression that is only named.
    Other(&'static str),
}

const MAGIC: [(&[u8], Format); 7] = [
    (b"\x1f\x8b", Format::Gzip),
    (b"\xfd7zXZ\0", Format::Xz),
    (b"PK\x03\x04", Format::Zip),
    (b"PK\x05\x06", Format::Zip),
    (b"BZh91AY", Format::Other("bzip2")),
    (b"\x28\xb5\x2f\xfd", Format::Other("zstd")),
    (b"7z\xbc\xaf\x27\x1c", Format::Other("7-Zip")),
];

impl Format {
    fn of(header: &[u8]) -> Option<Format> {
        match MAGIC.iter().find(|(magic, _)| header.starts_with(magic)) {
            Some((_, format)) => Some(*format),
            None => (header.get(257..262) == Some(b"ustar")).then_some(Format::Tar),
        }
    }
}

/// What archives have taken so far. Those of one folder share the limits.
#[derive(Default)]
pub(crate) struct ArchiveBudget {
    bytes: u64,
    /// Those of the archives that are finished.
    entries: usize,
    is_spent: bool,
}

impl ArchiveBudget {
    /// Whether a limit has been passed.
    pub fn is_spent(&self) -> bool {
        self.is_spent
    }

    fn spend(&mut self, bytes: u64) {
        self.bytes = self.bytes.saturating_add(bytes);
    }

    /// `tree` is the archive that is being read.
    fn spend_on_entry(&mut self, size: u64, tree: &MemoryTree) -> io::Result<()> {
        self.spend(size.saturating_add(HEADER_BYTES));
        self.is_spent = self.bytes > MAX_BYTES || self.entries + tree.entry_count() > MAX_ENTRIES;
        if self.is_spent {
            return Err(io::Error::other(format!(
                "unpacks to more than {} GiB or {MAX_ENTRIES} entries",
                MAX_BYTES >> 30
            )));
        }
        Ok(())
    }
}

/// Anything compressed is taken for an archive.
pub(crate) fn starts_as_archive(file: impl Read) -> io::Result<bool> {
    let mut header = Vec::new();
    file.take(HEADER_BYTES).read_to_end(&mut header)?;
    Ok(Format::of(&header).is_some())
}

pub(crate) fn read_archive(
    file: impl Read + Seek,
    budget: &mut ArchiveBudget,
) -> io::Result<MemoryTree> {
    let mut file = io::BufReader::new(file);
    // The oldest tar has no mark.
    let tree = match Format::of(file.fill_buf()?).unwrap_or(Format::Tar) {
        Format::Tar => tar::read(file, budget)?,
        Format::Gzip => tar::read(flate2::bufread::MultiGzDecoder::new(file), budget)?,
        Format::Xz => tar::read(
            lzma_rust2::XzReader::new_mem_limit(file, true, MAX_XZ_MEMORY_KIB),
            budget,
        )?,
        Format::Zip => zip::read(file, budget)?,
        Format::Other(name) => {
            return Err(io::Error::other(format!(
                "it is compressed with {name}; unpack it, or use tar.gz, tar.xz or zip"
            )));
        }
    };
    budget.entries += tree.entry_count();
    Ok(tree)
}

fn checked_path(name: &str) -> io::Result<String> {
    if name.split('/').any(|part| part == "..") || name.len() > MAX_PATH_BYTES {
        let start: String = name.chars().take(200).collect();
        return Err(io::Error::other(format!(
            "has an entry with `..` or an overlong name: {start:?}"
        )));
    }
    Ok(path::join("/", name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn archives_that_share_a_budget_share_its_limits() {
        let mut budget = ArchiveBudget::default();
        let tree = MemoryTree::default();
        assert!(budget.spend_on_entry(MAX_BYTES / 2, &tree).is_ok());
        assert!(budget.spend_on_entry(MAX_BYTES / 2, &tree).is_err() && budget.is_spent());
    }

    #[test]
    fn a_compression_that_is_not_read_is_named() {
        let file = io::Cursor::new(b"\x28\xb5\x2f\xfd");
        let error = read_archive(file, &mut ArchiveBudget::default())
            .err()
            .unwrap();
        assert!(error.to_string().contains("compressed with zstd"));
    }
}
