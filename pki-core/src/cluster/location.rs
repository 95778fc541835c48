//! Names for a place and for a link that stay the same when the cluster is derived again.

use std::collections::HashSet;
use std::sync::Arc;

use super::Cluster;
use super::model::{FileUse, Link, LinkKind, Place, Target};
use crate::config::kubeconfig::Field;
use crate::config::url::Url;

/// A file of a node, or a value inside a kubeconfig.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Location {
    pub node: usize,
    pub path: Arc<str>,
    pub field: Option<Field>,
}

impl Location {
    pub fn file(node: usize, path: &str) -> Location {
        Location { node, path: path.into(), field: None }
    }
}

impl FileUse {
    pub fn location(&self) -> Location {
        Location { node: self.node, path: self.path.clone(), field: self.field }
    }
}

/// The same link before and after a plan.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LinkId {
    kind: LinkKind,
    client_node: usize,
    client_name: Arc<str>,
    /// Two kubeconfigs of a node may have one file name.
    kubeconfig: Option<Arc<str>>,
    server: ServerId,
    url: Option<Url>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum ServerId {
    Known { node: usize, name: Arc<str> },
    Absent(Arc<str>),
}

impl Link {
    pub fn id(&self) -> LinkId {
        LinkId {
            kind: self.kind,
            client_node: self.client.node,
            client_name: self.client.name.clone(),
            kubeconfig: self.client.kubeconfig.as_ref().map(|file| file.path.clone()),
            server: match &self.target {
                Target::Known(server) => ServerId::Known { node: server.node, name: server.program.name.clone() },
                Target::Absent(name) => ServerId::Absent(name.clone()),
            },
            url: self.dial.as_ref().map(|dial| dial.url.clone()),
        }
    }
}

impl Cluster<'_> {
    /// The certificates and keys of contexts that are for another cluster.
    pub fn foreign_places(&self) -> HashSet<Place> {
        let mut places = HashSet::new();
        for link in self.links.iter().filter(|link| link.is_foreign()) {
            places.extend(link.client.trust.file().map(|file| file.place()));
            if let Some(credential) = &link.client.credential {
                places.extend([credential.cert.place(), credential.key.place()]);
            }
        }
        places
    }
}
