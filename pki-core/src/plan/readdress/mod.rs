//! Follows a node to its new address: first the settings, then the certificates.

mod settings;
#[cfg(feature = "live")]
mod stages;

use std::net::IpAddr;

use super::certify::{IssuancePolicy, Orders, certify};
use super::data::{Operation, Plan};
use super::edit::Proposal;
use super::guard::{Guard, Review};
use super::working_copy::WorkingCopy;
use super::{clusters, proof};
use crate::check::{Amendment, Analysis, CheckContext, CheckOptions};
use crate::cluster::{Cluster, Machine};
use crate::config::address::AddressMove;
use crate::error::{Error, Result};
use crate::layout::{OwnedChange, Role};
use crate::model::LeafPolicy;
use crate::snapshot::Snapshot;
use crate::text::join;
use crate::time::Time;
use crate::x509::{Certificate, Host};

/// How to [`readdress`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReaddressOptions {
    /// The present time.
    pub at: Time,
    /// New leaves follow this.
    pub policy: LeafPolicy,
    /// Answers to [`Plan::requests`], each a leaf followed by any intermediates.
    pub signed: Vec<Vec<Certificate>>,
    /// Go on even if the files suggest that `at` is wrong.
    pub trust_clock: bool,
}

impl ReaddressOptions {
    /// As of the time `at`.
    pub fn at(at: Time) -> ReaddressOptions {
        ReaddressOptions {
            at,
            policy: LeafPolicy::default(),
            signed: Vec::new(),
            trust_clock: false,
        }
    }
}

/// Plans the change of an address in every setting and certificate. Nothing is written.
///
/// On running nodes, only `live::apply_and_restart` carries it out. That also changes etcd's member list and the
/// cluster's ConfigMaps.
///
/// ```no_run
/// # let snapshot = pki_core::Snapshot::default();
/// use pki_core::{ReaddressOptions, Time, readdress};
///
/// let plan = readdress(&snapshot, [10, 0, 0, 13].into(), [10, 0, 0, 33].into(), &ReaddressOptions::at(Time::now()))?;
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If `to` is another node's, a setting holds `from` where it cannot be edited, or the plan would add an error.
pub fn readdress(
    snapshot: &Snapshot,
    from: IpAddr,
    to: IpAddr,
    options: &ReaddressOptions,
) -> Result<Plan> {
    let moved = AddressMove { from, to };
    let nodes = Snapshot {
        objects: None,
        ..snapshot.clone()
    };
    let cluster = Cluster::derive(&nodes);
    clusters::require_one(&cluster, "a new address")?;
    require_possible(&cluster, moved)?;
    let check = CheckOptions {
        trust_clock: options.trust_clock,
        policy: options.policy,
        ..CheckOptions::at(options.at)
    };
    let before = Analysis::new(&cluster, &check, None)?;

    let mut copy = WorkingCopy::new(&nodes);
    let edited = settings::edit(&cluster, moved)?;
    copy.apply(require_whole(Guard::new(&before).review(edited.proposal))?);
    let leaves = copy.with_analysis(&before, |analysis| {
        let proposal = reissue(&analysis.context, moved, options)?;
        require_whole(Guard::new(analysis).review(proposal))
    })?;
    if !leaves.requests.is_empty() {
        return requests_only(&before, leaves);
    }
    copy.apply(leaves);
    let notes = copy.with_analysis(&before, |after| {
        settings::require_gone(after.cluster(), moved)?;
        Ok(notes(after.cluster(), moved))
    })?;
    copy.remarks.notes.extend(notes);

    let mut plan = proof::prove(Operation::Readdress, &before, copy)?;
    settings::show_differences(edited.differences, &mut plan);
    plan.rollback.moved = Some(moved);
    Ok(plan)
}

impl Machine {
    /// Whether its own settings, or its source, give it that address.
    pub(crate) fn has_address(&self, address: IpAddr) -> bool {
        self.names.contains(&Host::Ip(address))
    }
}

fn require_possible(cluster: &Cluster, moved: AddressMove) -> Result<()> {
    let AddressMove { from, to } = moved;
    let is_special = |address: IpAddr| {
        address.is_loopback() || address.is_unspecified() || address.is_multicast()
    };
    if from == to || from.is_ipv4() != to.is_ipv4() || is_special(from) || is_special(to) {
        return Err(Error::usage(
            "the old and the new address must differ, be of one family, and each be one that other machines can dial",
        ));
    }
    let machines = || cluster.machines.iter();
    let Some(moving) = machines().find(|machine| machine.has_address(from)) else {
        return Ok(());
    };
    if let Some(other) = machines().find(|other| other.has_address(to) && !other.has_address(from))
    {
        return Err(Error::refused(format!(
            "{to} is the address of {}, so {} cannot take it; if that node has moved too, readdress it first",
            other.name, moving.name
        )));
    }
    match moving.installers_command(OwnedChange::Leaf(Role::ApiServer)) {
        Some(command) => Err(Error::refused(format!(
            "the installer of {} would undo the change: {command}",
            moving.name
        ))),
        None => Ok(()),
    }
}

/// Half a move would leave the node at neither address.
fn require_whole(review: Review) -> Result<Review> {
    match review.refused.first() {
        None => Ok(review),
        Some(refused) => Err(Error::refused(format!(
            "nothing is changed: {}: {}; {}",
            join([&refused.node].into_iter().chain(&refused.path), ":"),
            refused.reason,
            refused.fix
        ))),
    }
}

fn reissue(
    context: &CheckContext,
    moved: AddressMove,
    options: &ReaddressOptions,
) -> Result<Proposal> {
    let old = Host::Ip(moved.from);
    let why = format!("it is valid for {old}");
    let mut orders = Orders::default();
    for pair in context.cluster.leaf_credentials() {
        if pair.leaf().is_some_and(|leaf| leaf.hosts().contains(&old))
            && !pair.is_rotated_by_kubelet()
            && context.trust_index.vouches_for(pair)
        {
            orders.add(pair, Amendment::Name(Host::Ip(moved.to)), &why);
        }
    }
    let policy = IssuancePolicy {
        remove_names: &[old],
        signed: &options.signed,
        ..IssuancePolicy::default()
    };
    let mut proposal = Proposal::default();
    certify(context, &policy, orders, &mut proposal)?;
    Ok(proposal)
}

/// The settings wait for the certificates.
fn requests_only(before: &Analysis, leaves: Review) -> Result<Plan> {
    let mut copy = WorkingCopy::new(before.cluster().snapshot);
    copy.apply(leaves.into_requests());
    proof::prove(Operation::Readdress, before, copy)
}

fn notes(after: &Cluster, moved: AddressMove) -> Vec<String> {
    let mut notes = settings::other_holders(after, moved);
    let members = after.machines.iter().flat_map(|machine| &machine.etcd);
    for member in members {
        let urls = &member.peers.advertised;
        if urls.iter().any(|url| url.host == Host::Ip(moved.to)) {
            notes.push(format!(
                "--restart also updates etcd's member list, as `etcdctl member update ID --peer-urls={}` would for {}",
                join(urls, ","),
                member.name
            ));
        }
    }
    if after.machines.iter().any(|machine| machine.api.is_some()) {
        notes.push(format!(
            "--restart also replaces {} in the ConfigMaps cluster-info, kubeadm-config and kube-proxy, if they hold it",
            moved.from
        ));
    }
    notes
}
