//! Tells what a path that a user gave stands for.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use zeroize::Zeroizing;

use super::bundle::{self, Bundle};
use super::found::Found;
use super::objects::DumpFiles;
use super::{archive, folder, roots};
use crate::config::kubeadm::Topology;
use crate::config::path;
use crate::error::{Error, ErrorKind, Result};
use crate::layout::{LAYOUTS, StateFile};
use crate::snapshot::MAX_FILE_BYTES;
use crate::store::{
    ArchiveBudget, DiskTree, MemoryTree, NodeStore, PathKind, ReadOnlyStore, Tree,
    starts_as_archive,
};

const MAX_STATE_BYTES: u64 = 256 << 20;

pub(super) enum GivenPath {
    ThisMachine,
    /// Those of a root folder, a folder of such folders or of archives, or an archive.
    Nodes(Found),
    Bundle(Box<Bundle>),
    /// The nodes as an installer's state file would leave them.
    State(Vec<NodeStore>),
    Objects(DumpFiles),
    /// Any other file or folder, by its real path.
    Loose(String),
}

/// `topology` names the nodes of an archive that holds only loose files.
pub(super) fn open(given: &Path, topology: &Topology) -> Result<GivenPath> {
    let failed = |why| Error::from_io(given.display(), why);
    let real = real_path(given)?;
    match DiskTree.kind(&real).map_err(failed)? {
        PathKind::Folder if real == "/" => Ok(GivenPath::ThisMachine),
        PathKind::Folder => {
            // A folder that may not be listed must not pass for an empty one.
            fs::read_dir(&real).map_err(failed)?;
            let found =
                folder::on_disk(&real, topology).map_err(|error| error.within(given.display()))?;
            if let Some(found) = found {
                return Ok(GivenPath::Nodes(found));
            }
            Ok(DumpFiles::of_folder(Arc::new(DiskTree), &real)
                .map_or(GivenPath::Loose(real), GivenPath::Objects))
        }
        PathKind::File { size, .. } => {
            open_file(real, size, topology).map_err(|error| error.within(given.display()))
        }
        PathKind::Symlink(_) | PathKind::Special => Err(Error::input(format!(
            "{} is a FIFO, socket or device, not a file",
            given.display()
        ))),
    }
}

/// Absolute, and without symlinks.
pub(super) fn real_path(given: &Path) -> Result<String> {
    let real = fs::canonicalize(given).map_err(|why| Error::from_io(given.display(), why))?;
    real.into_os_string()
        .into_string()
        .map_err(|_| Error::usage(format!("{}: the path is not UTF-8", given.display())))
}

fn open_file(real: String, size: u64, topology: &Topology) -> Result<GivenPath> {
    let is_archive = fs::File::open(&real)
        .and_then(starts_as_archive)
        .map_err(unreadable)?;
    if is_archive || archive::stem(&real).is_some() {
        return open_archive(&real, topology);
    }
    for layout in LAYOUTS {
        if let Some(state) = &layout.state_file
            && real.ends_with(state.suffix)
            && size < MAX_STATE_BYTES
        {
            return open_state(&real, layout.name, state);
        }
    }
    if let Some(files) = DumpFiles::of_file(Arc::new(DiskTree), &real) {
        return Ok(GivenPath::Objects(files));
    }
    if size > MAX_FILE_BYTES {
        return Err(Error::input(format!(
            "is larger than {} MiB",
            MAX_FILE_BYTES >> 20
        )));
    }
    Ok(GivenPath::Loose(real))
}

fn open_archive(real: &str, topology: &Topology) -> Result<GivenPath> {
    let mut budget = ArchiveBudget::default();
    let tree = archive::unpack(&DiskTree, real, &mut budget)?;
    if let Some(bundle) = bundle::open(&tree)? {
        return Ok(GivenPath::Bundle(Box::new(bundle)));
    }
    let tree: Arc<dyn Tree> = Arc::new(tree);
    if roots::find(&*tree, "/", "").nodes.is_empty()
        && let Some(files) = DumpFiles::of_folder(tree.clone(), "/")
    {
        return Ok(GivenPath::Objects(files));
    }
    let found = archive::nodes(tree, path::file_name(real), topology, Some(&mut budget))?;
    Ok(GivenPath::Nodes(found.inside(real)))
}

fn open_state(real: &str, installer: &str, state: &StateFile) -> Result<GivenPath> {
    let bytes = Zeroizing::new(fs::read(real).map_err(unreadable)?);
    let Some(nodes) = (state.read)(&bytes) else {
        return Err(Error::input(format!(
            "is not an {installer} state with certificates"
        )));
    };
    let mut stores = Vec::new();
    for node in nodes {
        let mut tree = MemoryTree::default();
        for (path, content) in node.files {
            tree.add_file(&path, content);
        }
        let store = ReadOnlyStore::of_root(Arc::new(tree), "/");
        stores.push(NodeStore::new(&node.name, node.facts, store));
    }
    Ok(GivenPath::State(stores))
}

fn unreadable(why: io::Error) -> Error {
    Error::wrapping(ErrorKind::Input, why)
}
