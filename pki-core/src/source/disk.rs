//! This machine's file system, as a tree to read and as a place to write.

use std::fs::{self, DirBuilder, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown, symlink};

use rustix::fs::{OFlags, XattrFlags};

use super::store::Op;
use super::tree::{Kind, Reader, Tree};
use crate::Time;
use crate::config::path;
use crate::snapshot::{Entry, MAX_FILE_BYTES, Stat};

const SELINUX_LABEL: &str = "security.selinux";
/// A file that became a FIFO or a symlink since it was looked at must not block or lead elsewhere.
const CAREFUL: i32 = OFlags::NONBLOCK.union(OFlags::NOFOLLOW).bits() as i32;

pub(super) struct Disk;

impl Tree for Disk {
    fn kind(&self, path: &str) -> io::Result<Kind> {
        let meta = fs::symlink_metadata(path)?;
        Ok(if meta.is_file() {
            let hard_link = (meta.nlink() > 1).then(|| meta.ino());
            let modified = Some(Time::from_unix(meta.mtime()));
            Kind::File(
                Stat { mode: meta.mode() & 0o7777, uid: meta.uid(), gid: meta.gid(), hard_link, modified },
                meta.len(),
            )
        } else if meta.is_dir() {
            Kind::Folder
        } else if meta.is_symlink() {
            Kind::Symlink(fs::read_link(path)?.to_string_lossy().into_owned())
        } else {
            Kind::Special
        })
    }

    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        self.read_sized(path, 0)
    }

    fn read_sized(&self, path: &str, size: u64) -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) =
            (OpenOptions::new().read(true).custom_flags(CAREFUL).open(path)?, vec![0; size as usize + 1]);
        let length = file.read(&mut bytes)?;
        bytes.truncate(length);
        // One call is enough unless the file has changed.
        if length as u64 != size {
            file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }

    fn names(&self, path: &str) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            // Settings are text, so none can name such a file.
            let Ok(name) = entry.file_name().into_string() else { continue };
            names.push(if entry.file_type().is_ok_and(|kind| kind.is_dir()) { name + "/" } else { name });
        }
        Ok(names)
    }
}

/// Where the disk keeps the node's `inside`, with every symlink above it resolved within the node.
pub(super) fn locate(reader: &Reader, inside: &str) -> io::Result<String> {
    let folder = match reader.resolve(path::parent(inside), 0) {
        Ok((folder, Kind::Folder)) => folder,
        Err(Entry::Unreadable(_)) => return Err(io::ErrorKind::PermissionDenied.into()),
        _ => return Err(io::ErrorKind::NotFound.into()),
    };
    let is_plain = !matches!(path::file_name(inside), ".." | "." | "");
    reader
        .outside(&path::join(&folder, path::file_name(inside)))
        .filter(|_| is_plain)
        .ok_or_else(|| io::ErrorKind::InvalidInput.into())
}

pub(super) fn perform(reader: &Reader, op: &Op) -> io::Result<()> {
    let ignoring = |kinds: &[io::ErrorKind], outcome: io::Result<()>| {
        outcome.or_else(|error| if kinds.contains(&error.kind()) { Ok(()) } else { Err(error) })
    };
    let remove = |inside: &str| ignoring(&[io::ErrorKind::NotFound], locate(reader, inside).and_then(fs::remove_file));
    match op {
        Op::MakeFolder(inside, mode) => {
            ignoring(&[io::ErrorKind::AlreadyExists], DirBuilder::new().mode(*mode).create(locate(reader, inside)?))
        }
        Op::Create { path, content, stat, label_from } => {
            remove(path)?;
            let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(locate(reader, path)?)?;
            file.write_all(content.bytes())?;
            if let Some(stat) = stat {
                let own = file.metadata()?;
                if (own.uid(), own.gid()) != (stat.uid, stat.gid) && (label_from.is_some() || own.uid() == 0) {
                    fchown(&file, Some(stat.uid), Some(stat.gid))?;
                }
                file.set_permissions(Permissions::from_mode(stat.mode))?;
            }
            let mut label = [0; 512];
            if let Some(size) = label_from
                .as_ref()
                .and_then(|old| rustix::fs::lgetxattr(locate(reader, old).ok()?, SELINUX_LABEL, &mut label[..]).ok())
            {
                rustix::fs::fsetxattr(&file, SELINUX_LABEL, &label[..size], XattrFlags::empty())?;
            }
            file.sync_all()
        }
        Op::Overwrite(path, content) => {
            let mut file = OpenOptions::new().write(true).custom_flags(CAREFUL).open(locate(reader, path)?)?;
            file.write_all(content.bytes())?;
            file.set_len(content.bytes().len() as u64)?;
            file.sync_all()
        }
        Op::SetMode(path, mode) => OpenOptions::new()
            .read(true)
            .custom_flags(CAREFUL)
            .open(locate(reader, path)?)?
            .set_permissions(Permissions::from_mode(*mode)),
        Op::Symlink { path, target } => remove(path).and_then(|()| symlink(target, locate(reader, path)?)),
        Op::Rename(from, to) => fs::rename(locate(reader, from)?, locate(reader, to)?),
        Op::Remove(path) => remove(path),
        Op::RemoveFolder(inside) => ignoring(
            &[io::ErrorKind::NotFound, io::ErrorKind::DirectoryNotEmpty],
            locate(reader, inside).and_then(fs::remove_dir),
        ),
        Op::SyncFolder(inside) => ignoring(
            &[io::ErrorKind::NotFound],
            locate(reader, &path::join(inside, "-")).and_then(|below| fs::File::open(path::parent(&below))?.sync_all()),
        ),
    }
}

/// Held until the file is closed, which a kill does too.
pub(super) fn lock(reader: &Reader, inside: &str) -> io::Result<fs::File> {
    let file = OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .custom_flags(CAREFUL)
        .open(locate(reader, inside)?)?;
    file.try_lock()?;
    Ok(file)
}
