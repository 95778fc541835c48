//! The files of a new node, made after those of one that the cluster has.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::common::{IssueOptions, apply_together, issuer_of};
use super::joining::Joining;
use crate::check::{Analysis, CheckContext, CheckOptions};
use crate::cluster::{Cluster, Credential, FileKind, FileUse, Machine};
use crate::config::path::key_beside;
use crate::error::{Error, Result};
use crate::layout::{Component, NODES_GROUP, OwnedChange, Role};
use crate::mask::pattern;
use crate::model::{Field, Location};
use crate::plan::data::{Operation, Plan};
use crate::plan::edit::{Action, Edit};
use crate::plan::working_copy::WorkingCopy;
use crate::plan::{arguments, clusters, proof};
use crate::snapshot::{Content, Snapshot};
use crate::x509::{Certificate, Host, PrivateKey, Template, Usage};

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
    let address = arguments::parse_host(address)?;
    arguments::parse_host(name)?;
    let cluster = Cluster::derive(snapshot);
    clusters::require_one(&cluster, "a new node")?;
    let check = CheckOptions {
        policy: options.policy,
        ..CheckOptions::at(options.at)
    };
    let before = Analysis::new(&cluster, &check, None)?;
    let model = choose_model(&before, name, role, options.replaces.as_deref())?;

    let mut copy = WorkingCopy::new(snapshot);
    let node = NewNode {
        context: &before.context,
        model,
        index: copy.node(name),
        name,
        address: &address,
        role,
        days: options.days,
    };
    let is_new = node.index != model.index;
    let mut edits = if is_new { node.copies() } else { Vec::new() };
    edits.extend(node.leaves()?);
    apply_together(&mut copy, edits, options.at);
    let mut plan = proof::prove(Operation::Issue, &before, copy)?;
    if is_new && role != NodeRole::Etcd {
        let mut layouts = model.layouts.iter();
        plan.notes.extend(
            layouts
                .find_map(|layout| layout.on_joining)
                .map(String::from),
        );
    }
    if let Some(member) = model.etcd.first()
        && is_new
        && role != NodeRole::Worker
    {
        let joining = Joining {
            cluster: &cluster,
            model: member,
            name,
            address: &address,
            options,
            renamed: &|text| node.renamed(text),
        };
        joining.add_to(&mut plan)?;
    } else if options.replaces.is_some() {
        return Err(Error::usage("only a new etcd member can replace another"));
    }
    Ok(plan)
}

/// Best is the node itself, if it only gets a new address. Next best is a sound one with no more roles than asked for.
fn choose_model<'a>(
    analysis: &Analysis<'a>,
    name: &str,
    role: NodeRole,
    replaced: Option<&str>,
) -> Result<&'a Machine> {
    let candidates = analysis.cluster().machines.iter().filter(|machine| {
        role.is_filled_by(machine)
            && machine
                .etcd
                .iter()
                .all(|member| Some(&*member.name) != replaced)
    });
    let best = candidates.min_by_key(|machine| {
        let has_errors = analysis
            .errors()
            .any(|diagnostic| diagnostic.node() == machine.index);
        let has_more_roles = role == NodeRole::Worker && machine.is_control_plane();
        (&*machine.name != name, has_errors, has_more_roles)
    });
    let Some(model) = best else {
        return Err(Error::usage(
            "no node given has that role, so there is no layout to follow",
        ));
    };
    if let Some(command) = model.installers_command(OwnedChange::Leaf(Role::ApiServer)) {
        return Err(Error::refused(format!(
            "the installer issues this cluster's certificates: {command}"
        )));
    }
    Ok(model)
}

struct NewNode<'a> {
    context: &'a CheckContext<'a>,
    model: &'a Machine,
    index: usize,
    name: &'a str,
    address: &'a Host,
    role: NodeRole,
    days: u32,
}

impl NewNode<'_> {
    fn needs(&self, file: &FileUse) -> bool {
        let reader = file.reader.as_ref().map(|reader| reader.kind);
        let is_for_role = match self.role {
            NodeRole::Etcd => matches!(reader, Some(Component::Etcd | Component::EtcdClient)),
            NodeRole::ControlPlane => !self.model.has_kubeconfig(Role::SuperAdmin, file.path()),
            NodeRole::Worker => matches!(reader, Some(Component::Kubelet | Component::Proxy)),
        };
        is_for_role && !file.is_optional
    }

    fn needed_pairs(&self) -> impl Iterator<Item = &Arc<Credential>> {
        self.model
            .credentials
            .iter()
            .filter(|pair| !pair.is_signer() && self.needs(&pair.cert))
    }

    /// The files that are the same on every node of the role, and the kubeconfigs into which leaves will go.
    fn copies(&self) -> Vec<Edit> {
        let is_control_plane = self.role == NodeRole::ControlPlane;
        let mut paths = BTreeSet::new();
        for file in self.model.files.iter().filter(|file| self.needs(file)) {
            let is_of_leaf = self
                .needed_pairs()
                .any(|pair| pair.cert.is_at(file) || pair.key.is_at(file));
            let may_hold = is_control_plane || file.kind != FileKind::Key;
            if file.is_embedded() || !is_of_leaf && may_hold {
                paths.insert(file.path().to_string());
            }
            if file.is_pool() && is_control_plane {
                paths.insert(key_beside(file.path()));
            }
            if let Some(Field::Certificate | Field::Key) = file.kubeconfig_key {
                paths.extend(file.origin.path().map(|kubeconfig| kubeconfig.to_string()));
            }
        }
        paths.iter().filter_map(|path| self.copy(path)).collect()
    }

    fn copy(&self, path: &str) -> Option<Edit> {
        let mut content = self
            .context
            .cluster
            .node(self.model.index)
            .file(path)?
            .content
            .clone();
        if content.kubeconfig().is_ok() {
            content = Content::new(self.readdressed(path, content.text().into_owned()));
        }
        let location = Location::file(self.index, self.renamed(path));
        Some(Edit::new(
            location,
            Action::SetFile(content),
            format!("as on {}", self.model.name),
        ))
    }

    /// A kubeconfig that dials its own node goes on doing so. An administrator's dials the cluster's endpoint.
    fn readdressed(&self, path: &str, mut kubeconfig: String) -> String {
        if let Some(api) = &self.model.api
            && !self.model.has_kubeconfig(Role::Admin, path)
        {
            for url in &api.server.advertised {
                let new = format!("//{}", self.address.with_port(url.port));
                kubeconfig = kubeconfig.replace(&format!("//{}", url.address()), &new);
            }
        }
        kubeconfig
    }

    /// Replaces the model's name, where it stands as a word of its own.
    fn renamed(&self, text: &str) -> String {
        let word = pattern(&format!(
            r"(^|[-:/]){}($|[-.])",
            regex::escape(&self.model.node_name)
        ));
        let replacement =
            |found: &regex::Captures| format!("{}{}{}", &found[1], self.name, &found[2]);
        word.replace_all(text, replacement).into_owned()
    }

    fn leaves(&self) -> Result<Vec<Edit>> {
        let mut edits = Vec::new();
        let mut issued = BTreeSet::new();
        for pair in self.needed_pairs() {
            if issued.insert(pair.cert.real_location()) {
                edits.extend(self.leaf_like(pair)?);
            }
        }
        Ok(edits)
    }

    fn leaf_like(&self, pair: &Credential) -> Result<Vec<Edit>> {
        let index = &self.context.trust_index;
        let policy = self.context.policy_for(pair);
        let is_vouched = index.vouches_for(pair);
        if !is_vouched && !policy.signs_kubelets {
            // The new kubelet will make one for itself too.
            if pair.role == Role::KubeletServer {
                return Ok(Vec::new());
            }
            let place = self.context.cluster.locate(&pair.cert.location);
            return Err(Error::refused(format!(
                "{place} is not sound, so it cannot be the model; repair the cluster first"
            )));
        }
        let mut chain = pair.chain();
        let Some(model) = pair.leaf() else {
            return Ok(Vec::new());
        };
        let key = PrivateKey::generate(policy.key_type.unwrap_or(model.public_key().successor()))?;
        let days = policy.leaf_days.unwrap_or(self.days);
        if is_vouched {
            let signer = issuer_of(index, model, self.context.now)?;
            chain[0] = signer.issue(&self.template_like(model, days), key.public_key())?;
        } else {
            chain = vec![self.kubelet_server(&key, days)?];
        }

        let why = "new identity";
        let on_new_node = |edit: Edit| {
            let location = edit
                .location
                .on_node(self.index)
                .with_path(self.renamed(&edit.location.path));
            edit.copied_to(location, why)
        };
        Ok(vec![
            on_new_node(Edit::set_chain(pair, chain, why)),
            on_new_node(Edit::set_key(pair, key, why)),
        ])
    }

    /// For a policy that has the cluster's CA sign what the model's kubelet made for itself.
    fn kubelet_server(&self, key: &PrivateKey, days: u32) -> Result<Certificate> {
        let cas = self.model.cluster_cas();
        let Some(signer) = cas
            .iter()
            .find_map(|ca| self.context.trust_index.signer(ca))
        else {
            return Err(Error::refused(
                "no node given holds the key of the cluster's CA",
            ));
        };
        let user = format!("system:node:{}", self.name);
        let mut template =
            Template::new(&user, &[NODES_GROUP], self.context.now, days).with_name(self.name);
        template.add_host(self.address);
        signer.issue(&template.with_usage(Usage::Server), key.public_key())
    }

    fn template_like(&self, model: &Certificate, days: u32) -> Template {
        let mut template = Template::renewing(model, self.context.now, days);
        let old_name = model.subject_name().common_name();
        let new_name = self.renamed(old_name);
        if new_name != old_name {
            template.subject = template.subject.with_common_name(&new_name);
        }
        if !template.hosts.is_empty() {
            template
                .hosts
                .retain(|host| !self.model.names.contains(host) || self.is_served_by_others(host));
            template.add_host(&Host::parse(self.name));
            template.add_host(self.address);
        }
        template
    }

    /// Other API servers have the model's name too, when that is the cluster's endpoint.
    fn is_served_by_others(&self, host: &Host) -> bool {
        self.context.cluster.credentials().any(|pair| {
            pair.node() != self.model.index
                && pair.role == Role::ApiServer
                && pair.leaf().is_some_and(|leaf| leaf.hosts().contains(host))
        })
    }
}
