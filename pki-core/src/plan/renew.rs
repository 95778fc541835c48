//! Renewal on request.

use super::bench::{Bench, Output};
use super::certify::{Certifier, Jobs, Terms};
use super::{Operation, Plan, authority};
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
    /// The new lifetime. Without it, each certificate gets its old one, and a year at least.
    pub days: Option<u32>,
    /// Make new keys.
    pub new_keys: bool,
    /// Names to add to server certificates; to those of API servers, unless `roles` says otherwise.
    pub add_names: Vec<String>,
    /// Names to take from them.
    pub remove_names: Vec<String>,
    /// Answers to [`Plan::requests`], each a leaf followed by any intermediates.
    pub signed: Vec<Vec<Certificate>>,
}

impl RenewOptions {
    /// Renews every leaf, as of the time `at`.
    pub fn at(at: Time) -> RenewOptions {
        let (nodes, roles, add_names, remove_names, signed) = Default::default();
        RenewOptions {
            at,
            nodes,
            roles,
            within_days: None,
            days: None,
            new_keys: false,
            add_names,
            remove_names,
            signed,
        }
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
/// If a node or name is not one, a node or needed file could not be read, or the plan would break a working link.
pub fn renew(snapshot: &Snapshot, options: &RenewOptions) -> Result<Plan> {
    let nodes = options.nodes.iter().map(|name| super::node_named(snapshot, name)).collect::<Result<Vec<_>>>()?;
    if options.roles == [Role::Ca] && (options.new_keys || !nodes.is_empty()) {
        return Err(Error::usage("a CA is extended with its key, on every node; `kubepki rotate-ca` replaces the key"));
    }
    let [added, removed] = [&options.add_names, &options.remove_names]
        .map(|names| names.iter().map(|name| super::host_named(name)).collect::<Result<Vec<Host>>>());
    let (added, removed) = (added?, removed?);
    let renames = !added.is_empty() || !removed.is_empty();
    let has_role = |role: Role| {
        if options.roles.is_empty() {
            role != Role::Ca && (!renames || role == Role::ApiServer)
        } else {
            options.roles.contains(&role)
        }
    };
    let is_due = |cert: &Certificate| {
        options.within_days.is_none_or(|days| cert.not_after() <= options.at.plus_days(days.into()))
    };
    let mut bench = Bench::new(snapshot);
    for of_authorities in [true, false].into_iter().filter(|of_authorities| !of_authorities || has_role(Role::Ca)) {
        let cluster = Cluster::derive(&bench.snapshot);
        let analysis = Analysis::new(&cluster, &CheckOptions::at(options.at), None)?;
        let (blame, mut output, mut jobs) = (&analysis.blame, Output::default(), Jobs::default());
        for ca in blame.authorities().iter().filter(|ca| of_authorities && is_due(ca)) {
            let is_in_use = cluster
                .credentials()
                .any(|own| own.role != Role::KubeletServer && own.leaf().is_some_and(|leaf| leaf.is_issued_by(ca)));
            match analysis.owner_command(0, &Remedy::Extend(ca.clone())).filter(|_| is_in_use) {
                Some(command) => output.note(format!("the installer owns the CAs: {command}")),
                None if is_in_use => {
                    authority::extend(blame, ca, options.days.or(Some(authority::CA_DAYS)), "renewal", &mut output)?
                }
                None => {}
            }
        }
        let chosen = cluster
            .credentials()
            .filter(|own| !of_authorities && own.role != Role::Ca && has_role(own.role) && !own.cert.is_optional);
        for credential in
            chosen.filter(|own| (nodes.is_empty() || nodes.contains(&own.cert.node)) && own.leaf().is_some_and(is_due))
        {
            let place = cluster.locate(credential.cert.node, &credential.cert.path);
            if let Some(command) = analysis.owner_command(credential.cert.node, &Remedy::RestoreKey(credential.clone()))
            {
                output.note(format!("the installer owns the certificates: {command}"));
            } else if blame.vouches_for(credential, &credential.cert.certificates()) {
                let names = added
                    .iter()
                    .filter(|_| credential.role.usages().contains(&Usage::Server))
                    .cloned()
                    .map(Amendment::Name);
                names.chain([Amendment::None]).for_each(|amendment| jobs.add(credential, amendment, "renewal"));
            } else if !matches!(credential.role, Role::KubeletServer | Role::ComponentServer) {
                output.note(format!(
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
        Certifier { blame, now: options.at, terms }.run(jobs, &mut output)?;
        bench.apply(output);
    }
    Plan::finish(snapshot, bench, Operation::Renew, options.at, None)
}
