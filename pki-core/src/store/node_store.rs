//! One node by name, and the store that holds its files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::interface::{Store, WriteError};
use super::op::Op;
use super::script::{self, ScriptOutput};
use crate::config::path;
use crate::error::{Error, Result};
use crate::model::{Omission, Versions};
use crate::snapshot::{Entry, Facts, Fetched, Interner, Node, Stat, View, Want};

/// Asked before each step of a change. Tests make a chosen step fail by answering true.
type InjectedFault = Arc<dyn Fn() -> bool + Send + Sync>;

/// Every error that it returns names the node.
pub(crate) struct NodeStore {
    pub name: Arc<str>,
    /// What is known of the node before it is read.
    pub facts: Facts,
    pub fault: Option<InjectedFault>,
    store: Box<dyn Store>,
}

impl NodeStore {
    pub fn new(name: &str, facts: Facts, store: impl Store + 'static) -> NodeStore {
        NodeStore {
            name: name.into(),
            facts,
            fault: None,
            store: Box::new(store),
        }
    }

    pub fn is_remote(&self) -> bool {
        self.store.remote_shell().is_some()
    }

    /// Whether private keys, and the journals that hold them, stay on the node.
    pub fn withholds_keys(&self) -> bool {
        self.store.withholds_keys()
    }

    /// The node with all that `explore` asks for. One that cannot be reached has no files, and says why in its facts.
    pub fn gather(&self, interner: &Interner, versions: Versions, explore: &dyn Fn(&View)) -> Node {
        let mut node = self.unread_node();
        node.versions = versions;
        let mut fetched = match self.store.gather(&mut node, interner, explore) {
            Ok(fetched) => fetched,
            Err(error) => {
                let mut node = self.unread_node();
                node.facts.unreachable = Some(error.to_string());
                return node;
            }
        };
        if node.is_loose() && node.facts.stated_by.is_none() {
            excuse_missing_keys(&mut fetched);
        }
        for (path, entry) in &mut fetched.files {
            if entry.is_absent() && node.facts.not_given.iter().any(|other| **other == **path) {
                *entry = Entry::Unseen;
            }
        }
        for omission in misnamed_files(&node, &fetched) {
            // A bundle has them already.
            if !node.facts.omissions.contains(&omission) {
                node.facts.omissions.push(omission);
            }
        }
        fetched.files.retain(|(_, entry)| !entry.is_absent());
        fetched.folders.retain(|_, names| !names.is_empty());
        Node {
            files: fetched.files.into_iter().collect(),
            folders: fetched.folders,
            unlisted: fetched.unlisted,
            ..node
        }
    }

    fn unread_node(&self) -> Node {
        Node {
            name: self.name.clone(),
            facts: self.facts.clone(),
            ..Node::default()
        }
    }

    /// Reads files and folders as they are now. A folder that cannot be listed is an error.
    pub fn fetch(&self, wants: &[Want]) -> Result<Node> {
        let node = self
            .store
            .fetch(wants)
            .map_err(|error| error.within(&self.name))?;
        for want in wants {
            if let Want::Folder(path) = want
                && let Some(why) = node.unlisted.get(path)
            {
                return Err(Error::io(self.place(path), why));
            }
        }
        Ok(node)
    }

    pub fn fetch_files<'p>(&self, paths: impl IntoIterator<Item = &'p str>) -> Result<Node> {
        let wants: Vec<Want> = paths
            .into_iter()
            .map(|path| Want::File(path.into()))
            .collect();
        self.fetch(&wants)
    }

    /// The mode and owner of each folder above the files of `node`, where the store keeps those.
    pub fn folder_stats(&self, node: &Node) -> Result<BTreeMap<String, Stat>> {
        let mut folders = BTreeSet::new();
        for (name, file) in node.present() {
            folders.extend(path::ancestors(name).chain(path::ancestors(&file.real)));
        }
        let stats = self.store.folder_stats(&Vec::from_iter(folders));
        stats.map_err(|error| error.within(&self.name))
    }

    pub fn entry(&self, path: &str) -> Result<Entry> {
        Ok(self.fetch_files([path])?.entry(path).clone())
    }

    /// The names in a folder. One that does not exist has none.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        let mut node = self.fetch(&[Want::Folder(folder.into())])?;
        Ok(node.folders.remove(folder).unwrap_or_default())
    }

    /// `node:path`, as messages write it.
    pub fn place(&self, path: &str) -> String {
        format!("{}:{path}", self.name)
    }

    /// Fails, with the reason, unless the node can be changed.
    pub fn require_writable(&self) -> Result<()> {
        if self.store.is_writable() {
            Ok(())
        } else {
            Err(self.describe(WriteError::ReadOnly))
        }
    }

    /// Carries the steps out in order, and stops at the first that fails.
    pub fn perform(&self, ops: &[Op]) -> Result<()> {
        let mut allowed = ops.len();
        if let Some(fails) = &self.fault {
            allowed = ops.iter().take_while(|_| !fails()).count();
        }
        self.store
            .perform(&ops[..allowed])
            .map_err(|error| self.describe(error))?;
        match ops.get(allowed) {
            Some(op) => Err(Error::io(self.place(op.path()), "injected failure")),
            None => Ok(()),
        }
    }

    /// Keeps other runs of kubepki off the node until [`NodeStore::unlock`], or until this one dies.
    pub fn lock(&self, path: &str) -> Result<()> {
        self.store.lock(path).map_err(|error| self.describe(error))
    }

    pub fn unlock(&self) {
        self.store.unlock();
    }

    fn describe(&self, error: WriteError) -> Error {
        let name = &self.name;
        match error {
            WriteError::ReadOnly => Error::refused(format!(
                "{name} is an archive or a set of loose files, which kubepki never changes: give the node's root folder, or use --export"
            )),
            WriteError::Busy => {
                Error::refused(format!("{name}: another kubepki is changing this node"))
            }
            WriteError::AtPath { path, error } => error.within(self.place(&path)),
            WriteError::Other(error) => error.within(name),
        }
    }

    /// Runs a shell script on the node itself.
    ///
    /// `$KUBEPKI_OWNER` is the process on that node that holds the lock, and ends when kubepki does. Over ssh it is
    /// the connection's shell, so it also ends with the connection. A script is never sent twice: if the connection
    /// is lost while it runs, that is an error, and the next request connects again.
    pub fn shell(&self, script: &str) -> Result<ScriptOutput> {
        match self.store.remote_shell() {
            Some(shell) => shell.run(script).map_err(|error| error.within(&self.name)),
            None if self.facts.is_live => script::run_locally(script),
            None => Err(Error::refused(format!(
                "{} is a copy, not a running node: give ssh://HOST or an inventory, or run kubepki there",
                self.name
            ))),
        }
    }

    /// Runs `script` on the node, with all that `produce` writes as its input. Returns whether it succeeded.
    #[cfg(feature = "live")]
    pub fn feed(&self, script: &str, produce: script::Producer) -> Result<bool> {
        match self.store.remote_shell() {
            Some(shell) => shell.feed(script, produce),
            None => script::feed_locally(script, produce).map_err(|why| Error::from_io("sh", why)),
        }
    }

    /// The way to open a TCP connection from this node, if it is reached over ssh.
    #[cfg(feature = "live")]
    pub fn tunnel(&self, address: &str) -> Option<std::process::Command> {
        Some(self.store.remote_shell()?.tunnel(address))
    }
}

/// The names that were listed, and cannot be asked for since they are not UTF-8. Loose files were surveyed before.
fn misnamed_files(node: &Node, fetched: &Fetched) -> Vec<Omission> {
    let mut omissions = Vec::new();
    for (folder, names) in &fetched.folders {
        for name in names
            .iter()
            .filter(|name| name.contains(char::REPLACEMENT_CHARACTER))
        {
            let path = path::join(folder, name);
            let mut files = fetched.files.iter();
            let was_read =
                files.any(|(other, entry)| **other == *path && entry.as_file().is_some());
            if !was_read
                && !node.is_given(&path)
                && fetched.folders.get(&*path).is_none_or(Vec::is_empty)
            {
                let is_manifest =
                    folder.ends_with("manifests") && !name.starts_with('.') && !name.ends_with('/');
                omissions.push(Omission {
                    may_hide_server: is_manifest
                        || folder.ends_with(".d") && folder.contains("etcd"),
                    ..Omission::new(&path, "its name is not UTF-8")
                });
            }
        }
    }
    omissions
}

/// Loose files without any key were copied without them, so their keys count as unseen and not as lost.
fn excuse_missing_keys(fetched: &mut Fetched) {
    let has_key = fetched
        .files
        .iter()
        .filter_map(|(_, entry)| entry.as_file())
        .any(|file| file.content.material().has_key());
    if has_key {
        return;
    }
    for (path, entry) in &mut fetched.files {
        if entry.is_absent() && path.contains("key") {
            *entry = Entry::Unseen;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::{fs, io};

    use super::*;
    use crate::error::ErrorKind;
    use crate::snapshot::{Content, PathMapping};
    use crate::store::disk::DiskStore;
    use crate::store::memory::MemoryTree;
    use crate::store::read_only::{BundleStore, ReadOnlyStore};

    fn on_disk(root: &tempfile::TempDir) -> NodeStore {
        let store = DiskStore::new(root.path().to_str().unwrap());
        NodeStore::new("cp1", Facts::default(), store)
    }

    #[test]
    fn a_read_only_place_refuses_writes_and_locks() {
        let archive = ReadOnlyStore::of_root(Arc::new(MemoryTree::default()), "/");
        let stores = [
            NodeStore::new("cp1", Facts::default(), archive),
            NodeStore::new("cp1", Facts::default(), BundleStore(Node::default())),
        ];
        for store in stores {
            let write = store.perform(&[Op::Remove("/a".into())]);
            for outcome in [store.require_writable(), write, store.lock("/lock")] {
                let error = outcome.unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Refused);
                assert!(error.to_string().starts_with("cp1 is an archive or"));
            }
        }
    }

    #[test]
    fn steps_stop_at_the_first_failure_which_keeps_its_source() {
        let root = tempfile::tempdir().unwrap();
        let error = on_disk(&root)
            .perform(&[
                Op::make_folder("/etc", 0o755),
                Op::create_private("/etc/first", Content::new("1")),
                Op::create_private("/nowhere/second", Content::new("2")),
                Op::Remove("/etc/first".into()),
            ])
            .unwrap_err();
        assert_eq!(error.to_string(), "cp1:/nowhere/second: entity not found");
        let source: &io::Error = error.source().unwrap().downcast_ref().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::NotFound);
        assert_eq!(fs::read(root.path().join("etc/first")).unwrap(), b"1");
    }

    #[test]
    fn a_locked_node_is_busy() {
        let root = tempfile::tempdir().unwrap();
        let holder = on_disk(&root);
        holder.lock("/lock").unwrap();
        assert_eq!(
            on_disk(&root).lock("/lock").unwrap_err().to_string(),
            "cp1: another kubepki is changing this node"
        );
    }

    #[test]
    fn absent_files_are_dropped_but_keys_that_were_not_copied_are_unseen() {
        let mut tree = MemoryTree::default();
        tree.add_file("/copy/ca.crt", b"text".to_vec());
        let mounts = vec![PathMapping {
            on_node: "/pki".into(),
            in_tree: "/copy".into(),
        }];
        let store = ReadOnlyStore::new(Arc::new(tree), mounts);
        let node = NodeStore::new("cp1", Facts::default(), store).gather(
            &Interner::default(),
            Versions::default(),
            &|view| {
                for path in ["/pki/ca.crt", "/pki/ca.key", "/pki/peer.crt"] {
                    view.entry(path);
                }
            },
        );
        let paths: Vec<&str> = node.files.keys().map(|path| &**path).collect();
        assert_eq!(paths, ["/pki/ca.crt", "/pki/ca.key"]);
        assert!(matches!(node.entry("/pki/ca.key"), Entry::Unseen));
    }
}
