//! Certificates for a node, a user or a cluster that has none yet.

use std::collections::BTreeSet;

use super::bench::Bench;
use super::edit::{Action, Edit, Proposal};
use super::guard::Guard;
use super::proof::Proof;
use super::{Operation, Plan, clusters, fresh};
use crate::check::Analysis;
use crate::check::blame::Blame;
use crate::check::draft::Remedy;
use crate::cluster::{Cluster, Credential, FileUse, Holds, Location, Machine};
use crate::config::kubeadm::Topology;
use crate::config::kubeconfig;
use crate::config::path::key_beside;
use crate::error::{Error, Result};
use crate::layout::{Kind, Role};
use crate::snapshot::Content;
use crate::x509::{Authority, Certificate, Host, KeyAlgorithm, PrivateKey, Template, Usage};
use crate::{CheckOptions, Snapshot, Time};

/// How to issue.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct IssueOptions {
    /// The present time.
    pub at: Time,
    /// The lifetime of each leaf.
    pub days: u32,
    /// The kind of key for a new cluster or a user. A new node's keys are like those of its peers.
    pub algorithm: KeyAlgorithm,
}

impl IssueOptions {
    /// Leaves for a year from `at`, with RSA-2048 keys.
    pub fn at(at: Time) -> IssueOptions {
        IssueOptions { at, days: 365, algorithm: KeyAlgorithm::default() }
    }
}

/// What a node is to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeRole {
    /// An etcd member.
    Etcd,
    /// An API server and whatever runs beside the cluster's other API servers.
    ControlPlane,
    /// A kubelet.
    Worker,
}

impl NodeRole {
    fn is_filled_by(self, machine: &Machine) -> bool {
        match self {
            NodeRole::Etcd => !machine.etcd.is_empty(),
            NodeRole::ControlPlane => machine.api.is_some(),
            NodeRole::Worker => machine.kubelet.is_some(),
        }
    }

    fn needs(self, file: &FileUse) -> bool {
        let kind = file.reader.as_ref().map(|reader| reader.kind);
        !file.is_optional
            && match self {
                NodeRole::Etcd => matches!(kind, Some(Kind::Etcd | Kind::EtcdClient)),
                NodeRole::ControlPlane => !file.path.ends_with("super-admin.conf"),
                NodeRole::Worker => matches!(kind, Some(Kind::Kubelet | Kind::Proxy)),
            }
    }
}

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
pub fn issue_cluster(existing: &Snapshot, topology: &Topology, options: &IssueOptions) -> Result<Plan> {
    let (mut bench, mut edits) = (Bench::new(existing), Vec::new());
    for (name, files) in fresh::cluster(topology, options, options.at)?.0 {
        let node = bench.node(&name);
        for (path, bytes) in files {
            if bench.snapshot.nodes[node].file(&path).is_some() {
                return Err(Error::refused(format!(
                    "{name}:{path} exists; a new cluster is issued only onto empty nodes"
                )));
            }
            edits.push(Edit::new(Location::file(node, &path), Action::SetFile(Content::new(bytes)), "new cluster"));
        }
    }
    try_together(&mut bench, edits, options.at);
    Ok(Plan::unproven(existing, bench, Operation::Issue))
}

/// Half a node's files are of no use, so the guard takes all or none.
fn try_together(bench: &mut Bench, edits: Vec<Edit>, now: Time) {
    let mut proposal = Proposal::default();
    proposal.add_together(edits);
    let cluster = Cluster::derive(&bench.snapshot);
    let analysis = Analysis::of_any(&cluster, &CheckOptions::at(now), None);
    let review = Guard::new(&analysis).review(proposal);
    bench.apply(review);
}

/// Plans the files of a new or re-addressed node, named and laid out like those of the cluster's other nodes.
///
/// ```no_run
/// # let snapshot = pki_core::Snapshot::default();
/// use pki_core::{IssueOptions, NodeRole, Time, issue_node};
///
/// let plan = issue_node(&snapshot, "etcd4", "10.0.0.14", NodeRole::Etcd, &IssueOptions::at(Time::now()))?;
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If no node has that role to copy the layout from, a CA's key is missing, or the installer owns these files.
pub fn issue_node(
    snapshot: &Snapshot,
    name: &str,
    address: &str,
    role: NodeRole,
    options: &IssueOptions,
) -> Result<Plan> {
    let (address, cluster) = (super::host_named(address)?, Cluster::derive(snapshot));
    super::host_named(name)?;
    clusters::require_one(snapshot, "a new node")?;
    let analysis = Analysis::new(&cluster, &CheckOptions::at(options.at), None)?;
    let is_sound = |machine: &Machine| analysis.errors().all(|draft| draft.node != machine.index);
    let models = cluster.machines.iter().filter(|machine| role.is_filled_by(machine));
    let model = models.min_by_key(|machine| {
        (&*machine.name != name, !is_sound(machine), role == NodeRole::Worker && machine.is_control_plane())
    });
    let model = model.ok_or_else(|| Error::usage("no node given has that role, so there is no layout to follow"))?;
    if let Some(command) =
        model.credentials.first().and_then(|own| analysis.owner_command(model.index, &Remedy::RestoreKey(own.clone())))
    {
        return Err(Error::refused(format!("the installer issues this cluster's certificates: {command}")));
    }
    let mut bench = Bench::new(snapshot);
    let copier = Copier { blame: &analysis.blame, model, node: bench.node(name), name, address: &address, options };
    let (mut edits, mut done) = (Vec::new(), BTreeSet::new());
    let credentials = || model.credentials.iter().filter(|own| role.needs(&own.cert) && own.role != Role::Ca);
    if copier.node != model.index {
        let is_of_leaf = |file: &FileUse| credentials().any(|own| own.cert.is_at(file) || own.key.is_at(file));
        for file in model.files.iter().filter(|file| role.needs(file)) {
            let ca_key = Some(key_beside(&file.path)).filter(|_| file.is_pool() && role == NodeRole::ControlPlane);
            let own = Some(file.path.to_string()).filter(|_| {
                file.field.is_some()
                    || !is_of_leaf(file) && (role == NodeRole::ControlPlane || file.holds != Holds::Key)
            });
            let kubeconfig =
                file.origin.path().map(|path| path.to_string()).filter(|_| file.origin.name().starts_with("client-"));
            edits.extend(
                own.into_iter()
                    .chain(ca_key)
                    .chain(kubeconfig)
                    .filter(|path| done.insert(path.clone()))
                    .filter_map(|path| copier.copy(&path)),
            );
        }
    }
    let mut issued = BTreeSet::new();
    for credential in credentials().filter(|own| issued.insert(own.cert.place())) {
        copier.issue(credential, &mut edits)?;
    }
    if role != NodeRole::Worker && !model.etcd.is_empty() && copier.node != model.index {
        bench.notes.insert(format!(
            "before etcd starts there, run `etcdctl member add {name} --peer-urls=https://{}`",
            address.with_port(2380)
        ));
    }
    try_together(&mut bench, edits, options.at);
    Proof { operation: Operation::Issue, options: CheckOptions::at(options.at), trusted: None }.finish(snapshot, bench)
}

struct Copier<'a> {
    blame: &'a Blame<'a>,
    model: &'a Machine,
    node: usize,
    name: &'a str,
    address: &'a Host,
    options: &'a IssueOptions,
}

impl Copier<'_> {
    /// Replaces the model's name, where it stands as a word of its own.
    fn renamed(&self, text: &str) -> String {
        let word = crate::mask::pattern(&format!(r"(^|[-:/]){}($|[-.])", regex::escape(&self.model.node_name)));
        word.replace_all(text, |found: &regex::Captures| format!("{}{}{}", &found[1], self.name, &found[2]))
            .into_owned()
    }

    /// A kubeconfig that dials its own node goes on doing so.
    fn copy(&self, path: &str) -> Option<Edit> {
        let content = &self.blame.cluster.snapshot.nodes[self.model.index].file(path)?.content;
        let own =
            self.model.api.iter().flat_map(|api| &api.server.advertised).filter(|_| !path.ends_with("admin.conf"));
        let text = own.fold(content.text().into_owned(), |text, url| {
            text.replace(&format!("//{}", url.address()), &format!("//{}", self.address.with_port(url.port)))
        });
        let content = if content.kubeconfig().is_ok() { Content::new(text) } else { content.clone() };
        Some(Edit::new(
            Location::file(self.node, &self.renamed(path)),
            Action::SetFile(content),
            format!("as on {}", self.model.name),
        ))
    }

    fn issue(&self, credential: &Credential, edits: &mut Vec<Edit>) -> Result<()> {
        let chain = credential.cert.certificates();
        let Some(old) = chain.first().filter(|_| self.blame.vouches_for(credential, &chain)) else {
            let is_self_made = credential.role == Role::KubeletServer;
            let place = self.blame.cluster.locate(self.model.index, &credential.cert.path);
            return if is_self_made {
                Ok(())
            } else {
                Err(Error::refused(format!(
                    "{place} is not sound, so it cannot be the model; repair the cluster first"
                )))
            };
        };
        let mut template = Template::renewing(old, self.options.at, self.options.days);
        template.subject = match self.renamed(old.subject_name().common_name()) {
            same if same == old.subject_name().common_name() => template.subject,
            other => template.subject.with_common_name(&other),
        };
        if !template.hosts.is_empty() {
            template.hosts.retain(|host| !self.model.names.contains(host) || self.is_of_all(host));
            [&Host::parse(self.name), self.address].into_iter().for_each(|host| template.add_host(host));
        }
        let key = PrivateKey::generate(old.public_key().successor())?;
        let ca = issuer(self.blame, old)?;
        let all = [ca.issue(&template, key.public_key())?].into_iter().chain(chain[1..].iter().cloned()).collect();
        let is_combined = credential.cert.is_at(&credential.key);
        for (file, action) in [(&credential.cert, Action::SetCertificates(all)), (&credential.key, Action::SetKey(key))]
        {
            let location = Location { node: self.node, path: self.renamed(&file.path).into(), field: file.field };
            edits.push(Edit { is_combined, ..Edit::new(location, action, "new identity") });
        }
        Ok(())
    }

    /// Whether the other servers' certificates hold the model's name too, as when it is the cluster's endpoint.
    fn is_of_all(&self, host: &Host) -> bool {
        let mut others = self
            .blame
            .cluster
            .credentials()
            .filter(|own| own.cert.node != self.model.index && own.role == Role::ApiServer);
        others.any(|own| own.leaf().is_some_and(|leaf| leaf.hosts().contains(host)))
    }
}

fn issuer(blame: &Blame, cert: &Certificate) -> Result<Authority> {
    let mut issuers = blame.authorities().iter().filter(|ca| cert.is_issued_by(ca) && ca.is_valid_at(blame.now));
    let found = issuers.find_map(|ca| Some(Authority::new(ca.clone(), blame.census.key_for(ca.public_key())?.clone())));
    found.ok_or_else(|| {
        Error::refused(format!("no node given holds a valid certificate and the key of {}", cert.issuer()))
    })
}

/// A kubeconfig for `user` in `groups`, with a new private key in it. It cannot be revoked, so keep `days` short.
///
/// ```no_run
/// # let snapshot = pki_core::Snapshot::default();
/// let mut options = pki_core::IssueOptions::at(pki_core::Time::now());
/// options.days = 7;
/// let kubeconfig = pki_core::expose_user_kubeconfig(&snapshot, "alice", &["developers"], &options)?;
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If no node holds a sound kubeconfig to take the server from, or the key of its CA.
pub fn expose_user_kubeconfig(
    snapshot: &Snapshot,
    user: &str,
    groups: &[&str],
    options: &IssueOptions,
) -> Result<String> {
    if user.is_empty() {
        return Err(Error::usage("a user needs a name"));
    }
    clusters::require_one(snapshot, "a new user")?;
    let cluster = Cluster::derive(snapshot);
    let blame = Blame::new(&cluster, options.at, None);
    let foreign = cluster.foreign_places();
    let clients = cluster.machines.iter().flat_map(|machine| &machine.api_clients);
    let sound = clients
        .filter_map(|(client, dial, _)| Some((client.credential.as_ref()?, dial.as_ref()?, client.trust.file()?)));
    let sound = sound.filter(|(own, ..)| {
        !own.cert.is_optional
            && !foreign.contains(&own.cert.place())
            && blame.vouches_for(own, &own.cert.certificates())
    });
    let model = sound.min_by_key(|(own, dial, _)| (dial.url.host.is_loopback(), own.role != Role::Admin));
    let (leaf, dial, trust) = model
        .and_then(|(own, dial, trust)| Some((own.leaf()?, dial, trust)))
        .ok_or_else(|| Error::usage("no node given has a sound kubeconfig"))?;
    let key = PrivateKey::generate(options.algorithm)?;
    let cert = issuer(&blame, leaf)?
        .issue(&Template::new(user, groups, options.at, options.days).with_usage(Usage::Client), key.public_key())?;
    let pool: String = trust.material.certificates().map(Certificate::to_pem).collect();
    Ok(kubeconfig::render(&dial.url.to_string(), user, [&pool, &cert.to_pem(), &key.expose_pem()]))
}
