//! A kubeconfig for a person.

use super::common::{IssueOptions, issuer_of};
use crate::cluster::{Cluster, FileUse, TrustIndex};
use crate::config::kubeconfig;
use crate::config::url::Url;
use crate::error::{Error, Result};
use crate::layout::Role;
use crate::plan::clusters;
use crate::plan::edit::to_pem;
use crate::snapshot::Snapshot;
use crate::x509::{Certificate, Template, Usage};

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
    let cluster = Cluster::derive(snapshot);
    clusters::require_one(&cluster, "a new user")?;
    let index = TrustIndex::new(&cluster);
    let Some(model) = best_login(&cluster, &index) else {
        return Err(Error::usage("no node given has a sound kubeconfig"));
    };
    let key = options.leaf_key()?;
    let template =
        Template::new(user, groups, options.at, options.leaf_days()).with_usage(Usage::Client);
    let cert = issuer_of(&index, model.leaf, options.at)?.issue(&template, key.public_key())?;
    let pems = [
        &*to_pem(&model.pool.certificates()),
        &cert.to_pem(),
        &key.expose_pem(),
    ];
    Ok(kubeconfig::render(&model.server.to_string(), user, pems))
}

/// What a sound kubeconfig of the cluster says.
struct Login<'a> {
    role: Role,
    leaf: &'a Certificate,
    server: &'a Url,
    pool: &'a FileUse,
}

/// Best is one that works away from its node, and of those an administrator's.
fn best_login<'a>(cluster: &'a Cluster, index: &TrustIndex) -> Option<Login<'a>> {
    let mut logins = Vec::new();
    for user in cluster
        .machines
        .iter()
        .flat_map(|machine| &machine.api_clients)
    {
        if let (Some(pair), Some(dial), Some(pool)) = (
            &user.client.credential,
            &user.dial,
            user.client.trust.file(),
        ) && let Some(leaf) = pair.leaf()
            && !pair.cert.is_optional
            && !cluster.is_foreign(&pair.cert.real_location())
            && index.vouches_for(pair)
        {
            logins.push(Login {
                role: pair.role,
                leaf,
                server: &dial.url,
                pool,
            });
        }
    }
    logins
        .into_iter()
        .min_by_key(|login| (login.server.host.is_loopback(), login.role != Role::Admin))
}
