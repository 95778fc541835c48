//! Where a certificate, a key or a setting lives.

use std::sync::Arc;

/// A file of a node, or a key of a Kubernetes object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Location {
    /// The index of the node in the snapshot.
    pub node: usize,
    /// The path of the file, or [that of the object's key](super::ObjectName::key_path). It is empty for a node as a whole.
    pub path: Arc<str>,
    /// If the file is a kubeconfig, the value inside it.
    pub field: Option<Field>,
}

impl Location {
    pub fn file(node: usize, path: impl Into<Arc<str>>) -> Location {
        Location {
            node,
            path: path.into(),
            field: None,
        }
    }

    pub fn whole_node(node: usize) -> Location {
        Location::file(node, "")
    }

    pub fn is_whole_node(&self) -> bool {
        self.path.is_empty()
    }

    /// The file around it, if it is a value inside a kubeconfig.
    pub fn whole_file(&self) -> Location {
        Location {
            field: None,
            ..self.clone()
        }
    }

    pub fn with_path(&self, path: impl Into<Arc<str>>) -> Location {
        Location {
            path: path.into(),
            ..self.clone()
        }
    }

    pub fn on_node(&self, node: usize) -> Location {
        Location {
            node,
            ..self.clone()
        }
    }
}

/// One of the three things that a kubeconfig embeds or refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Field {
    Authority,
    Certificate,
    Key,
}

impl Field {
    pub const ALL: [Field; 3] = [Field::Authority, Field::Certificate, Field::Key];

    /// The key under which a kubeconfig names a file.
    pub fn path_key(self) -> &'static str {
        self.data_key().trim_end_matches("-data")
    }

    /// The key under which a kubeconfig embeds the value.
    pub fn data_key(self) -> &'static str {
        match self {
            Field::Authority => "certificate-authority-data",
            Field::Certificate => "client-certificate-data",
            Field::Key => "client-key-data",
        }
    }
}
