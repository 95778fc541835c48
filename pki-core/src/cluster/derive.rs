//! The cluster that a snapshot shows.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::components::Redirect;
use super::file_use::{Credential, FileUse};
use super::link::ClusterLink;
use super::links::{self, NodeProblem};
use super::machine::Machine;
use super::objects;
use super::problem::{Problem, ProblemKind};
use crate::layout::Manager;
use crate::model::Location;
use crate::snapshot::objects::Objects;
use crate::snapshot::{Node, Snapshot, View};

/// Starting threads costs more than reading fewer nodes than this.
const NODES_WORTH_THREADS: usize = 8;

pub(crate) struct Cluster<'s> {
    pub snapshot: &'s Snapshot,
    /// In the order of the snapshot's nodes.
    pub machines: Vec<Machine>,
    pub links: Vec<ClusterLink>,
    /// Faults that only the comparison of nodes shows.
    pub problems: Vec<NodeProblem>,
    pub assumptions: BTreeSet<String>,
    pub(super) indices: Indices,
}

/// These spare a search through the whole fleet for each faulty worker. Each is made when it is first needed.
#[derive(Default)]
pub(super) struct Indices {
    control_planes: OnceLock<Vec<usize>>,
    /// For each node, the links on which it presents a certificate.
    links_by_presenter: OnceLock<Vec<Vec<usize>>>,
    foreign_locations: OnceLock<HashSet<Location>>,
}

impl<'s> Cluster<'s> {
    pub fn derive(snapshot: &'s Snapshot) -> Cluster<'s> {
        if let [node] = &snapshot.nodes[..]
            && let Some(objects) = &node.objects
        {
            return objects::derive(snapshot, objects);
        }
        let read = |(index, node)| Machine::read(&View::of(node), index, &snapshot.topology);
        let machines = if snapshot.nodes.len() < NODES_WORTH_THREADS {
            snapshot.nodes.iter().enumerate().map(read).collect()
        } else {
            snapshot.nodes.par_iter().enumerate().map(read).collect()
        };
        Cluster::link(snapshot, machines)
    }

    /// The cluster as it would be if some settings of its first node named other files.
    pub fn derive_redirected(snapshot: &'s Snapshot, redirects: &[Redirect]) -> Cluster<'s> {
        let mut machines = Vec::new();
        for (index, node) in snapshot.nodes.iter().enumerate() {
            let redirects = if index == 0 { redirects } else { &[] };
            let view = View::of(node);
            let topology = &snapshot.topology;
            machines.push(Machine::read_redirected(&view, index, topology, redirects));
        }
        Cluster::link(snapshot, machines)
    }

    fn link(snapshot: &'s Snapshot, machines: Vec<Machine>) -> Cluster<'s> {
        let found = links::find(snapshot, &machines);
        Cluster {
            snapshot,
            machines,
            links: found.links,
            problems: found.problems,
            assumptions: found.assumptions,
            indices: Indices::default(),
        }
    }

    /// What was read from the node with this index.
    pub fn node(&self, index: usize) -> &'s Node {
        &self.snapshot.nodes[index]
    }

    /// Set if this is the cluster of a snapshot [of objects](Snapshot::of_objects).
    pub fn objects(&self) -> Option<&'s Objects> {
        self.snapshot.nodes.first()?.objects.as_deref()
    }

    /// A system that owns the CAs, and the file that shows it.
    pub fn manager(&self) -> Option<(&'static Manager, String)> {
        self.machines.iter().find_map(|machine| {
            let manager = machine.manager?;
            let (folder, file) = manager.marker;
            Some((manager, format!("{} has {folder}/{file}", machine.name)))
        })
    }

    pub fn control_planes(&self) -> impl Iterator<Item = &Machine> {
        let nodes = self.indices.control_planes.get_or_init(|| {
            let nodes = 0..self.machines.len();
            nodes
                .filter(|node| self.machines[*node].is_control_plane())
                .collect()
        });
        nodes.iter().map(|node| &self.machines[*node])
    }

    /// The links on which either end presents a certificate that lies on `node`.
    pub fn links_presented_by(&self, node: usize) -> impl Iterator<Item = &ClusterLink> {
        let by_node = self.indices.links_by_presenter.get_or_init(|| {
            let mut by_node = vec![Vec::new(); self.machines.len()];
            for (index, link) in self.links.iter().enumerate() {
                for pair in link
                    .client
                    .credential
                    .iter()
                    .chain(link.server_credential())
                {
                    let links = &mut by_node[pair.node()];
                    if links.last() != Some(&index) {
                        links.push(index);
                    }
                }
            }
            by_node
        });
        by_node[node].iter().map(|index| &self.links[*index])
    }

    pub fn credentials(&self) -> impl Iterator<Item = &Arc<Credential>> {
        let machines = self.machines.iter();
        machines.flat_map(|machine| &machine.credentials)
    }

    /// The credentials that are no CA's.
    pub fn leaf_credentials(&self) -> impl Iterator<Item = &Arc<Credential>> {
        self.credentials().filter(|pair| !pair.is_signer())
    }

    pub fn files(&self) -> impl Iterator<Item = &Arc<FileUse>> {
        self.machines.iter().flat_map(|machine| &machine.files)
    }

    /// Every CA file.
    pub fn pools(&self) -> impl Iterator<Item = &Arc<FileUse>> {
        self.machines.iter().flat_map(Machine::pools)
    }

    /// The CA files on which the cluster depends.
    pub fn needed_pools(&self) -> impl Iterator<Item = &Arc<FileUse>> {
        self.pools().filter(|file| !file.is_optional)
    }

    /// Whether every node and every needed file could be read, and no server was left out.
    pub fn is_complete(&self) -> bool {
        let is_unread = |problem: &Problem| problem.kind == ProblemKind::Unreadable;
        for machine in &self.machines {
            let mut of_files = machine.files.iter().flat_map(|file| &file.problem);
            let facts = &self.node(machine.index).facts;
            let mut omissions = facts.omissions.iter().chain(&machine.omissions);
            if facts.unreachable.is_some()
                || omissions.any(|omission| omission.may_hide_server)
                || machine.problems.iter().any(is_unread)
                || of_files.any(is_unread)
            {
                return false;
            }
        }
        true
    }

    /// Whether a certificate or key at this real location belongs to a context for another cluster.
    pub fn is_foreign(&self, real: &Location) -> bool {
        let foreign = &self.indices.foreign_locations;
        foreign
            .get_or_init(|| self.foreign_locations())
            .contains(real)
    }

    fn foreign_locations(&self) -> HashSet<Location> {
        let mut locations = HashSet::new();
        for link in self
            .links
            .iter()
            .filter(|link| link.is_foreign() && !link.client.is_aside())
        {
            if let Some(file) = link.client.trust.file() {
                locations.insert(file.real_location());
            }
            if let Some(credential) = &link.client.credential {
                locations.insert(credential.cert.real_location());
                locations.insert(credential.key.real_location());
            }
        }
        locations
    }

    /// `node:path`, as a report writes it.
    pub fn locate(&self, location: &Location) -> String {
        self.node(location.node).place(&location.path)
    }
}
