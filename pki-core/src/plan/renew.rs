//! Renewal on request.

use super::bench::Bench;
use super::certify::{Certifier, Jobs, Terms};
use super::edit::Proposal;
use super::guard::Guard;
use super::proof::Proof;
use super::{Operation, Plan, authority, clusters};
use crate::check::Analysis;
use crate::check::draft::{Amendment, Remedy};
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::layout::Role;
use crate::x509::{Certificate, Host};
use crate::{CheckOptions, Snapshot, Time, Usage};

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
    /// The new lifetime. Without it, each certificate gets the one that it was meant to have, and a year at least.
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
        }
    }

    fn check(&self) -> CheckOptions {
        CheckOptions { trust_clock: self.trust_clock, ..CheckOptions::at(self.at) }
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

    fn is_due(&self, cert: &Certificate) -> bool {
        self.within_days.is_none_or(|days| cert.not_after() <= self.at.plus_days(days.into()))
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
        super::node_named(snapshot, name)?;
    }
    if options.roles == [Role::Ca] && (options.new_keys || !options.nodes.is_empty()) {
        return Err(Error::usage("a CA is extended with its key, on every node; `kubepki rotate-ca` replaces the key"));
    }
    if !options.add_names.is_empty() && options.nodes.is_empty() {
        clusters::require_one(snapshot, "adding a name")?;
    }
    clusters::plan_each(snapshot, Operation::Renew, |nodes| {
        let mut bench = Bench::new(nodes);
        // Leaves come second, since they are issued under the CAs.
        if options.has_role(Role::Ca) {
            try_on(&mut bench, options, extend_authorities)?;
        }
        try_on(&mut bench, options, renew_leaves)?;
        Proof { operation: Operation::Renew, options: options.check(), trusted: None }.finish(nodes, bench)
    })
}

fn try_on(
    bench: &mut Bench,
    options: &RenewOptions,
    propose: fn(&Analysis, &RenewOptions) -> Result<Proposal>,
) -> Result<()> {
    let cluster = Cluster::derive(&bench.snapshot);
    let analysis = Analysis::new(&cluster, &options.check(), None)?;
    let review = Guard::new(&analysis).review(propose(&analysis, options)?);
    bench.apply(review);
    Ok(())
}

fn extend_authorities(analysis: &Analysis, options: &RenewOptions) -> Result<Proposal> {
    let (blame, mut proposal) = (&analysis.blame, Proposal::default());
    let foreign = blame.cluster.foreign_places();
    for ca in blame.authorities().iter().filter(|ca| options.is_due(ca)) {
        let mut credentials = blame
            .cluster
            .credentials()
            .filter(|own| own.role != Role::KubeletServer && !foreign.contains(&own.cert.place()));
        if !credentials.any(|own| own.leaf().is_some_and(|leaf| leaf.is_issued_by(ca))) {
            continue;
        }
        if let Some(command) = analysis.owner_command(0, &Remedy::Extend(ca.clone())) {
            proposal.note(format!("the installer owns the CAs: {command}"));
        } else if options.days.is_none() && ca.not_after() > options.at.plus_days(authority::CA_DAYS.into()) {
            proposal.note(format!(
                "{} lasts until {} already; --days extends it further",
                ca.label(),
                ca.not_after().civil().date()
            ));
        } else {
            authority::extend(blame, ca, options.days.or(Some(authority::CA_DAYS)), "renewal", &mut proposal)?;
        }
    }
    Ok(proposal)
}

fn renew_leaves(analysis: &Analysis, options: &RenewOptions) -> Result<Proposal> {
    let hosts = |names: &[String]| names.iter().map(|name| super::host_named(name)).collect::<Result<Vec<Host>>>();
    let (added, removed) = (hosts(&options.add_names)?, hosts(&options.remove_names)?);
    let (blame, cluster) = (&analysis.blame, analysis.blame.cluster);
    let (mut proposal, mut jobs, foreign) = (Proposal::default(), Jobs::default(), cluster.foreign_places());
    for credential in cluster.credentials() {
        let (role, node) = (credential.role, credential.cert.node);
        let is_chosen = role != Role::Ca
            && options.has_role(role)
            && !credential.cert.is_optional
            && (options.nodes.is_empty() || options.nodes.iter().any(|name| **name == *cluster.machines[node].name))
            && credential.leaf().is_some_and(|leaf| options.is_due(leaf));
        if !is_chosen {
            continue;
        }
        let place = cluster.locate(node, &credential.cert.path);
        if let Some(command) = analysis.owner_command(node, &Remedy::RestoreKey(credential.clone())) {
            proposal.note(format!("the installer owns the certificates: {command}"));
        } else if foreign.contains(&credential.cert.place()) {
            proposal.note(format!("{place} is not renewed, since its current context is for another cluster"));
        } else if blame.vouches_for(credential, &credential.cert.certificates()) {
            if role.usages().contains(&Usage::Server) {
                for host in &added {
                    jobs.add(credential, Amendment::Name(host.clone()), "renewal");
                }
            }
            jobs.add(credential, Amendment::None, "renewal");
        } else if !matches!(role, Role::KubeletServer | Role::ComponentServer) {
            proposal.note(format!(
                "{place} is not from the cluster's CA, so it is not renewed; `kubepki repair` replaces it"
            ));
        }
    }
    let terms = Terms {
        days: options.days,
        new_keys: options.new_keys,
        remove_names: &removed,
        signed: &options.signed,
        ..Terms::default()
    };
    Certifier { blame, now: options.at, terms }.run(jobs, &mut proposal)?;
    Ok(proposal)
}
