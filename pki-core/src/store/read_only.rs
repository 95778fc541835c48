//! The places that kubepki never changes: archives, loose files and bundles.

use std::sync::Arc;

use super::interface::Store;
use super::tree::Tree;
use super::tree_reader::{TreeReader, root_mapping};
use crate::error::Result;
use crate::snapshot::{Fetched, Interner, Node, PathMapping, View, Want};

/// A node in an archive or in memory, or one made of loose files.
pub(crate) struct ReadOnlyStore {
    tree: Arc<dyn Tree>,
    mounts: Vec<PathMapping>,
}

impl ReadOnlyStore {
    /// Where two of `mounts` cover a path, the first counts.
    pub fn new(tree: Arc<dyn Tree>, mounts: Vec<PathMapping>) -> ReadOnlyStore {
        ReadOnlyStore { tree, mounts }
    }

    /// The node whose root folder is `root`.
    pub fn of_root(tree: Arc<dyn Tree>, root: &str) -> ReadOnlyStore {
        ReadOnlyStore::new(tree, root_mapping(root))
    }
}

impl Store for ReadOnlyStore {
    fn gather(
        &self,
        node: &mut Node,
        interner: &Interner,
        explore: &dyn Fn(&View),
    ) -> Result<Fetched> {
        Ok(TreeReader::new(&*self.tree, &self.mounts, interner).gather(node, explore))
    }

    fn fetch(&self, wants: &[Want]) -> Result<Node> {
        Ok(TreeReader::new(&*self.tree, &self.mounts, &Interner::default()).fetch(wants))
    }
}

/// A node of a support bundle. It was gathered when the bundle was made, and nothing more can be read.
pub(crate) struct BundleStore(pub Node);

impl Store for BundleStore {
    fn gather(&self, node: &mut Node, _: &Interner, _: &dyn Fn(&View)) -> Result<Fetched> {
        *node = self.0.clone();
        Ok(Fetched::take_from(node))
    }

    fn fetch(&self, _: &[Want]) -> Result<Node> {
        Ok(self.0.clone())
    }
}
