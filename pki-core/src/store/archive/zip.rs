//! Zip archives.

use std::io::{self, Read, Seek};

use zip::{System, ZipArchive};

use super::{ArchiveBudget, checked_path};
use crate::snapshot::{MAX_FILE_BYTES, Stat};
use crate::store::memory::MemoryTree;
use crate::store::tree::PathKind;

/// macOS keeps each file's attributes there.
const ATTRIBUTES_FOLDER: &str = "__MACOSX/";

pub(super) fn read(file: impl Read + Seek, budget: &mut ArchiveBudget) -> io::Result<MemoryTree> {
    let mut archive = ZipArchive::new(file)?;
    let mut tree = MemoryTree::default();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let size = entry.size();
        budget.spend_on_entry(size, &tree)?;
        // Windows PowerShell writes backslashes.
        let name = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
        if name.starts_with(ATTRIBUTES_FOLDER) {
            continue;
        }
        let path = checked_path(&name)?;
        let mut content = Vec::new();
        // A larger file is refused by its size alone. One byte more shows the end, where the checksum is compared.
        if size <= MAX_FILE_BYTES
            && entry.by_ref().take(size + 1).read_to_end(&mut content)? as u64 > size
        {
            return Err(io::Error::other("an entry is longer than it says"));
        }
        let kind = if name.ends_with('/') {
            PathKind::Folder
        } else if entry.is_symlink() {
            PathKind::Symlink(String::from_utf8_lossy(&std::mem::take(&mut content)).into_owned())
        } else {
            // Other systems have no modes. Times are left out, since zip does not say their zone.
            let mode = entry.unix_mode().filter(|_| entry.system() == System::Unix);
            let stat = Stat {
                mode: mode.unwrap_or(0o600) & 0o7777,
                ..Stat::default()
            };
            PathKind::File { stat, size }
        };
        budget.spend(tree.add(path, kind, content));
    }
    Ok(tree)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use zip::ZipWriter;
    use zip::write::SimpleFileOptions;

    use super::*;
    use crate::store::tree::Tree;

    fn unzipped(
        fill: impl Fn(&mut ZipWriter<io::Cursor<Vec<u8>>>, SimpleFileOptions),
    ) -> io::Result<MemoryTree> {
        let mut writer = ZipWriter::new(io::Cursor::default());
        fill(
            &mut writer,
            SimpleFileOptions::default().unix_permissions(0o640),
        );
        read(writer.finish().unwrap(), &mut ArchiveBudget::default())
    }

    #[test]
    fn modes_symlinks_and_backslashes_are_read() {
        let tree = unzipped(|writer, options| {
            writer.start_file(r"etc\a", options).unwrap();
            writer.write_all(b"text").unwrap();
            writer.add_symlink("etc/b", "a", options).unwrap();
            writer.start_file("__MACOSX/etc/._a", options).unwrap();
        })
        .unwrap();
        assert_eq!(tree.names("/").unwrap(), ["etc/"]);
        assert_eq!(tree.read("/etc/a", 0).unwrap(), b"text");
        assert!(
            matches!(tree.kind("/etc/a").unwrap(), PathKind::File { stat, .. } if stat.mode == 0o640)
        );
        assert!(matches!(tree.kind("/etc/b").unwrap(), PathKind::Symlink(target) if target == "a"));
    }

    #[test]
    fn a_name_that_leads_upward_is_refused() {
        let tree = unzipped(|writer, options| writer.start_file(r"..\a", options).unwrap());
        assert!(tree.err().unwrap().to_string().contains("`..`"));
    }
}
