//! Renewal on request.

use std::collections::HashSet;
use std::slice;

use super::authority::{self, CA_DAYS};
use super::certify::{IssuancePolicy, Orders, certify};
use super::data::{Operation, Plan};
use super::edit::{Edit, Proposal};
use super::guard::Guard;
use super::objects::{Reissuer, kubeadm_config};
use super::working_copy::WorkingCopy;
use super::{arguments, clusters, proof};
use crate::check::{Amendment, Analysis, CheckContext, CheckOptions};
use crate::cluster::{Cluster, Credential};
use crate::error::{Error, Result};
use crate::layout::{OwnedChange, Role};
use crate::model::{LeafPolicy, Realm};
use crate::snapshot::Snapshot;
use crate::snapshot::objects::Objects;
use crate::time::Time;
use crate::x509::{Certificate, Host, Usage};

const WHY: &str = "renewal";

/// What to [`renew`], and how. An empty list selects everything.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RenewOptions {
    /// The present time.
    pub at: Time,
    /// Only these nodes.
    pub nodes: Vec<String>,
    /// Only these roles. CAs are extended, with their keys and on every node, only if [`Role::Ca`] is among them.
    pub roles: Vec<Role>,
    /// Only what ends within this many days.
    pub within_days: Option<u32>,
    /// The new lifetime. Without it, each leaf gets the policy's; or the one that it was meant to have, and a year at least.
    pub days: Option<u32>,
    /// Make new keys.
    pub new_keys: bool,
    /// Names to add to server certificates; to those of API servers, unless `roles` says otherwise.
    pub add_names: Vec<String>,
    /// Names to take from them.
    pub remove_names: Vec<String>,
    /// Answers to [`Plan::requests`], each a leaf followed by any intermediates.
    pub signed: Vec<Vec<Certificate>>,
    /// Go on even if the files suggest that `at` is wrong.
    pub trust_clock: bool,
    /// New leaves follow this.
    pub policy: LeafPolicy,
    spares_kubelets: bool,
}

impl RenewOptions {
    /// Renews every leaf, as of the time `at`.
    pub fn at(at: Time) -> RenewOptions {
        RenewOptions {
            at,
            nodes: Vec::new(),
            roles: Vec::new(),
            within_days: None,
            days: None,
            new_keys: false,
            add_names: Vec::new(),
            remove_names: Vec::new(),
            signed: Vec::new(),
            trust_clock: false,
            policy: LeafPolicy::default(),
            spares_kubelets: false,
        }
    }

    /// The same choices, for what a timer renews.
    #[cfg(any(feature = "live", feature = "unstable"))]
    pub(crate) fn unattended(mut self) -> RenewOptions {
        const USUAL_DAYS: u32 = 30;
        let third = self
            .days
            .or(self.policy.leaf_days)
            .map_or(USUAL_DAYS, |days| days.div_ceil(3));
        self.within_days.get_or_insert(third.min(USUAL_DAYS));
        self.spares_kubelets = true;
        self
    }

    fn check(&self) -> CheckOptions {
        CheckOptions {
            trust_clock: self.trust_clock,
            policy: self.policy,
            ..CheckOptions::at(self.at)
        }
    }

    fn has_role(&self, role: Role) -> bool {
        if !self.roles.is_empty() {
            self.roles.contains(&role)
        } else if self.add_names.is_empty() && self.remove_names.is_empty() {
            role != Role::Ca
        } else {
            role == Role::ApiServer
        }
    }

    fn selects(&self, node: &str, credential: &Credential) -> bool {
        let is_spared = self.spares_kubelets && credential.is_rotated_by_kubelet();
        !credential.cert.is_optional
            && !is_spared
            && self.has_role(credential.role)
            && (self.nodes.is_empty() || self.nodes.iter().any(|name| name == node))
            && credential.leaf().is_some_and(|leaf| self.is_due(leaf))
    }

    fn is_due(&self, cert: &Certificate) -> bool {
        self.within_days
            .is_none_or(|days| cert.not_after() <= self.at.plus_days(days.into()))
    }
}

/// Plans new certificates for those in use, kubelets' and kubeconfigs' included. Nothing is written.
///
/// ```no_run
/// # let snapshot = pki_core::Snapshot::default();
/// let mut options = pki_core::RenewOptions::at(pki_core::Time::now());
/// options.within_days = Some(30);
/// let plan = pki_core::renew(&snapshot, &options)?;
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If a node or name is not one, a node or needed file could not be read, or the plan would add an error.
pub fn renew(snapshot: &Snapshot, options: &RenewOptions) -> Result<Plan> {
    for name in &options.nodes {
        arguments::require_node(snapshot, name)?;
    }
    if options.roles == [Role::Ca] && (options.new_keys || !options.nodes.is_empty()) {
        return Err(Error::usage(
            "a CA is extended with its key, on every node; `kubepki rotate-ca` replaces the key",
        ));
    }
    let adds_everywhere = !options.add_names.is_empty() && options.nodes.is_empty();
    let single_job = adds_everywhere.then_some("adding a name");
    clusters::plan_each(snapshot, Operation::Renew, single_job, |cluster| {
        renew_cluster(cluster, options)
    })
}

fn renew_cluster(cluster: &Cluster, options: &RenewOptions) -> Result<Plan> {
    let before = Analysis::new(cluster, &options.check(), None)?;
    let mut copy = WorkingCopy::new(cluster.snapshot);
    if let Some(of_cluster) = cluster.objects() {
        copy.apply(Guard::new(&before).review(renew_objects(
            &before.context,
            of_cluster,
            options,
        )?));
        return proof::prove(Operation::Renew, &before, copy);
    }
    if options.has_role(Role::Ca) {
        copy.apply(Guard::new(&before).review(extend_authorities(&before.context, options)?));
    }
    // Leaves come second, since they are issued under the CAs.
    let review = copy.with_analysis(&before, |analysis| {
        Ok(Guard::new(analysis).review(renew_leaves(&analysis.context, options)?))
    })?;
    copy.apply(review);
    proof::prove(Operation::Renew, &before, copy)
}

/// An application's certificate is renewed only if it is due, or its role is named.
fn renew_objects(
    context: &CheckContext,
    objects: &Objects,
    options: &RenewOptions,
) -> Result<Proposal> {
    let mut proposal = Proposal::default();
    let added = parse_hosts(&options.add_names)?;
    let removed = parse_hosts(&options.remove_names)?;
    if !added.is_empty() || !removed.is_empty() {
        if options.has_role(Role::ApiServer) && options.nodes.is_empty() {
            kubeadm_config::set_names(context.cluster.snapshot, &added, &removed, &mut proposal);
        }
        return Ok(proposal);
    }
    let mut reissuer = Reissuer::new(context, objects);
    reissuer.days = options.days;
    reissuer.makes_new_keys = options.new_keys;
    for pair in context.cluster.leaf_credentials() {
        let is_asked_for = options.within_days.is_some() || options.roles.contains(&pair.role);
        if is_asked_for && options.selects(&context.cluster.machines[0].name, pair) {
            reissuer.order(pair, Amendment::None, WHY);
        }
    }
    if options.within_days.is_none() && options.roles.is_empty() {
        proposal.note("certificates in Secrets are renewed only with --within or --role".into());
    }
    reissuer.propose(&mut proposal)?;
    Ok(proposal)
}

fn extend_authorities(context: &CheckContext, options: &RenewOptions) -> Result<Proposal> {
    let cluster = context.cluster;
    let mut in_use = HashSet::new();
    for pair in cluster.credentials() {
        if pair.role != Role::KubeletServer
            && !cluster.is_foreign(&pair.cert.real_location())
            && let Some(leaf) = pair.leaf()
        {
            in_use.extend(context.trust_index.issuers_of(leaf));
        }
    }
    let mut proposal = Proposal::default();
    for ca in context.trust_index.authorities() {
        if !options.is_due(ca) || !in_use.contains(ca) {
            continue;
        }
        let lasts_long =
            options.days.is_none() && ca.not_after() > options.at.plus_days(CA_DAYS.into());
        if let Some(command) = owners_command(cluster, ca) {
            proposal.note(format!("the installer owns the CAs: {command}"));
        } else if lasts_long && ca.strict_fault_as_ca().is_some() {
            // It keeps its end, and gains the extensions that it lacks.
            authority::extend(context, ca, None, WHY, &mut proposal)?;
        } else if lasts_long {
            let end = ca.not_after().civil().date();
            proposal.note(format!(
                "{} lasts until {end} already; --days extends it further",
                ca.label()
            ));
        } else {
            authority::extend(
                context,
                ca,
                options.days.or(Some(CA_DAYS)),
                WHY,
                &mut proposal,
            )?;
        }
    }
    Ok(proposal)
}

/// The command of an installer that would undo a change to `ca`.
fn owners_command(cluster: &Cluster, ca: &Certificate) -> Option<String> {
    let mut realms = cluster
        .machines
        .iter()
        .filter_map(|machine| machine.realm_of(ca));
    let change = OwnedChange::Ca(realms.next().unwrap_or(Realm::Kubernetes));
    let mut machines = cluster.machines.iter();
    machines.find_map(|machine| machine.installers_command(change))
}

fn renew_leaves(context: &CheckContext, options: &RenewOptions) -> Result<Proposal> {
    let added = parse_hosts(&options.add_names)?;
    let removed = parse_hosts(&options.remove_names)?;
    let cluster = context.cluster;
    let mut proposal = Proposal::default();
    let mut orders = Orders::default();
    for credential in cluster.leaf_credentials() {
        let machine = &cluster.machines[credential.node()];
        if !options.selects(&machine.name, credential) {
            continue;
        }
        let place = cluster.locate(&credential.cert.location);
        let change = if added.is_empty() && removed.is_empty() {
            OwnedChange::Renewal(credential.role)
        } else {
            OwnedChange::Leaf(credential.role)
        };
        if let Some(command) = machine.installers_command(change) {
            proposal.note(format!("the installer owns the certificates: {command}"));
        } else if cluster.is_foreign(&credential.cert.real_location()) {
            proposal.note(format!(
                "{place} is not renewed, since its current context is for another cluster"
            ));
        } else if let Some(rotated) = cluster.rotated_pair(credential)
            && rotated.leaf.is_valid_at(options.at)
            && !(options.within_days.is_some() && options.is_due(&rotated.leaf))
            && context
                .trust_index
                .vouches_for_chain(credential, slice::from_ref(&rotated.leaf))
        {
            proposal.add(Edit::use_rotated_pair(credential, &rotated, WHY));
        } else if context.trust_index.vouches_for(credential)
            || context.policy_for(credential).signs_kubelets
        {
            if credential.role.usages().contains(&Usage::Server) {
                for host in &added {
                    orders.add(credential, Amendment::Name(host.clone()), WHY);
                }
            }
            orders.add(credential, Amendment::None, WHY);
        } else if !credential.role.may_be_self_made() {
            proposal.note(format!("{place} is not from the cluster's CA, so it is not renewed; `kubepki repair` replaces it"));
        }
    }
    let policy = IssuancePolicy {
        days: options.days,
        new_keys: options.new_keys,
        remove_names: &removed,
        signed: &options.signed,
        ..IssuancePolicy::default()
    };
    certify(context, &policy, orders, &mut proposal)?;
    Ok(proposal)
}

fn parse_hosts(names: &[String]) -> Result<Vec<Host>> {
    names
        .iter()
        .map(|name| arguments::parse_host(name))
        .collect()
}
