//! A whole PKI for a cluster that does not exist yet.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::common::{IssueOptions, NewLayout, apply_together};
use super::etcd_start;
use crate::cluster::first_address;
use crate::config::kubeadm::{Topology, is_host};
use crate::config::kubeconfig;
use crate::config::path::key_beside;
use crate::error::{Error, Result};
use crate::layout::{
    Blueprint, LeafFile, NEW_CLUSTER, NEW_CONTROL_PLANE, NewLeaf, PLAIN_ETCD, Role, Subject,
};
use crate::model::{Location, Realm};
use crate::plan::authority::CA_DAYS;
use crate::plan::data::{Operation, Plan};
use crate::plan::edit::{Action, Edit, to_pem};
use crate::plan::proof;
use crate::plan::supplied::NewCa;
use crate::plan::working_copy::WorkingCopy;
use crate::snapshot::Snapshot;
use crate::time::Time;
use crate::x509::{Authority, Certificate, Go, Host, KeyAlgorithm, PrivateKey, Template, Verifier};

/// Plans a whole PKI for the members of `topology`. `existing` must hold none of those files.
///
/// For etcd alone, the plan's [instructions](Plan::instructions) say how to start each member.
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
    let mut instructions = Vec::new();
    if !NewCluster::is_stacked(topology) {
        instructions = etcd_start::instructions(topology, options.layout);
    }
    Ok(Plan {
        instructions,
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
    fn is_stacked(topology: &Topology) -> bool {
        topology.external_etcd.is_empty()
            && (!topology.api_names.is_empty() || topology.service_range.is_some())
    }

    /// What it needs a CA for.
    pub fn realms(topology: &Topology) -> Vec<Realm> {
        let all = NEW_CLUSTER.authorities.iter().map(|ca| ca.realm);
        all.filter(|realm| NewCluster::is_stacked(topology) || *realm == Realm::Etcd)
            .collect()
    }

    /// The CAs that it makes start at the time `founded`.
    pub fn issue(topology: &Topology, options: &IssueOptions, founded: Time) -> Result<NewCluster> {
        require_members(topology)?;
        let realms = NewCluster::realms(topology);
        require_fitting_options(topology, options, &realms)?;
        let blueprint = options.layout.blueprint();
        let mut shared = Files::new();
        if NewCluster::is_stacked(topology) {
            shared = token_files(options.algorithm)?;
        }
        let mut ca_keys = Files::new();
        let mut cluster = NewCluster {
            nodes: BTreeMap::new(),
            authorities: Vec::new(),
        };
        let mut leaves = Vec::new();
        for wanted in blueprint
            .authorities
            .iter()
            .filter(|ca| realms.contains(&ca.realm))
        {
            let ca = match options
                .authorities
                .iter()
                .find(|ca| ca.realm == wanted.realm)
            {
                Some(supplied) => supplied.resolve(options.at)?,
                None => NewCa::self_signed(
                    &Template::new(wanted.common_name, &[], founded, CA_DAYS),
                    options.algorithm,
                )?,
            };
            let path = blueprint.layout.expand(wanted.path);
            ca_keys.extend(
                ca.key
                    .as_ref()
                    .map(|key| (key_beside(&path), key.expose_pem().into())),
            );
            shared.insert(path, ca.cert.to_pem().into());
            for leaf in blueprint
                .leaves
                .iter()
                .filter(|leaf| leaf.realm == wanted.realm)
            {
                leaves.push((leaf, ca.clone()));
            }
            cluster.authorities.push(ca.signer()?.clone());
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
            // kubeadm wants the keys on every control plane. Nothing of a plain etcd needs its CA's.
            if options.layout == NewLayout::Kubeadm || cluster.nodes.is_empty() {
                files.extend(ca_keys.clone());
            }
            if options.layout == NewLayout::PlainEtcd {
                files.extend(etcd_start::service_files(topology, name, address));
            }
            cluster.nodes.insert(name.clone(), files);
        }
        Ok(cluster)
    }
}

impl NewLayout {
    pub(super) fn blueprint(self) -> &'static Blueprint {
        match self {
            NewLayout::Kubeadm => &NEW_CLUSTER,
            NewLayout::PlainEtcd => &PLAIN_ETCD,
        }
    }
}

fn require_fitting_options(
    topology: &Topology,
    options: &IssueOptions,
    realms: &[Realm],
) -> Result<()> {
    if options.layout == NewLayout::PlainEtcd && NewCluster::is_stacked(topology) {
        return Err(Error::usage(
            "the layout of a plain etcd has no place for an API server",
        ));
    }
    if options
        .authorities
        .iter()
        .any(|ca| !realms.contains(&ca.realm))
    {
        return Err(Error::usage(
            "etcd alone needs no CA for Kubernetes; give --api-name if the members are control planes",
        ));
    }
    Ok(())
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
            layout.expand(NEW_CONTROL_PLANE.token_key),
            key.expose_pem().into(),
        ),
        (
            layout.expand(NEW_CONTROL_PLANE.token_public_key),
            key.public_key().to_pem().into(),
        ),
    ]))
}

struct NewMember<'a> {
    topology: &'a Topology,
    options: &'a IssueOptions,
    name: &'a str,
    address: &'a Host,
}

impl NewMember<'_> {
    fn issue(&self, leaf: &NewLeaf, ca: &NewCa) -> Result<Files> {
        let role = leaf.role;
        let layout = self.options.layout.blueprint().layout;
        // With authentication on, etcd takes the common name for the user.
        let subject = layout.subject(role).or(role.subject()).unwrap_or(Subject {
            name: "root".into(),
            groups: &[],
        });
        let subject = subject.on_node(self.name);
        let mut template = Template::new(
            &subject.name,
            subject.groups,
            self.options.at,
            self.options.leaf_days(),
        );
        for usage in role.usages() {
            template = template.with_usage(*usage);
        }
        for name in self.names(role) {
            template.add_host(&name);
        }
        let key = self.options.leaf_key()?;
        let chain = ca.issue_chain(&template, key.public_key())?;
        require_allowed(&chain, ca, role, self.options.at)?;
        match leaf.file {
            LeafFile::Pair(path) => {
                let path = layout.expand(path);
                Ok(Files::from([
                    (key_beside(&path), key.expose_pem().into()),
                    (path, to_pem(&chain).into()),
                ]))
            }
            LeafFile::Kubeconfig(path) => {
                let server = match (role, self.topology.endpoint_url()) {
                    (Role::Admin | Role::SuperAdmin, Some(endpoint)) => endpoint,
                    _ => self.topology.api_url(self.address),
                };
                let pems = [&*ca.cert.to_pem(), &to_pem(&chain), &key.expose_pem()];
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
                    .unwrap_or(NEW_CONTROL_PLANE.dns_domain);
                let range = topology
                    .service_range
                    .as_deref()
                    .unwrap_or(NEW_CONTROL_PLANE.service_range);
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

/// A company's CA may limit the names and usages below it.
fn require_allowed(chain: &[Certificate], ca: &NewCa, role: Role, now: Time) -> Result<()> {
    if ca.cert.is_self_issued() {
        return Ok(());
    }
    for usage in role.usages() {
        let verifier = Verifier {
            roots: std::slice::from_ref(&ca.cert),
            usage: *usage,
            host: None,
            now,
            go: Go::ASSUMED,
        };
        if let Err(faults) = verifier.verify(chain) {
            return Err(Error::usage(format!(
                "{} may not sign the {role} certificate: {}",
                ca.cert.label(),
                faults[0].go_error(Go::ASSUMED, now)
            )));
        }
    }
    Ok(())
}
