//! The certificates and keys that each file holds.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::check::Finding;
use crate::check::rules::Code;
use crate::cluster::{Cluster, Machine};
use crate::config::path;
use crate::home::HOME;
use crate::layout::Role;
use crate::model::{Field, Severity};
use crate::snapshot::{File, Node};
use crate::x509::{Certificate, Material, PublicKey};

/// A file, or one user of a kubeconfig.
pub(super) struct Holding<'a> {
    pub node: &'a Node,
    /// `None` for a key of a Kubernetes object.
    pub machine: Option<&'a Machine>,
    pub path: &'a str,
    real: &'a str,
    pub certificates: Vec<Certificate>,
    /// The public halves of its private keys.
    pub keys: Vec<PublicKey>,
    /// It is a kubeconfig's user with a token, a password or a plugin.
    pub has_other_sign_in: bool,
}

pub(super) fn of<'a>(cluster: &'a Cluster) -> Vec<Holding<'a>> {
    let mut holdings = Vec::new();
    let machines = cluster.machines.iter();
    let on_nodes = machines.map(|machine| (cluster.node(machine.index), Some(machine)));
    let in_objects = cluster.snapshot.objects.iter().map(|node| (node, None));
    for (node, machine) in on_nodes.chain(in_objects) {
        // A file with several names is listed under the one that a setting uses.
        let named = machine.iter().flat_map(|machine| machine.uses());
        let paths = named.map(|file| file.path()).chain(node.files.keys());
        let mut seen = BTreeSet::new();
        for path in paths.filter(|path| path::below(path, HOME).is_none()) {
            if let Some(file) = node.file(path)
                && seen.insert(&file.real)
            {
                add_file(node, machine, path, file, &mut holdings);
            }
        }
    }
    holdings
}

fn add_file<'a>(
    node: &'a Node,
    machine: Option<&'a Machine>,
    path: &'a str,
    file: &'a File,
    holdings: &mut Vec<Holding<'a>>,
) {
    let mut add = |parts: &[&Arc<Material>], has_other_sign_in| {
        let certificates = parts.iter().flat_map(|part| part.certificates());
        let keys = parts.iter().flat_map(|part| part.keys());
        holdings.push(Holding {
            node,
            machine,
            path,
            real: &file.real,
            certificates: certificates.cloned().collect(),
            keys: keys.map(|key| key.public_key().clone()).collect(),
            has_other_sign_in,
        });
    };
    if !file.content.is_kubeconfig() {
        return add(&[file.content.material()], false);
    }
    let mut users = BTreeSet::new();
    for group in &file.content.contexts().groups {
        if let Ok(context) = &group.context
            && users.insert(&context.user_name)
        {
            let halves = [Field::Certificate, Field::Key].map(|field| context.embedded(field));
            let halves: Vec<_> = halves.into_iter().flatten().collect();
            add(&halves, context.has_other_credentials());
        }
    }
}

impl Holding<'_> {
    /// Every user's kubeconfig is called `config`, so that takes its whole path.
    pub fn name(&self) -> &str {
        match path::file_name(self.path) {
            "config" => self.path,
            name => name,
        }
    }

    pub fn place(&self) -> String {
        self.node.place(self.path)
    }

    pub fn leaf(&self) -> Option<&Certificate> {
        self.certificates.first().filter(|cert| !cert.is_ca())
    }

    /// The role in which a program or an installer's kubeconfig uses it, as a certificate or as a key.
    pub fn role(&self) -> Option<Role> {
        let mut pairs = self.machine?.credentials.iter();
        let pair =
            pairs.find(|pair| *pair.cert.real == *self.real || *pair.key.real == *self.real)?;
        Some(pair.role)
    }

    /// Whether its node runs a kubelet, and no server.
    pub fn is_on_worker(&self) -> bool {
        self.machine
            .is_some_and(|machine| machine.kubelet.is_some() && !machine.is_control_plane())
    }

    pub fn finding(&self, code: impl Into<Code>, severity: Severity, message: String) -> Finding {
        Finding {
            severity,
            path: Some(self.node.shown(self.path)),
            object: self.node.object_at(self.path),
            ..Finding::new(code, &self.node.name, message)
        }
    }
}
