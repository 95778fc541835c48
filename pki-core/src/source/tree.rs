//! Reads a node out of a file tree. Symlinks are resolved here, inside the node, never by the system.

use std::cell::RefCell;

use std::io;
use std::rc::Rc;

use foldhash::HashMap;

use crate::config::path;
use crate::snapshot::{Entry, File, Interner, MAX_FILE_BYTES, OnDemand, Stat};

/// Linux's own limits.
const MAX_SYMLINKS: usize = 40;
pub(super) const MAX_PATH_BYTES: usize = 4096;

#[derive(Clone, Debug)]
pub(super) enum Kind {
    File(Stat, u64),
    Folder,
    Symlink(String),
    Special,
}

/// Paths are absolute and hold no symlink but perhaps the last part, which is not followed.
pub(super) trait Tree: Send + Sync {
    fn kind(&self, path: &str) -> io::Result<Kind>;
    fn read(&self, path: &str) -> io::Result<Vec<u8>>;
    /// The same, for a file that had `size` bytes a moment ago.
    fn read_sized(&self, path: &str, _size: u64) -> io::Result<Vec<u8>> {
        self.read(path)
    }
    /// The names of subfolders end in a slash.
    fn names(&self, path: &str) -> io::Result<Vec<String>>;
}

type Resolved = Result<(String, Kind), Entry>;

enum Listing {
    /// One name was missing from the folder. A second makes it worth listing.
    Missed,
    /// Sorted.
    Names(Vec<String>),
    Refused(io::ErrorKind),
}

pub(super) struct Reader<'a> {
    tree: &'a dyn Tree,
    /// Each path as the node sees it, and the tree's path behind it.
    mounts: &'a [(String, String)],
    interner: &'a Interner,
    folders: RefCell<HashMap<String, Rc<Resolved>>>,
    /// By the tree's path. Most paths that are asked for do not exist, and one listing answers for a whole folder.
    listings: RefCell<HashMap<String, Listing>>,
}

impl<'a> Reader<'a> {
    pub fn new(tree: &'a dyn Tree, mounts: &'a [(String, String)], interner: &'a Interner) -> Reader<'a> {
        Reader { tree, mounts, interner, folders: RefCell::default(), listings: RefCell::default() }
    }

    pub fn outside(&self, inside: &str) -> Option<String> {
        let (outside, rest) =
            self.mounts.iter().find_map(|(mount, outside)| Some((outside, path::below(inside, mount)?)))?;
        Some(if matches!(rest, "" | "/") {
            outside.trim_end_matches('/').max("/").into()
        } else {
            [outside.trim_end_matches('/'), rest].concat()
        })
    }

    fn kind(&self, outside: &str) -> io::Result<Kind> {
        let (folder, name) = (path::parent(outside), path::file_name(outside));
        if let Some(Listing::Names(names)) = self.listings.borrow().get(folder) {
            let has = |name: &str| names.binary_search_by(|own| own.as_str().cmp(name)).is_ok();
            return match () {
                () if has(name) || name.is_empty() => self.tree.kind(outside),
                () if has(&[name, "/"].concat()) => Ok(Kind::Folder),
                () => Err(io::ErrorKind::NotFound.into()),
            };
        }
        let found = self.tree.kind(outside);
        if found.as_ref().is_err_and(|why| why.kind() == io::ErrorKind::NotFound) {
            let is_first = !self.listings.borrow().contains_key(folder);
            if is_first {
                self.listings.borrow_mut().insert(folder.into(), Listing::Missed);
            } else {
                let _ = self.list(folder);
            }
        }
        found
    }

    fn list(&self, outside: &str) -> Result<Vec<String>, io::ErrorKind> {
        let mut listings = self.listings.borrow_mut();
        match listings.get(outside) {
            Some(Listing::Names(names)) => return Ok(names.clone()),
            Some(Listing::Refused(why)) => return Err(*why),
            Some(Listing::Missed) | None => {}
        }
        let mut found = self.tree.names(outside).map_err(|error| error.kind());
        if let Ok(names) = &mut found {
            names.sort();
        }
        listings.insert(outside.into(), found.clone().map_or_else(Listing::Refused, Listing::Names));
        found
    }

    fn folder_at(&self, wanted: &str, hops: usize) -> Rc<Resolved> {
        if let Some(known) = self.folders.borrow().get(wanted) {
            return known.clone();
        }
        let found = Rc::new(if wanted.len() > MAX_PATH_BYTES {
            Err(Entry::Refused("has too long a path".into()))
        } else {
            self.resolve(wanted, hops)
        });
        self.folders.borrow_mut().insert(wanted.into(), found.clone());
        found
    }

    /// The real path and what is there. A missing target is an [`Entry::Dangling`] that holds where it would be.
    pub fn resolve(&self, wanted: &str, hops: usize) -> Resolved {
        if wanted == "/" {
            return Ok(("/".into(), Kind::Folder));
        }
        let (parent, name) = (path::parent(wanted), path::file_name(wanted));
        let here = match &*self.folder_at(parent, hops) {
            Ok((folder, Kind::Folder)) => path::join(folder, if name == ".." { "" } else { name }),
            Ok(_) => return Err(Entry::Absent),
            Err(Entry::Dangling(target)) => return Err(Entry::Dangling(path::join(target, name).into())),
            Err(other) => return Err(other.clone()),
        };
        if name == ".." {
            return Ok((path::parent(&here).into(), Kind::Folder));
        }

        let Some(outside) = self.outside(&here) else {
            let leads_to_mount = self.mounts.iter().any(|(mount, _)| path::below(mount, &here).is_some());
            return if leads_to_mount { Ok((here, Kind::Folder)) } else { Err(Entry::Unseen) };
        };
        match self.kind(&outside) {
            Ok(Kind::Symlink(_)) if hops >= MAX_SYMLINKS => Err(Entry::Refused("is a loop of symlinks".into())),
            Ok(Kind::Symlink(target)) => {
                let target = path::join(path::parent(&here), &target);
                self.resolve(&target, hops + 1)
                    .map_err(|why| if matches!(why, Entry::Absent) { Entry::Dangling(target.into()) } else { why })
            }
            Ok(kind) => Ok((here, kind)),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory | io::ErrorKind::InvalidInput
                ) =>
            {
                Err(Entry::Absent)
            }
            Err(error) => Err(Entry::Unreadable(error.kind().to_string())),
        }
    }
}

pub(super) fn too_large() -> Entry {
    Entry::Refused(format!("is larger than {} MiB", MAX_FILE_BYTES >> 20))
}

impl OnDemand for Reader<'_> {
    fn file(&self, wanted: &str) -> Entry {
        match self.resolve(wanted, 0) {
            Ok((_, Kind::File(_, size))) if size > MAX_FILE_BYTES => too_large(),
            Ok((real, Kind::File(stat, size))) => {
                match self.tree.read_sized(&self.outside(&real).unwrap_or_default(), size) {
                    Ok(bytes) if bytes.len() as u64 > MAX_FILE_BYTES => too_large(),
                    Ok(bytes) => Entry::File(File { real: real.into(), content: self.interner.intern(bytes), stat }),
                    Err(error) => Entry::Unreadable(error.kind().to_string()),
                }
            }
            Ok((_, Kind::Folder)) => Entry::Refused("is a folder, not a file".into()),
            Ok(_) => Entry::Refused("is a FIFO, socket or device, not a file".into()),
            // A folder's dangling symlink does not make every name below it exist.
            Err(Entry::Dangling(_))
                if self.folders.borrow().get(path::parent(wanted)).is_some_and(|folder| folder.is_err()) =>
            {
                Entry::Absent
            }
            Err(entry) => entry,
        }
    }

    fn folder(&self, wanted: &str) -> Result<Vec<String>, String> {
        let resolved = self.folder_at(wanted, 0);
        let real = match &*resolved {
            Ok((real, Kind::Folder)) => real,
            Err(Entry::Unreadable(why)) => return Err(why.clone()),
            _ => return Ok(Vec::new()),
        };
        let mut names = match self.outside(real) {
            Some(outside) => self.list(&outside).map_err(|why| why.to_string())?,
            None => Vec::new(),
        };
        let mounted = self.mounts.iter().filter(|(mount, _)| mount != "/" && path::parent(mount) == real);
        names.extend(
            mounted
                .filter(|(_, outside)| matches!(self.tree.kind(outside), Ok(Kind::File(..))))
                .map(|(mount, _)| path::file_name(mount).into()),
        );
        names.sort();
        names.dedup();
        Ok(names)
    }
}
