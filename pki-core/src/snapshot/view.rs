//! Reads a node whose files are not all at hand yet. Only its configuration says which files matter.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::content::Content;
use super::entry::Entry;
use super::node::Node;

/// An API server's manifest, the longest file that starts a program, is a twentieth of this.
const MAX_LAUNCHER_BYTES: usize = 128 << 10;

/// How many paths to make room for. Even a worker is asked for about as many, since every installer's marks are tried.
pub(crate) const USUAL_PATHS: usize = 100;

/// Something that a node has not been asked for yet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Want {
    File(Arc<str>),
    Folder(Arc<str>),
}

/// A source that is quick enough to be asked for one path at a time.
pub(crate) trait OnDemand {
    fn file(&self, path: &str) -> Entry;
    /// A folder that does not exist is empty. The error says why one could not be listed.
    fn folder(&self, path: &str) -> Result<Vec<String>, String>;
}

/// What a source gave, absent files included. The fields are those of a [`Node`].
pub(crate) struct Fetched {
    pub files: Vec<(Arc<str>, Entry)>,
    pub folders: BTreeMap<Arc<str>, Vec<String>>,
    pub unlisted: BTreeMap<Arc<str>, String>,
}

impl Fetched {
    pub fn take_from(node: &mut Node) -> Fetched {
        Fetched {
            files: std::mem::take(&mut node.files).into_iter().collect(),
            folders: std::mem::take(&mut node.folders),
            unlisted: std::mem::take(&mut node.unlisted),
        }
    }
}

/// A node as its readers see it.
pub(crate) struct View<'a> {
    pub node: &'a Node,
    lack: Lack<'a>,
    files: RefCell<HashMap<Arc<str>, Entry>>,
    folders: RefCell<HashMap<Arc<str>, Vec<String>>>,
    unlisted: RefCell<BTreeMap<Arc<str>, String>>,
    wants: RefCell<Vec<Want>>,
}

/// What becomes of a path that the node lacks.
#[derive(Clone, Copy)]
enum Lack<'a> {
    Absent,
    Noted,
    Fetched(&'a dyn OnDemand),
}

impl<'a> View<'a> {
    /// A node that has been read. What it lacks does not exist.
    pub fn of(node: &'a Node) -> View<'a> {
        View {
            node,
            lack: Lack::Absent,
            files: RefCell::default(),
            folders: RefCell::default(),
            unlisted: RefCell::default(),
            wants: RefCell::default(),
        }
    }

    /// What the node lacks seems absent for now, and is noted for the next batch.
    pub fn noting(node: &'a Node) -> View<'a> {
        View {
            lack: Lack::Noted,
            ..View::of(node)
        }
    }

    /// What the node lacks is fetched on the spot, and only once, so that all readers get the same answer.
    pub fn fetching(node: &'a Node, source: &'a dyn OnDemand) -> View<'a> {
        View {
            lack: Lack::Fetched(source),
            files: HashMap::with_capacity(USUAL_PATHS).into(),
            folders: HashMap::with_capacity(USUAL_PATHS).into(),
            ..View::of(node)
        }
    }

    pub fn entry(&self, path: &str) -> Entry {
        if let Some(entry) = self.node.files.get(path) {
            return entry.clone();
        }
        if let Some(objects) = &self.node.objects {
            return if objects.is_known_to_lack(path) {
                Entry::Absent
            } else {
                Entry::Unseen
            };
        }
        match self.lack {
            Lack::Absent => Entry::Absent,
            Lack::Noted => {
                self.wants.borrow_mut().push(Want::File(path.into()));
                Entry::Absent
            }
            Lack::Fetched(source) => self.fetch_file(source, path),
        }
    }

    fn fetch_file(&self, source: &dyn OnDemand, path: &str) -> Entry {
        let mut files = self.files.borrow_mut();
        if let Some(entry) = files.get(path) {
            return entry.clone();
        }
        let entry = source.file(path);
        files.insert(path.into(), entry.clone());
        entry
    }

    pub fn content(&self, path: &str) -> Option<Arc<Content>> {
        self.entry(path).content()
    }

    /// A unit, manifest, script or environment file.
    pub fn launcher(&self, path: &str) -> Entry {
        match self.entry(path) {
            Entry::File(file) if file.content.bytes().len() > MAX_LAUNCHER_BYTES => {
                Entry::Unreadable(format!(
                    "it is larger than {} KiB, the limit for a file that starts a program",
                    MAX_LAUNCHER_BYTES >> 10
                ))
            }
            entry => entry,
        }
    }

    pub fn exists(&self, path: &str) -> bool {
        !matches!(self.entry(path), Entry::Absent | Entry::Unseen)
    }

    /// A folder that cannot be listed gives no names, and ends up in [`Node::unlisted`].
    pub fn list(&self, folder: &str) -> Vec<String> {
        if self.node.unlisted.contains_key(folder) {
            return Vec::new();
        }
        if let Some(names) = self.node.folders.get(folder) {
            return names.clone();
        }
        match self.lack {
            Lack::Absent => Vec::new(),
            Lack::Noted => {
                self.wants.borrow_mut().push(Want::Folder(folder.into()));
                Vec::new()
            }
            Lack::Fetched(source) => self.fetch_folder(source, folder),
        }
    }

    fn fetch_folder(&self, source: &dyn OnDemand, folder: &str) -> Vec<String> {
        let mut folders = self.folders.borrow_mut();
        if let Some(names) = folders.get(folder) {
            return names.clone();
        }
        let names = source.folder(folder).unwrap_or_else(|why| {
            self.unlisted.borrow_mut().insert(folder.into(), why);
            Vec::new()
        });
        folders.insert(folder.into(), names.clone());
        names
    }

    /// What a [fetching](View::fetching) view got.
    pub fn into_fetched(self) -> Fetched {
        let folders = self.folders.into_inner().into_iter();
        Fetched {
            files: self.files.into_inner().into_iter().collect(),
            folders: folders.filter(|(_, names)| !names.is_empty()).collect(),
            unlisted: self.unlisted.into_inner(),
        }
    }

    /// What a [noting](View::noting) view was asked for in vain, each once.
    pub fn into_wants(self) -> Vec<Want> {
        let mut wants = self.wants.into_inner();
        wants.sort();
        wants.dedup();
        wants
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[derive(Default)]
    struct ClosedSource {
        reads: Cell<usize>,
    }

    impl OnDemand for ClosedSource {
        fn file(&self, _: &str) -> Entry {
            self.reads.set(self.reads.get() + 1);
            Entry::Absent
        }

        fn folder(&self, _: &str) -> Result<Vec<String>, String> {
            Err("permission denied".into())
        }
    }

    #[test]
    fn each_lack_is_noted_once() {
        let mut node = Node::default();
        node.files.insert("/known".into(), Entry::Absent);
        node.unlisted.insert("/closed".into(), "denied".into());
        let view = View::noting(&node);
        for path in ["/b", "/known", "/a", "/b"] {
            assert!(!view.exists(path));
        }
        assert!(view.list("/etc").is_empty());
        assert!(view.list("/closed").is_empty());
        assert_eq!(
            view.into_wants(),
            [
                Want::File("/a".into()),
                Want::File("/b".into()),
                Want::Folder("/etc".into())
            ]
        );
    }

    #[test]
    fn a_source_is_asked_once_for_a_file_and_its_refusals_are_kept() {
        let node = Node::default();
        let source = ClosedSource::default();
        let view = View::fetching(&node, &source);
        view.entry("/a");
        view.entry("/a");
        assert!(view.list("/etc").is_empty());
        let fetched = view.into_fetched();
        assert_eq!(source.reads.get(), 1);
        assert_eq!(fetched.files.len(), 1);
        assert_eq!(fetched.unlisted["/etc"], "permission denied");
    }
}
