//! A certificate for a client of etcd that runs elsewhere, such as Patroni or APISIX.

use std::collections::BTreeSet;

use super::common::{IssueOptions, issuer_of};
use crate::cluster::{Cluster, Server, TrustIndex};
use crate::error::{Error, Result};
use crate::plan::clusters;
use crate::plan::edit::to_pem;
use crate::snapshot::Snapshot;
use crate::x509::{Host, PrivateKey, Template, Usage};

/// How a client talks to etcd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClientProtocol {
    /// As etcdctl. With authentication on, the certificate's common name is the user.
    Grpc,
    /// Through the JSON gateway, as Patroni and APISIX do. With authentication on, the gateway refuses a certificate
    /// that has a common name, so the name goes into the organization, and the client signs in with a password.
    Http,
}

/// What a client of etcd needs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EtcdClientFiles {
    /// Its certificate, then any intermediate CAs.
    pub chain_pem: String,
    /// Its key.
    pub key: PrivateKey,
    /// The CAs by which it verifies the members.
    pub cas_pem: String,
    /// The URLs that the members given advertise.
    pub endpoints: Vec<String>,
}

/// Issues a client called `name`, under the CA that signed the members' own certificates.
///
/// ```no_run
/// # let snapshot = pki_core::Snapshot::default();
/// use pki_core::{ClientProtocol, IssueOptions, Time, issue_etcd_client};
///
/// let files = issue_etcd_client(&snapshot, "patroni", ClientProtocol::Http, &IssueOptions::at(Time::now()))?;
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If no node runs an etcd that asks for certificates, no node holds its CA's key, or it admits only other names.
pub fn issue_etcd_client(
    snapshot: &Snapshot,
    name: &str,
    protocol: ClientProtocol,
    options: &IssueOptions,
) -> Result<EtcdClientFiles> {
    if name.is_empty() {
        return Err(Error::usage("a client needs a name"));
    }
    let cluster = Cluster::derive(snapshot);
    clusters::require_one(&cluster, "a new client")?;
    let index = TrustIndex::new(&cluster);
    let members = cluster
        .machines
        .iter()
        .flat_map(|machine| machine.etcd.first());
    let ports: Vec<&Server> = members.map(|member| &*member.clients).collect();
    let sound = ports.iter().find_map(|port| {
        let pair = port
            .credential
            .as_ref()
            .filter(|pair| index.vouches_for(pair))?;
        Some((port, pair.chain(), port.trust.file()?))
    });
    let Some((port, mut chain, pool)) = sound else {
        return Err(Error::usage(
            "no node given runs an etcd that has a sound certificate and asks its clients for one",
        ));
    };

    let mut template = match protocol {
        ClientProtocol::Grpc => Template::new(name, &[], options.at, options.leaf_days()),
        ClientProtocol::Http => Template::new("", &[name], options.at, options.leaf_days()),
    };
    admit(port, name, &mut template)?;
    let key = options.leaf_key()?;
    let signer = issuer_of(&index, &chain[0], options.at)?;
    chain[0] = signer.issue(&template.with_usage(Usage::Client), key.public_key())?;

    let advertised = ports.iter().flat_map(|port| &port.advertised);
    let endpoints: BTreeSet<String> = advertised.map(ToString::to_string).collect();
    Ok(EtcdClientFiles {
        chain_pem: to_pem(&chain),
        key,
        cas_pem: to_pem(&pool.certificates()),
        endpoints: endpoints.into_iter().collect(),
    })
}

/// Gives the certificate a host name, if the port admits only clients that have one.
fn admit(port: &Server, name: &str, template: &mut Template) -> Result<()> {
    if let Some(list) = &port.allowed_names
        && !port
            .names_in(list)
            .contains(&template.subject.common_name())
    {
        return Err(Error::refused(format!(
            "{} admits only the common names {}",
            list.origin, list.text
        )));
    }
    if let Some(list) = &port.allowed_hosts {
        if !port.names_in(list).contains(&name) {
            return Err(Error::refused(format!(
                "{} admits only the clients {}",
                list.origin, list.text
            )));
        }
        template.add_host(&Host::parse(name));
    }
    Ok(())
}
