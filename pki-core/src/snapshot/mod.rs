//! Plain data: what was read from each node.

mod content;
mod entry;
mod node;
pub(crate) mod objects;
pub(crate) mod setup;
mod view;

use std::sync::Arc;

pub(crate) use self::content::{Content, Interner};
pub(crate) use self::entry::{Entry, File, MAX_FILE_BYTES, Stat};
pub(crate) use self::node::{Facts, Node, PathMapping, RunningProcess, StatedBy, StatedProgram};
use self::objects::ControlPlane;
pub(crate) use self::view::{Fetched, OnDemand, USUAL_PATHS, View, Want};
use crate::config::kubeadm::Topology;
use crate::model::Omission;
use crate::x509::Authority;

/// The files that matter on every node of a cluster, as they were when [`Sources::read`](crate::Sources::read)
/// read them. Everything that kubepki concludes is a function of this and a time.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub(crate) nodes: Vec<Node>,
    /// The Kubernetes objects, as a node of their own. They are judged after the others, and apart from them.
    pub(crate) objects: Option<Node>,
    /// Only in a snapshot [of objects](Snapshot::of_objects).
    pub(crate) control_plane: Option<Arc<ControlPlane>>,
    pub(crate) topology: Topology,
    /// CAs whose keys are with the caller.
    pub(crate) signers: Vec<Authority>,
    /// What the sources named, and is no node.
    pub(crate) omissions: Vec<Omission>,
}

impl Snapshot {
    /// The names of the nodes, in the order of every report.
    pub fn node_names(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().map(|node| &*node.name)
    }

    /// A snapshot of these nodes alone, in this order.
    pub(crate) fn only(&self, nodes: &[usize]) -> Snapshot {
        Snapshot {
            nodes: nodes
                .iter()
                .map(|index| self.nodes[*index].clone())
                .collect(),
            objects: self.objects.clone(),
            control_plane: None,
            topology: self.topology.clone(),
            signers: self.signers.clone(),
            omissions: Vec::new(),
        }
    }

    /// A snapshot whose one node is this one's objects.
    pub(crate) fn of_objects(&self, control_plane: Option<ControlPlane>) -> Option<Snapshot> {
        Some(Snapshot {
            nodes: vec![self.objects.clone()?],
            control_plane: control_plane.map(Arc::new),
            signers: self.signers.clone(),
            ..Snapshot::default()
        })
    }

    /// Each file that was read, as the node and the path that [`Snapshot::expose_file`] takes.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        let nodes = self.nodes.iter().chain(&self.objects);
        nodes.flat_map(|node| node.present().map(|(path, _)| (&*node.name, &**path)))
    }

    /// The content of a file that was read, by the path that its node uses. It may hold a private key.
    pub fn expose_file(&self, node: &str, path: &str) -> Option<&[u8]> {
        let named = self
            .nodes
            .iter()
            .chain(&self.objects)
            .find(|other| &*other.name == node)?;
        Some(named.file(path)?.content.bytes())
    }
}
