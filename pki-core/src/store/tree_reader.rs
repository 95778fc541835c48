//! Reads one node out of a file tree. Symlinks are resolved here, inside the node, never by the system.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use foldhash::HashMap;

use super::tree::{MAX_PATH_BYTES, PathKind, Tree};
use crate::config::path;
use crate::snapshot::{
    Entry, Fetched, File, Interner, MAX_FILE_BYTES, Node, OnDemand, PathMapping, Stat, USUAL_PATHS,
    View, Want,
};

/// Linux's own limit.
const MAX_SYMLINKS: usize = 40;

/// Where a path leads.
pub(super) struct ResolvedPath {
    /// On the node, and without symlinks.
    pub real: String,
    pub kind: PathKind,
}

/// If a path leads nowhere, the entry that says why.
type Resolution = Result<ResolvedPath, Entry>;

enum CachedListing {
    /// Not listed yet, but one name was missing from the folder. A second makes it worth listing.
    MissedOnce,
    Sorted(Vec<String>),
    Failed(io::ErrorKind),
}

/// It remembers folders, so it must not outlive a change to them.
pub(super) struct TreeReader<'a> {
    tree: &'a dyn Tree,
    mounts: &'a [PathMapping],
    interner: &'a Interner,
    /// By the node's path.
    folders: RefCell<HashMap<String, Rc<Resolution>>>,
    /// By the tree's path. Most paths that are asked for do not exist, and one listing answers for a whole folder.
    listings: RefCell<HashMap<String, CachedListing>>,
}

/// The one mapping of a node whose root folder is `root`.
pub(super) fn root_mapping(root: &str) -> Vec<PathMapping> {
    vec![PathMapping {
        on_node: "/".into(),
        in_tree: root.into(),
    }]
}

/// Where `path` leads within the tree, if anywhere.
pub(crate) fn real_path_in(tree: &dyn Tree, path: &str) -> Option<String> {
    let found = TreeReader::new(tree, &root_mapping("/"), &Interner::default()).resolve(path);
    Some(found.ok()?.real)
}

impl<'a> TreeReader<'a> {
    pub fn new(
        tree: &'a dyn Tree,
        mounts: &'a [PathMapping],
        interner: &'a Interner,
    ) -> TreeReader<'a> {
        TreeReader {
            tree,
            mounts,
            interner,
            folders: RefCell::default(),
            listings: RefCell::default(),
        }
    }

    /// A tree answers at once, so one call of `explore` is enough.
    pub fn gather(&self, node: &mut Node, explore: &dyn Fn(&View)) -> Fetched {
        self.folders.borrow_mut().reserve(USUAL_PATHS);
        node.mounts = self.loose_mounts().cloned().collect();
        let view = View::fetching(node, self);
        explore(&view);
        view.into_fetched()
    }

    pub fn fetch(&self, wants: &[Want]) -> Node {
        let mut node = Node::default();
        for want in wants {
            match want {
                Want::File(path) => {
                    node.files.insert(path.clone(), self.file(path));
                }
                Want::Folder(path) => match self.folder(path) {
                    Ok(names) => {
                        node.folders.insert(path.clone(), names);
                    }
                    Err(why) => {
                        node.unlisted.insert(path.clone(), why);
                    }
                },
            }
        }
        node
    }

    fn loose_mounts(&self) -> impl Iterator<Item = &PathMapping> {
        self.mounts.iter().filter(|mount| mount.on_node != "/")
    }

    /// Where the tree keeps a path of the node. `None` if it is outside the loose files that were given.
    pub fn path_in_tree(&self, on_node: &str) -> Option<String> {
        for mount in self.mounts {
            let Some(rest) = path::below(on_node, &mount.on_node) else {
                continue;
            };
            if matches!(rest, "" | "/") {
                return Some(mount.in_tree.clone());
            }
            // `rest` brings its own slash, which a mount at the tree's root would double.
            return Some([mount.in_tree.trim_end_matches('/'), rest].concat());
        }
        None
    }

    /// A missing target is an [`Entry::Dangling`] that holds where it would be.
    pub fn resolve(&self, on_node: &str) -> Resolution {
        self.resolve_after(on_node, 0)
    }

    /// `hops` counts the symlinks that were followed to get here.
    fn resolve_after(&self, on_node: &str, hops: usize) -> Resolution {
        if on_node == "/" {
            return Ok(folder_at("/".into()));
        }
        let name = path::file_name(on_node);
        let parent = self.resolve_folder(path::parent(on_node), hops);
        let parent = match &*parent {
            Ok(found) if matches!(found.kind, PathKind::Folder) => &found.real,
            Ok(_) => return Err(Entry::Absent),
            Err(Entry::Dangling(target)) => {
                return Err(Entry::Dangling(path::join(target, name).into()));
            }
            Err(other) => return Err(other.clone()),
        };
        if name == ".." {
            return Ok(folder_at(path::parent(parent).into()));
        }
        self.resolve_last_part(path::join(parent, name), hops)
    }

    /// The folders above `real` hold no symlink.
    fn resolve_last_part(&self, real: String, hops: usize) -> Resolution {
        let Some(in_tree) = self.path_in_tree(&real) else {
            let is_above_a_mount = self
                .mounts
                .iter()
                .any(|mount| path::below(&mount.on_node, &real).is_some());
            if is_above_a_mount {
                return Ok(folder_at(real));
            }
            return Err(Entry::Unseen);
        };
        match self.kind(&in_tree) {
            Ok(PathKind::Symlink(_)) if hops >= MAX_SYMLINKS => Err(Entry::symlink_loop()),
            Ok(PathKind::Symlink(target)) => {
                let target = path::join(path::parent(&real), &target);
                match self.resolve_after(&target, hops + 1) {
                    Err(Entry::Absent) => Err(Entry::Dangling(target.into())),
                    other => other,
                }
            }
            Ok(kind) => Ok(ResolvedPath { real, kind }),
            Err(error) => match error.kind() {
                io::ErrorKind::NotFound
                | io::ErrorKind::NotADirectory
                | io::ErrorKind::InvalidInput => Err(Entry::Absent),
                other => Err(Entry::Unreadable(other.to_string())),
            },
        }
    }

    fn resolve_folder(&self, on_node: &str, hops: usize) -> Rc<Resolution> {
        if let Some(known) = self.folders.borrow().get(on_node) {
            return known.clone();
        }
        if on_node.len() > MAX_PATH_BYTES {
            return Rc::new(Err(Entry::Refused("has too long a path".into())));
        }
        // Most paths lie deep in a folder of some other installer. It is enough to remember the topmost.
        if on_node != "/" {
            let parent = self.resolve_folder(path::parent(on_node), hops);
            if matches!(*parent, Err(Entry::Absent)) {
                return parent;
            }
        }
        let found = Rc::new(self.resolve_after(on_node, hops));
        self.folders
            .borrow_mut()
            .insert(on_node.into(), found.clone());
        found
    }

    /// [`Tree::kind`], answered from the folder's listing where that can be done.
    fn kind(&self, in_tree: &str) -> io::Result<PathKind> {
        let folder = path::parent(in_tree);
        let name = path::file_name(in_tree);
        if let Some(CachedListing::Sorted(names)) = self.listings.borrow().get(folder) {
            if name.is_empty() || position(names, name).is_ok() {
                return self.tree.kind(in_tree);
            }
            let as_subfolder = |other: &String| other.bytes().cmp(name.bytes().chain([b'/']));
            if names.binary_search_by(as_subfolder).is_ok() {
                return Ok(PathKind::Folder);
            }
            return Err(io::ErrorKind::NotFound.into());
        }
        let found = self.tree.kind(in_tree);
        if matches!(&found, Err(why) if why.kind() == io::ErrorKind::NotFound) {
            self.note_miss(folder);
        }
        found
    }

    fn note_miss(&self, folder: &str) {
        let has_missed_before = self.listings.borrow().contains_key(folder);
        if has_missed_before {
            // Only the cached listing is wanted.
            let _ = self.sorted_names(folder);
        } else {
            self.listings
                .borrow_mut()
                .insert(folder.into(), CachedListing::MissedOnce);
        }
    }

    fn sorted_names(&self, in_tree: &str) -> Result<Vec<String>, io::ErrorKind> {
        let mut listings = self.listings.borrow_mut();
        match listings.get(in_tree) {
            Some(CachedListing::Sorted(names)) => return Ok(names.clone()),
            Some(CachedListing::Failed(why)) => return Err(*why),
            Some(CachedListing::MissedOnce) | None => {}
        }
        match self.tree.names(in_tree) {
            Ok(mut names) => {
                names.sort();
                listings.insert(in_tree.into(), CachedListing::Sorted(names.clone()));
                Ok(names)
            }
            Err(error) => {
                listings.insert(in_tree.into(), CachedListing::Failed(error.kind()));
                Err(error.kind())
            }
        }
    }

    fn read_file(&self, real: String, stat: Stat, size: u64) -> Entry {
        if size > MAX_FILE_BYTES {
            return Entry::too_large();
        }
        let in_tree = self.path_in_tree(&real).unwrap_or_default();
        match self.tree.read(&in_tree, size) {
            Ok(bytes) if bytes.len() as u64 > MAX_FILE_BYTES => Entry::too_large(),
            Ok(bytes) => Entry::File(File {
                real: real.into(),
                content: self.interner.intern(bytes),
                stat,
            }),
            Err(error) => Entry::Unreadable(error.kind().to_string()),
        }
    }

    fn is_broken_folder(&self, on_node: &str) -> bool {
        let folders = self.folders.borrow();
        folders.get(on_node).is_some_and(|folder| folder.is_err())
    }
}

impl OnDemand for TreeReader<'_> {
    fn file(&self, on_node: &str) -> Entry {
        match self.resolve(on_node) {
            Ok(ResolvedPath { real, kind }) => match kind {
                PathKind::File { stat, size } => self.read_file(real, stat, size),
                PathKind::Folder => Entry::folder(),
                PathKind::Symlink(_) | PathKind::Special => Entry::special_file(),
            },
            // Below a folder that is a dangling symlink, a name is absent and not dangling itself.
            Err(Entry::Dangling(_)) if self.is_broken_folder(path::parent(on_node)) => {
                Entry::Absent
            }
            Err(entry) => entry,
        }
    }

    fn folder(&self, on_node: &str) -> Result<Vec<String>, String> {
        let resolved = self.resolve_folder(on_node, 0);
        let real = match &*resolved {
            Ok(found) if matches!(found.kind, PathKind::Folder) => &found.real,
            Err(Entry::Unreadable(why)) => return Err(why.clone()),
            _ => return Ok(Vec::new()),
        };
        let mut names = match self.path_in_tree(real) {
            Some(in_tree) => self.sorted_names(&in_tree).map_err(|why| why.to_string())?,
            None => Vec::new(),
        };
        // Loose files that were given one by one belong to the folder too.
        for mount in self.loose_mounts() {
            let name = path::file_name(&mount.on_node);
            if path::parent(&mount.on_node) == real
                && matches!(self.tree.kind(&mount.in_tree), Ok(PathKind::File { .. }))
                && let Err(index) = position(&names, name)
            {
                names.insert(index, name.into());
            }
        }
        Ok(names)
    }
}

fn folder_at(real: String) -> ResolvedPath {
    ResolvedPath {
        real,
        kind: PathKind::Folder,
    }
}

/// Where `name` is, or else where it belongs.
fn position(sorted: &[String], name: &str) -> Result<usize, usize> {
    sorted.binary_search_by(|other| other.as_str().cmp(name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::memory::MemoryTree;

    fn tree() -> MemoryTree {
        let mut tree = MemoryTree::default();
        for path in ["/secret", "/cp1/secret", "/cp1/etc/c", "/cp1/etc/a", "/b"] {
            tree.add_file(path, path.into());
        }
        for (path, target) in [
            ("/cp1/etc/absolute", "/secret"),
            ("/cp1/etc/upward", "../../../secret"),
            ("/cp1/etc/dangling", "gone"),
            ("/cp1/etc/loop", "loop"),
        ] {
            tree.add(path.into(), PathKind::Symlink(target.into()), Vec::new());
        }
        tree
    }

    fn mapping(on_node: &str, in_tree: &str) -> PathMapping {
        PathMapping {
            on_node: on_node.into(),
            in_tree: in_tree.into(),
        }
    }

    fn with_reader(mounts: &[PathMapping], test: impl Fn(&TreeReader)) {
        test(&TreeReader::new(&tree(), mounts, &Interner::default()));
    }

    #[test]
    fn a_symlink_never_leads_out_of_the_node() {
        with_reader(&root_mapping("/cp1"), |reader| {
            for path in ["/etc/absolute", "/etc/upward"] {
                let entry = reader.file(path);
                let file = entry.as_file().unwrap();
                assert_eq!(&*file.real, "/secret");
                assert_eq!(file.content.bytes(), b"/cp1/secret");
            }
        });
    }

    #[test]
    fn each_way_of_not_being_a_file_is_told_apart() {
        with_reader(&root_mapping("/cp1"), |reader| {
            for (path, expected) in [
                ("/etc/dangling", r#"Dangling("/etc/gone")"#),
                ("/etc/dangling/below", "Absent"),
                ("/etc/loop", r#"Refused("is a loop of symlinks")"#),
                ("/etc", r#"Refused("is a folder, not a file")"#),
                ("/etc/a/below", "Absent"),
                ("/etc/none", "Absent"),
            ] {
                assert_eq!(format!("{:?}", reader.file(path)), expected, "{path}");
            }
        });
    }

    #[test]
    fn paths_in_the_tree_have_no_stray_slash() {
        with_reader(&root_mapping("/"), |reader| {
            assert_eq!(reader.path_in_tree("/").unwrap(), "/");
            assert_eq!(reader.path_in_tree("/etc").unwrap(), "/etc");
        });
        with_reader(&root_mapping("/cp1"), |reader| {
            assert_eq!(reader.path_in_tree("/").unwrap(), "/cp1");
            assert_eq!(reader.path_in_tree("/etc").unwrap(), "/cp1/etc");
        });
    }

    #[test]
    fn loose_files_are_listed_in_order_and_all_else_is_unseen() {
        let mounts = [
            mapping("/pki/b", "/b"),
            mapping("/pki/c", "/cp1/etc/c"),
            mapping("/pki", "/cp1/etc"),
        ];
        with_reader(&mounts, |reader| {
            assert_eq!(
                reader.folder("/pki").unwrap(),
                ["a", "absolute", "b", "c", "dangling", "loop", "upward"]
            );
            assert!(matches!(reader.file("/etc/hosts"), Entry::Unseen));
        });
    }
}
