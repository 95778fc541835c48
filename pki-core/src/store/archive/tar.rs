//! Tar archives, once they are decompressed.

use std::io::{self, Read};

use tar::EntryType;

use super::{ArchiveBudget, checked_path};
use crate::config::path;
use crate::snapshot::{MAX_FILE_BYTES, Stat};
use crate::store::memory::MemoryTree;
use crate::store::tree::{PathKind, Tree};
use crate::time::Time;

pub(super) fn read(stream: impl Read, budget: &mut ArchiveBudget) -> io::Result<MemoryTree> {
    let mut archive = tar::Archive::new(stream.take(super::MAX_BYTES));
    let mut tree = MemoryTree::default();
    for entry in archive.entries()? {
        let entry = entry?;
        budget.spend_on_entry(entry.size(), &tree)?;
        budget.spend(add_entry(&mut tree, entry)?);
    }
    Ok(tree)
}

/// Returns the memory that the entry takes beyond its stated size: its name, and for a hard link the copy.
fn add_entry(tree: &mut MemoryTree, mut entry: tar::Entry<impl Read>) -> io::Result<u64> {
    let path = checked_path(&entry.path()?.to_string_lossy())?;
    let link_target = match entry.link_name()? {
        Some(target) => target.to_string_lossy().into_owned(),
        None => String::new(),
    };
    let mut content = Vec::new();
    let mut copied_bytes = 0;
    let kind = match entry.header().entry_type() {
        EntryType::Directory => PathKind::Folder,
        EntryType::Symlink => PathKind::Symlink(link_target),
        EntryType::Link => {
            let original = path::join("/", &link_target);
            let Ok(kind) = tree.kind(&original) else {
                return Ok(0);
            };
            content = tree.read(&original, 0)?;
            copied_bytes = content.len() as u64;
            kind
        }
        EntryType::Regular | EntryType::Continuous => {
            let size = entry.size();
            // A larger file is refused by its size alone, if anything names it.
            if size <= MAX_FILE_BYTES {
                entry.read_to_end(&mut content)?;
            }
            let stat = stat_of(entry.header());
            PathKind::File { stat, size }
        }
        EntryType::XGlobalHeader => return Ok(0),
        _ => PathKind::Special,
    };
    Ok(copied_bytes + tree.add(path, kind, content))
}

/// A field that cannot be read does not spoil the archive.
fn stat_of(header: &tar::Header) -> Stat {
    fn number<T: TryFrom<u64>>(field: io::Result<u64>) -> Option<T> {
        field.ok()?.try_into().ok()
    }
    Stat {
        mode: header.mode().unwrap_or(0o600) & 0o7777,
        uid: number(header.uid()).unwrap_or(0),
        gid: number(header.gid()).unwrap_or(0),
        hard_link: None,
        modified: number(header.mtime()).map(Time::from_unix),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(kind: EntryType, size: u64) -> tar::Header {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_mode(0o640);
        header
    }

    #[test]
    fn a_hard_link_has_the_content_and_mode_of_its_original() {
        let mut archive = tar::Builder::new(Vec::new());
        archive
            .append_data(&mut header(EntryType::Regular, 4), "etc/a", &b"text"[..])
            .unwrap();
        archive
            .append_link(&mut header(EntryType::Link, 0), "etc/b", "etc/a")
            .unwrap();
        let bytes = archive.into_inner().unwrap();
        let tree = read(&bytes[..], &mut ArchiveBudget::default()).unwrap();
        assert_eq!(tree.read("/etc/b", 0).unwrap(), b"text");
        let kind = tree.kind("/etc/b").unwrap();
        assert!(matches!(kind, PathKind::File { stat, size: 4 } if stat.mode == 0o640));
    }

    #[test]
    fn a_name_that_leads_upward_is_refused() {
        let mut header = header(EntryType::Regular, 0);
        header.as_old_mut().name[..4].copy_from_slice(b"../a");
        header.set_cksum();
        let error = read(&header.as_bytes()[..], &mut ArchiveBudget::default())
            .err()
            .unwrap();
        assert_eq!(
            error.to_string(),
            "has an entry with `..` or an overlong name: \"../a\""
        );
    }
}
