//! Nodes, components, credentials and links, derived from a snapshot.

mod api_links;
mod components;
mod discover;
mod etcd_links;
mod files;
mod known;
mod location;
mod machine;
mod membership;
mod model;
mod presets;
mod program;
mod purpose;
mod route;
pub(crate) mod setup;
mod units;
mod unlisted;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

pub(crate) use api_links::first_address;
pub(crate) use files::Redirect;
pub(crate) use location::{LinkId, Location};
pub(crate) use membership::Membership;
pub use model::LinkKind;
pub(crate) use model::{
    Client, Credential, Demand, Dial, FileUse, Holds, Identity, Link, Place, Problem, Server, Target, Trust, Weight,
};
pub(crate) use program::{Launch, Program};
pub(crate) use purpose::Purpose;
pub use purpose::Realm;
use rayon::prelude::*;
#[cfg(feature = "live")]
pub(crate) use route::is_localhost;
#[cfg(feature = "live")]
pub(crate) use units::find as find_units;

use crate::config::balancer::Balancer;
use crate::config::hosts::Hosts;
use crate::layout::{Layout, Manager, Role};
use crate::snapshot::{Snapshot, View};
use crate::x509::Host;

pub(crate) struct Cluster<'s> {
    pub snapshot: &'s Snapshot,
    /// In the order of the snapshot's nodes.
    pub machines: Vec<Machine>,
    pub links: Vec<Link>,
    /// Faults that only the comparison of nodes shows, each with its node.
    pub problems: Vec<(usize, Problem)>,
    pub assumptions: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Machine {
    pub index: usize,
    pub name: Arc<str>,
    /// The name under which its kubelet registers.
    pub node_name: Arc<str>,
    pub knows_node_name: bool,
    /// Its names and addresses, surest first.
    pub names: Vec<Host>,
    pub planned_address: Option<Host>,
    pub floating: Vec<Host>,
    pub hosts: Arc<Hosts>,
    pub asks_dns: bool,
    pub layouts: Vec<&'static Layout>,
    #[cfg_attr(not(feature = "live"), allow(dead_code, reason = "only a rotation asks"))]
    pub manager: Option<&'static Manager>,
    pub programs: Vec<Arc<Program>>,
    pub etcd: Vec<EtcdMember>,
    pub api: Option<Box<ApiServer>>,
    pub kubelet: Option<Kubelet>,
    /// Each with its endpoints; none means every member.
    pub etcd_clients: Vec<(Arc<Client>, Vec<Dial>)>,
    pub api_clients: Vec<(Arc<Client>, Option<Arc<Dial>>, Weight)>,
    pub token_signers: Vec<Arc<Client>>,
    /// The CA file that the controller manager hands to pods.
    pub pod_trust: Option<Arc<FileUse>>,
    pub balancers: Vec<Balancer>,
    pub files: Vec<Arc<FileUse>>,
    pub credentials: Vec<Arc<Credential>>,
    /// Files that may hold certificates or keys, and that no setting names.
    pub others: Vec<Arc<str>>,
    pub problems: Vec<Problem>,
    /// The programs that an earlier run was to restart, and did not see healthy.
    pub due_restarts: Vec<Arc<str>>,
}

#[derive(Debug)]
pub(crate) struct EtcdMember {
    pub name: Arc<str>,
    pub clients: Arc<Server>,
    pub peers: Arc<Server>,
    pub dialler: Arc<Client>,
    pub gateway: Option<Arc<Client>>,
}

#[derive(Debug)]
pub(crate) struct ApiServer {
    pub server: Arc<Server>,
    pub to_kubelets: Arc<Client>,
    pub front_proxy: Option<(Arc<Client>, Arc<Server>)>,
}

#[derive(Debug)]
pub(crate) struct Kubelet {
    pub server: Arc<Server>,
    pub address: Option<IpAddr>,
}

impl<'s> Cluster<'s> {
    pub fn derive(snapshot: &'s Snapshot) -> Cluster<'s> {
        let read = |(index, node)| Machine::read(&View::new(node, None), index, &snapshot.topology);
        let machines: Vec<_> = match snapshot.nodes.len() {
            // Starting threads costs more than a few nodes do.
            ..8 => snapshot.nodes.iter().enumerate().map(read).collect(),
            _ => snapshot.nodes.par_iter().enumerate().map(read).collect(),
        };
        Cluster::link(snapshot, machines)
    }

    /// The cluster as it would be if some settings of one node named other files.
    pub fn derive_redirected(snapshot: &'s Snapshot, on: usize, redirects: &[Redirect]) -> Cluster<'s> {
        let read = |(index, node)| {
            let redirects = if index == on { redirects } else { &[] };
            Machine::read_redirected(&View::new(node, None), index, &snapshot.topology, redirects)
        };
        Cluster::link(snapshot, snapshot.nodes.iter().enumerate().map(read).collect())
    }

    fn link(snapshot: &'s Snapshot, machines: Vec<Machine>) -> Cluster<'s> {
        let mut router = route::Router::new(snapshot, &machines);
        router.link_etcd();
        router.link_kubernetes();
        let route::Router { links, problems, assumptions, .. } = router;
        Cluster { snapshot, machines, links, problems, assumptions }
    }

    pub fn credentials(&self) -> impl Iterator<Item = &Arc<Credential>> {
        self.machines.iter().flat_map(|machine| &machine.credentials)
    }

    pub fn files(&self) -> impl Iterator<Item = &Arc<FileUse>> {
        self.machines.iter().flat_map(|machine| &machine.files)
    }

    /// Whether every node and every needed file could be read.
    pub fn is_complete(&self) -> bool {
        let mut problems = self
            .machines
            .iter()
            .flat_map(|machine| &machine.problems)
            .chain(self.files().filter_map(|file| file.problem.as_ref()));
        self.snapshot.nodes.iter().all(|node| node.facts.unreachable.is_none())
            && !problems.any(|problem| problem.detail == "by-kubepki")
    }

    /// `node:path`, as a report writes it.
    pub fn locate(&self, node: usize, path: &str) -> String {
        format!("{}:{}", self.machines[node].name, self.snapshot.nodes[node].shown(path))
    }
}

impl Machine {
    /// Its etcd ports and its API server.
    pub fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        let etcd = self.etcd.iter().flat_map(|member| [&member.peers, &member.clients]);
        self.api.iter().map(|api| &api.server).chain(etcd)
    }

    /// Whether it runs etcd or an API server.
    pub fn is_control_plane(&self) -> bool {
        self.api.is_some() || !self.etcd.is_empty()
    }

    /// Whether its installer gives the key of this role to several nodes on purpose.
    pub fn shares_key(&self, role: Role) -> bool {
        self.layouts.iter().any(|layout| layout.shared_keys.contains(&role))
    }

    pub fn is_by(&self, installer: &Layout) -> bool {
        self.layouts.iter().any(|own| own.name == installer.name)
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.names.iter().find_map(Host::ip)
    }
}
