//! Everything that one node's own files say about it.

use std::net::IpAddr;
use std::sync::Arc;

use super::client::Client;
use super::file_use::{Credential, FileKind, FileUse};
use super::installer::Installer;
use super::link::{Dial, Importance};
use super::problem::Problem;
use super::program::Program;
use super::server::Server;
use crate::config::balancer::Balancer;
use crate::config::hosts::Hosts;
use crate::layout::{Component, Manager, OwnedChange, Role, Subject};
use crate::model::Omission;
use crate::x509::{Certificate, Host};

/// A node, once its files are understood.
#[derive(Debug, Default)]
pub(crate) struct Machine {
    /// Its index in the snapshot.
    pub index: usize,
    /// What the operator calls it.
    pub name: Arc<str>,
    /// The name under which its kubelet registers.
    pub node_name: Arc<str>,
    /// If not, `node_name` is a guess.
    pub knows_node_name: bool,
    /// Its names and addresses, surest first.
    pub names: Vec<Host>,
    /// The address that the operator has stated for it.
    pub planned_address: Option<Host>,
    /// Addresses that move between the API servers.
    pub floating: Vec<Host>,
    pub hosts: Arc<Hosts>,
    /// Whether it asks DNS for names that its hosts file lacks.
    pub asks_dns: bool,
    /// Its installers, the most particular first.
    pub layouts: Vec<Installer>,
    pub manager: Option<&'static Manager>,
    pub programs: Vec<Arc<Program>>,
    pub etcd: Vec<EtcdMember>,
    pub api: Option<Box<ApiServer>>,
    pub kubelet: Option<Kubelet>,
    pub etcd_clients: Vec<EtcdClient>,
    pub api_clients: Vec<ApiClient>,
    /// The contexts that are judged and no more: those of users' homes and loose kubeconfigs, and those that are not
    /// current. Anyone may have written them, so their files are in none of the other lists, have no vote, and are
    /// never changed.
    pub asides: Vec<ApiClient>,
    /// The programs that sign service-account tokens.
    pub token_signers: Vec<Arc<Client>>,
    /// The CA file that the controller manager hands to pods.
    pub pod_trust: Option<Arc<FileUse>>,
    pub balancers: Vec<Balancer>,
    pub files: Vec<Arc<FileUse>>,
    /// The CA files of an old etcd that have a second file pooled with them.
    pub pooled: Vec<(Arc<FileUse>, Arc<FileUse>)>,
    pub credentials: Vec<Arc<Credential>>,
    /// Files that may hold certificates or keys, and that no setting names.
    pub unused_files: Vec<Arc<str>>,
    pub problems: Vec<Problem>,
    pub omissions: Vec<Omission>,
    /// The programs that an earlier run was to restart, and did not see healthy.
    pub due_restarts: Vec<Arc<str>>,
}

#[derive(Debug)]
pub(crate) struct EtcdMember {
    pub name: Arc<str>,
    /// Its port for clients.
    pub clients: Arc<Server>,
    /// Its port for peers.
    pub peers: Arc<Server>,
    /// How it dials its peers.
    pub dialler: Arc<Client>,
    pub gateway: Option<Arc<Client>>,
}

#[derive(Debug)]
pub(crate) struct ApiServer {
    pub server: Arc<Server>,
    pub to_kubelets: Arc<Client>,
    pub front_proxy: Option<FrontProxy>,
}

/// An API server as it passes requests on to aggregated APIs.
#[derive(Debug)]
pub(crate) struct FrontProxy {
    pub client: Arc<Client>,
    /// It stands for the aggregated APIs, which trust what the API server publishes.
    pub server: Arc<Server>,
}

#[derive(Debug)]
pub(crate) struct Kubelet {
    pub server: Arc<Server>,
    pub address: Option<IpAddr>,
}

#[derive(Debug)]
pub(crate) struct EtcdClient {
    pub client: Arc<Client>,
    /// If there are none, it dials every member.
    pub dials: Vec<Dial>,
}

/// The user of a kubeconfig.
#[derive(Clone, Debug)]
pub(crate) struct ApiClient {
    pub client: Arc<Client>,
    pub dial: Option<Arc<Dial>>,
    pub importance: Importance,
}

impl Machine {
    /// Its API server and its etcd ports.
    pub fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        let api = self.api.iter().map(|api| &api.server);
        let members = self.etcd.iter();
        api.chain(members.flat_map(|member| [&member.peers, &member.clients]))
    }

    /// Whether it runs etcd or an API server.
    pub fn is_control_plane(&self) -> bool {
        self.api.is_some() || !self.etcd.is_empty()
    }

    /// Whether its installer gives the key of this role to several nodes on purpose.
    pub fn shares_key(&self, role: Role) -> bool {
        let mut layouts = self.layouts.iter();
        layouts.any(|layout| layout.shared_keys.contains(&role))
    }

    /// The command to run instead, if one of its installers would refuse or undo such a change.
    pub fn installers_command(&self, change: OwnedChange) -> Option<String> {
        self.layouts
            .iter()
            .find_map(|layout| layout.command_for(change))
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.names.iter().find_map(Host::ip)
    }

    /// Each of its names as an installer may put it into a file name: with dashes for dots and colons, and as it is.
    pub fn ids_in_file_names(&self) -> Vec<String> {
        let mut ids = Vec::new();
        for name in self.names.iter().map(Host::to_string) {
            ids.push(name.replace(['.', ':'], "-"));
            ids.push(name);
        }
        ids
    }

    /// Its CA files.
    pub fn pools(&self) -> impl Iterator<Item = &Arc<FileUse>> {
        self.files.iter().filter(|file| file.is_pool())
    }

    /// The CAs by which its kubelet verifies the API server. Pods are handed the same.
    pub fn cluster_cas(&self) -> Vec<Certificate> {
        let mut clients = self.api_clients.iter().map(|user| &user.client);
        let kubelet = clients.find(|client| {
            let pair = client.credential.as_ref();
            pair.is_some_and(|pair| pair.role == Role::Kubelet)
        });
        let pool = kubelet.and_then(|client| client.trust.file());
        pool.map(|pool| pool.certificates()).unwrap_or_default()
    }

    /// The CAs that the reader of `pool` trusts.
    pub fn roots_with(&self, pool: &Arc<FileUse>) -> Vec<Certificate> {
        let mut roots = pool.certificates();
        for (first, second) in &self.pooled {
            if Arc::ptr_eq(first, pool) {
                roots.extend(second.certificates());
            }
        }
        roots
    }

    /// The files with whose keys it signs service-account tokens.
    pub fn token_signing_keys(&self) -> impl Iterator<Item = &Arc<FileUse>> {
        let signers = self.token_signers.iter();
        signers.filter_map(|signer| signer.token_key.as_ref())
    }

    /// Each kubeconfig in use, as a whole.
    pub fn kubeconfigs(&self) -> impl Iterator<Item = &Arc<FileUse>> {
        let users = self.api_clients.iter();
        users.filter_map(|user| user.client.kubeconfig.as_ref())
    }

    /// The same, and those that are only judged.
    pub fn every_kubeconfig(&self) -> impl Iterator<Item = &Arc<FileUse>> {
        let asides = self.asides.iter();
        let of_asides = asides.filter_map(|user| user.client.kubeconfig.as_ref());
        self.kubeconfigs().chain(of_asides)
    }

    /// Whether `path` is a kubeconfig that is used in this role.
    pub fn has_kubeconfig(&self, role: Role, path: &str) -> bool {
        self.kubeconfigs()
            .any(|file| file.kind == FileKind::Kubeconfig(role) && **file.path() == *path)
    }

    /// Every use of a file by a setting, with each kubeconfig as a whole too.
    pub fn uses(&self) -> impl Iterator<Item = &Arc<FileUse>> {
        // One that cannot be loaded is among the files already.
        let kubeconfigs = self.kubeconfigs().filter(|file| file.problem.is_none());
        self.files.iter().chain(kubeconfigs)
    }

    /// Whether some setting uses the same bytes as `file` for a thing of this kind.
    pub fn also_uses_as(&self, file: &FileUse, kind: FileKind) -> bool {
        let mut files = self.files.iter();
        files.any(|other| other.kind == kind && other.is_at(file))
    }

    /// The pair of which this very use is a half.
    pub fn credential_of(&self, file: &FileUse) -> Option<&Arc<Credential>> {
        let mut pairs = self.credentials.iter();
        pairs.find(|pair| std::ptr::eq(&*pair.cert, file) || std::ptr::eq(&*pair.key, file))
    }

    /// The subject for a role on this node, as its installer would write it.
    pub fn subject(&self, role: Role) -> Option<Subject> {
        let of_installer = self.layouts.iter().find_map(|layout| layout.subject(role));
        let mut subject = of_installer.or_else(|| role.subject())?;
        let is_before_1_29 = |program: &Arc<Program>| {
            program.kind == Component::ApiServer && !program.is_at_least((1, 29, 0))
        };
        if self.programs.iter().any(is_before_1_29) {
            subject = subject.before_admin_group();
        }
        Some(subject.on_node(&self.node_name))
    }
}
