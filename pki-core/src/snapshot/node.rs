//! All that was read from one node.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entry::{Entry, File, Stat};
use super::objects::Objects;
use super::setup::Setup;
use crate::config::path;
use crate::home::ROTATION;
use crate::model::{ObjectName, ObjectRef, Omission, Versions};
use crate::x509::Certificate;

#[derive(Clone, Debug, Default)]
pub(crate) struct Node {
    pub name: Arc<str>,
    pub files: BTreeMap<Arc<str>, Entry>,
    /// The names in each folder; those of subfolders end in a slash.
    pub folders: BTreeMap<Arc<str>, Vec<String>>,
    /// The folders that could not be listed, each with the reason.
    pub unlisted: BTreeMap<Arc<str>, String>,
    /// Where its loose files are. A node that was given as a whole has none.
    pub mounts: Vec<PathMapping>,
    pub facts: Facts,
    pub versions: Versions,
    /// In a bundle, this stands for the node's configuration, whose text is left out.
    pub setup: Option<Arc<Setup>>,
    /// Set if it is no machine, and its files are the keys of Kubernetes objects.
    pub objects: Option<Arc<Objects>>,
}

/// A file or folder of a node that lies under another path on this machine, or in an archive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PathMapping {
    pub on_node: String,
    pub in_tree: String,
}

/// What is known of a node apart from its files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Facts {
    pub host_name: Option<String>,
    pub addresses: Vec<IpAddr>,
    pub processes: Vec<RunningProcess>,
    /// Seconds by which the node's clock is ahead of this machine's.
    pub clock_offset: i64,
    /// Why nothing could be read.
    pub unreachable: Option<String>,
    /// The node itself was read, not a copy, so modes and owners are the real ones.
    pub is_live: bool,
    /// The folders above its files. Only a read for an audit asks for them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub folders: BTreeMap<String, Stat>,
    /// The fingerprint of each certificate that the installer's own state would put on it, by path.
    pub deployed: BTreeMap<String, String>,
    /// The programs that were given with it. If there are any, no others are looked for.
    #[serde(skip)]
    pub stated: Vec<StatedProgram>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stated_by: Option<StatedBy>,
    /// What those programs name, and may exist only on a machine that was not given.
    #[serde(skip)]
    pub not_given: Vec<String>,
    /// What its source could not take in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub omissions: Vec<Omission>,
}

/// How the programs of a node without configuration are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum StatedBy {
    /// The operator gave their command lines.
    Command,
    /// The content of loose files shows which planned server each is for.
    Content,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct StatedProgram {
    /// The name of its executable, such as `etcd`.
    pub executable: String,
    /// What a report calls it, if not that.
    pub name: Option<String>,
    pub arguments: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub working_directory: String,
}

/// A component as `/proc` shows it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RunningProcess {
    pub pid: u32,
    pub command: Vec<String>,
    pub environment: Vec<String>,
    pub working_directory: String,
    /// As in a container that is not on the node's network.
    #[serde(default)]
    pub has_own_network: bool,
}

impl Node {
    /// Whether only some of its files were given, without the root folder above them.
    pub fn is_loose(&self) -> bool {
        !self.mounts.is_empty()
    }

    /// Whether it was given as a whole, by its root folder or over ssh.
    pub fn is_whole(&self) -> bool {
        !self.is_loose() && self.facts.stated_by.is_none()
    }

    /// Whether `path` is one of its loose files, or lies in a folder of those.
    pub fn is_given(&self, path: &str) -> bool {
        let mut mounts = self.mounts.iter();
        mounts.any(|mount| path::below(path, &mount.on_node).is_some())
    }

    pub fn entry(&self, path: &str) -> &Entry {
        self.files.get(path).unwrap_or(&Entry::Absent)
    }

    pub fn file(&self, path: &str) -> Option<&File> {
        self.entry(path).as_file()
    }

    /// The files that exist and could be read, by path.
    pub fn present(&self) -> impl Iterator<Item = (&Arc<str>, &File)> {
        self.files
            .iter()
            .filter_map(|(path, entry)| Some((path, entry.as_file()?)))
    }

    /// The certificates in all its files.
    pub fn certificates(&self) -> impl Iterator<Item = &Certificate> {
        self.present()
            .flat_map(|(_, file)| file.content.material().certificates())
    }

    /// Whether a file may have several names. The keys of objects have one each, and are too many to search.
    pub fn may_have_links(&self) -> bool {
        self.objects.is_none()
    }

    /// The file with this real path, and the first name by which the node knows it.
    pub fn by_real_path(&self, real: &str) -> Option<(&Arc<str>, &File)> {
        if self.may_have_links() {
            return self.present().find(|(_, file)| *file.real == *real);
        }
        let (name, entry) = self.files.get_key_value(real)?;
        Some((name, entry.as_file()?))
    }

    /// The files by which a later run resumes a CA rotation.
    pub fn rotation_records(&self) -> impl Iterator<Item = (&Arc<str>, &File)> {
        self.present()
            .filter(|(name, _)| path::parent(name) == ROTATION)
    }

    /// What `path` stands for, if this node is a cluster's objects.
    pub fn object_at(&self, path: &str) -> Option<ObjectRef> {
        self.objects.as_ref().and_then(|_| ObjectRef::at(path))
    }

    /// `node:path`, or the object, as a message writes it.
    pub fn place(&self, path: &str) -> String {
        match self.object_at(path) {
            Some(object) => object.to_string(),
            None => format!("{}:{}", self.name, self.shown(path)),
        }
    }

    /// The files that are keys of `object`.
    pub fn keys_of(
        &self,
        object: &ObjectName,
    ) -> impl Iterator<Item = (&Arc<str>, &File)> + use<'_> {
        self.below(&object.key_path(""))
    }

    /// The files in `folder` and its subfolders.
    pub fn below(&self, folder: &str) -> impl Iterator<Item = (&Arc<str>, &File)> + use<'_> {
        let prefix: Arc<str> = [folder.trim_end_matches('/'), "/"].concat().into();
        let following = self.files.range(prefix.clone()..);
        let entries = following.take_while(move |(path, _)| path.starts_with(&*prefix));
        entries.filter_map(|(path, entry)| Some((path, entry.as_file()?)))
    }

    /// The path as a report writes it: for a loose file, where the user has it.
    pub fn shown(&self, path: &str) -> String {
        if self.objects.is_some() {
            return path.trim_start_matches('/').into();
        }
        for mount in &self.mounts {
            if let Some(rest) = path::below(path, &mount.on_node) {
                return path::join("/", &format!("{}{rest}", mount.in_tree));
            }
        }
        path.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loose_file_is_shown_where_the_user_has_it() {
        let node = Node {
            mounts: vec![PathMapping {
                on_node: "/etc/pki".into(),
                in_tree: "/home/me/certs".into(),
            }],
            ..Node::default()
        };
        assert_eq!(node.shown("/etc/pki/ca.crt"), "/home/me/certs/ca.crt");
        assert_eq!(node.shown("/etc/pki2/ca.crt"), "/etc/pki2/ca.crt");
    }
}
