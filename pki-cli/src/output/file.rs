//! Writes the files that a user asked for.

use std::fs::{self, DirBuilder, OpenOptions, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use crate::exit::{CommandResult, WithPath};

/// A reader sees the old file or the new one, never a part.
pub fn write(path: &Path, bytes: &[u8]) -> CommandResult<()> {
    // A device or a pipe must not be replaced.
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return fs::write(path, bytes).with_path(path);
    }
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder_of(path))
        .with_path(path)?;
    file.write_all(bytes).with_path(path)?;
    file.as_file().sync_all().with_path(path)?;
    file.persist(path).with_path(path)?;
    Ok(())
}

/// For what holds a key: readable by the owner alone, and never over an existing file.
pub fn write_private(path: &Path, bytes: &[u8]) -> CommandResult<()> {
    let folder = folder_of(path);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .with_path(folder)?;
    let mut file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
        .with_path(path)?;
    file.write_all(bytes).with_path(path)
}

fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_file_is_closed_to_others_and_never_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/key");
        write_private(&path, b"first").unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert!(write_private(&path, b"second").is_err());
        assert_eq!(fs::read(&path).unwrap(), b"first");
    }
}
