//! A whole PKI for a cluster that does not exist yet.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::common::{IssueOptions, apply_together};
use crate::cluster::first_address;
use crate::config::kubeadm::{Topology, is_host};
use crate::config::kubeconfig;
use crate::config::path::key_beside;
use crate::error::{Error, Result};
use crate::layout::{LeafFile, NEW_CLUSTER, NewLeaf, Role};
use crate::model::{Location, Realm};
use crate::plan::authority::CA_DAYS;
use crate::plan::data::{Operation, Plan};
use crate::plan::edit::{Action, Edit};
use crate::plan::proof;
use crate::plan::working_copy::WorkingCopy;
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::x509::{Authority, Certificate, Host, KeyAlgorithm, PrivateKey, Template};

/// Plans a whole PKI for the members of `topology`, in kubeadm's layout. `existing` must hold none of those files.
///
/// ```
/// use pki_core::{IssueOptions, Snapshot, Time, Topology, issue_cluster};
///
/// let mut topology = Topology::default();
/// topology.add_etcd_member("etcd1", "10.0.0.11")?;
/// let plan = issue_cluster(&Snapshot::default(), &topology, &IssueOptions::at(Time::now()))?;
/// assert!(plan.snapshot_after().expose_file("etcd1", "/etc/kubernetes/pki/etcd/peer.crt").is_some());
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If the topology has no member, or a file would be overwritten.
pub fn issue_cluster(
    existing: &Snapshot,
    topology: &Topology,
    options: &IssueOptions,
) -> Result<Plan> {
    let mut copy = WorkingCopy::new(existing);
    let mut edits = Vec::new();
    for (name, files) in NewCluster::issue(topology, options, options.at)?.nodes {
        let node = copy.node(&name);
        for (path, bytes) in files {
            if copy.snapshot.nodes[node].file(&path).is_some() {
                return Err(Error::refused(format!(
                    "{name}:{path} exists; a new cluster is issued only onto empty nodes"
                )));
            }
            edits.push(Edit::new(
                Location::file(node, path),
                Action::set_file(bytes),
                "new cluster",
            ));
        }
    }
    apply_together(&mut copy, edits, options.at);
    let plan = proof::unproven(Operation::Issue, existing, &copy.snapshot, &copy.remarks);
    Ok(Plan {
        after: copy.snapshot,
        ..plan
    })
}

/// By path.
type Files = BTreeMap<String, Vec<u8>>;

pub(crate) struct NewCluster {
    /// By the node's name.
    pub nodes: BTreeMap<String, Files>,
    /// In the order of the blueprint.
    pub authorities: Vec<Authority>,
}

impl NewCluster {
    /// Each etcd member is a control plane too, if the topology describes an API server and its etcd is not external.
    /// The CAs start at the time `founded`.
    pub fn issue(topology: &Topology, options: &IssueOptions, founded: Time) -> Result<NewCluster> {
        require_members(topology)?;
        let is_stacked = topology.external_etcd.is_empty()
            && (!topology.api_names.is_empty() || topology.service_range.is_some());
        let mut shared = if is_stacked {
            token_files(options.algorithm)?
        } else {
            Files::new()
        };
        let mut cluster = NewCluster {
            nodes: BTreeMap::new(),
            authorities: Vec::new(),
        };
        let mut leaves = Vec::new();
        for wanted in NEW_CLUSTER
            .authorities
            .iter()
            .filter(|ca| is_stacked || ca.realm == Realm::Etcd)
        {
            let key = PrivateKey::generate(options.algorithm)?;
            let ca = Authority::self_signed(
                &Template::new(wanted.common_name, &[], founded, CA_DAYS),
                key.clone(),
            )?;
            shared.extend(pair_files(wanted.path, ca.certificate(), &key));
            for leaf in NEW_CLUSTER
                .leaves
                .iter()
                .filter(|leaf| leaf.realm == wanted.realm)
            {
                leaves.push((leaf, ca.clone()));
            }
            cluster.authorities.push(ca);
        }
        for (name, address) in &topology.etcd_members {
            let member = NewMember {
                topology,
                options,
                name,
                address,
            };
            let issued: Vec<Files> = leaves
                .par_iter()
                .map(|(leaf, ca)| member.issue(leaf, ca))
                .collect::<Result<_>>()?;
            let mut files = shared.clone();
            files.extend(issued.into_iter().flatten());
            cluster.nodes.insert(name.clone(), files);
        }
        Ok(cluster)
    }
}

fn require_members(topology: &Topology) -> Result<()> {
    if topology.etcd_members.is_empty() {
        return Err(Error::usage(
            "a new cluster needs members: give --etcd-member NAME=ADDRESS, or a kubeadm configuration",
        ));
    }
    for (name, _) in &topology.etcd_members {
        if !is_host(&Host::parse(name)) {
            return Err(Error::usage(format!(
                "{name:?} is not a host name, so it cannot name a member"
            )));
        }
    }
    Ok(())
}

fn token_files(algorithm: KeyAlgorithm) -> Result<Files> {
    // Kubernetes cannot sign tokens with Ed25519.
    let key = PrivateKey::generate(match algorithm {
        KeyAlgorithm::Ed25519 => KeyAlgorithm::EcdsaP256,
        other => other,
    })?;
    let layout = NEW_CLUSTER.layout;
    Ok(Files::from([
        (
            layout.expand(NEW_CLUSTER.token_key),
            key.expose_pem().into(),
        ),
        (
            layout.expand(NEW_CLUSTER.token_public_key),
            key.public_key().to_pem().into(),
        ),
    ]))
}

fn pair_files(path: &str, cert: &Certificate, key: &PrivateKey) -> Files {
    let path = NEW_CLUSTER.layout.expand(path);
    Files::from([
        (key_beside(&path), key.expose_pem().into()),
        (path, cert.to_pem().into()),
    ])
}

struct NewMember<'a> {
    topology: &'a Topology,
    options: &'a IssueOptions,
    name: &'a str,
    address: &'a Host,
}

impl NewMember<'_> {
    fn issue(&self, leaf: &NewLeaf, ca: &Authority) -> Result<Files> {
        let role = leaf.role;
        let Some(subject) = NEW_CLUSTER.layout.subject(role).or(role.subject()) else {
            return Err(Error::usage(format!(
                "a new cluster has no subject for the role {role}"
            )));
        };
        let subject = subject.on_node(self.name);
        let mut template = Template::new(
            &subject.name,
            subject.groups,
            self.options.at,
            self.options.days,
        );
        for usage in role.usages() {
            template = template.with_usage(*usage);
        }
        for name in self.names(role) {
            template.add_host(&name);
        }
        let key = PrivateKey::generate(self.options.algorithm)?;
        let cert = ca.issue(&template, key.public_key())?;
        match leaf.file {
            LeafFile::Pair(path) => Ok(pair_files(path, &cert, &key)),
            LeafFile::Kubeconfig(path) => {
                let server = match (role, self.topology.endpoint_url()) {
                    (Role::Admin | Role::SuperAdmin, Some(endpoint)) => endpoint,
                    _ => self.topology.api_url(self.address),
                };
                let pems = [
                    &*ca.certificate().to_pem(),
                    &cert.to_pem(),
                    &key.expose_pem(),
                ];
                let text = kubeconfig::render(&server.to_string(), &subject.name, pems);
                Ok(Files::from([(path.into(), text.into())]))
            }
        }
    }

    fn names(&self, role: Role) -> Vec<Host> {
        let topology = self.topology;
        let mut names = vec![Host::parse(self.name)];
        match role {
            Role::EtcdServer | Role::EtcdPeer => {
                names.extend(["localhost", "127.0.0.1", "::1"].map(Host::parse))
            }
            Role::ApiServer => {
                let domain = topology
                    .dns_domain
                    .as_deref()
                    .unwrap_or(NEW_CLUSTER.dns_domain);
                let range = topology
                    .service_range
                    .as_deref()
                    .unwrap_or(NEW_CLUSTER.service_range);
                names.extend(
                    ["kubernetes", "kubernetes.default", "kubernetes.default.svc"].map(Host::parse),
                );
                names.push(Host::parse(&format!("kubernetes.default.svc.{domain}")));
                names.extend(first_address(range).map(Host::Ip));
                names.extend(topology.api_names.iter().cloned());
            }
            _ => return Vec::new(),
        }
        names.push(self.address.clone());
        names.extend(topology.aliases(self.name).cloned());
        names
    }
}
