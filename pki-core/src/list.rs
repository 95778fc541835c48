//! Describes every certificate of a cluster, for people and scripts.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::cluster::Cluster;
use crate::config::kubeconfig::Field;
use crate::error::Result;
use crate::layout::Role;
use crate::{Certificate, Snapshot, Time};

/// What a certificate says.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct CertificateInfo {
    /// Its subject.
    pub subject: String,
    /// Its issuer.
    pub issuer: String,
    /// The values of `C`, `ST`, `L`, `O`, `OU` and `CN` in the subject, where present. Kubernetes takes each `O` for a group.
    pub subject_parts: BTreeMap<String, Vec<String>>,
    /// The same for the issuer.
    pub issuer_parts: BTreeMap<String, Vec<String>>,
    /// Its serial number, in decimal.
    pub serial: String,
    /// The start of its validity.
    pub not_before: Time,
    /// The end of its validity.
    pub not_after: Time,
    /// The host names and addresses that it is valid for.
    pub names: Vec<String>,
    /// Its extended key usages. None allows every use.
    pub usages: Vec<String>,
    /// Whether it is a CA.
    pub is_ca: bool,
    /// Its key's algorithm, such as `RSA-2048`.
    pub key_algorithm: String,
    /// The start of its key's SHA-256 fingerprint, by which reports tell CAs of one name apart.
    pub key_id: String,
    /// The algorithm of its signature.
    pub signature_algorithm: String,
    /// Its SHA-256 fingerprint.
    pub fingerprint: String,
}

impl CertificateInfo {
    pub(crate) fn of(cert: &Certificate) -> CertificateInfo {
        let parts = |name: &crate::x509::Name| {
            ["C", "ST", "L", "O", "OU", "CN"]
                .iter()
                .map(|label| (label.to_string(), name.labelled(label).map(String::from).collect::<Vec<_>>()))
                .filter(|(_, values)| !values.is_empty())
                .collect()
        };
        CertificateInfo {
            subject: cert.subject(),
            issuer: cert.issuer(),
            subject_parts: parts(cert.subject_name()),
            issuer_parts: parts(cert.issuer_name()),
            serial: cert.serial_number(),
            not_before: cert.not_before(),
            not_after: cert.not_after(),
            names: cert.names(),
            usages: cert.usage_names(),
            is_ca: cert.is_ca(),
            key_algorithm: cert.public_key().algorithm_name(),
            key_id: cert.public_key().short_id(),
            signature_algorithm: cert.signature_algorithm(),
            fingerprint: cert.fingerprint(),
        }
    }
}

/// One certificate in one file of one node.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ListedCertificate {
    /// The node.
    pub node: String,
    /// The file.
    pub path: String,
    /// For a certificate inside a kubeconfig, the name of its cluster or user entry.
    pub entry: Option<String>,
    /// What its file is used as. An empty list means that nothing uses it.
    pub roles: Vec<Role>,
    /// Whether it only follows the leaf of that file, as part of its chain.
    pub in_chain: bool,
    /// The fingerprint of the CA that signed it, if that CA is on any node.
    pub signed_by: Option<String>,
    /// The certificate.
    pub certificate: CertificateInfo,
}

/// What [`list`] returns.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Listing {
    /// Whether every node and every needed file could be read.
    pub complete: bool,
    /// By node, those in use first.
    pub certificates: Vec<ListedCertificate>,
}

/// Every certificate on every node, in use or not.
///
/// ```no_run
/// # let snapshot = pki_core::Snapshot::default();
/// for listed in pki_core::list(&snapshot)?.certificates {
///     println!("{}:{} ends {}", listed.node, listed.path, listed.certificate.not_after);
/// }
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If the snapshot holds no certificate and no component.
pub fn list(snapshot: &Snapshot) -> Result<Listing> {
    let cluster = Cluster::derive(snapshot);
    crate::check::require_material(&cluster)?;
    let blame = crate::check::blame::Blame::new(&cluster, Time::from_unix(0), None);
    let mut listed = Vec::new();
    for (machine, node) in cluster.machines.iter().zip(&snapshot.nodes) {
        let mut files = BTreeMap::new();
        let pools = machine.files.iter().filter(|file| file.is_pool()).map(|file| (file, Role::Ca));
        for (file, role) in machine.credentials.iter().map(|own| (&own.cert, own.role)).chain(pools) {
            let context =
                file.content.as_ref().filter(|_| file.field.is_some()).and_then(|content| content.kubeconfig().ok());
            let entry = context.map(|context| {
                if file.field == Some(Field::Authority) {
                    context.cluster_name.clone()
                } else {
                    context.user_name.clone()
                }
            });
            files
                .entry((&file.real, file.field))
                .or_insert((&file.path, entry, &file.material, BTreeSet::new()))
                .3
                .insert(role);
        }
        let unused = machine
            .others
            .iter()
            .filter_map(|path| Some((path, None, node.file(path)?.content.material(), BTreeSet::new())));
        for (path, entry, material, roles) in files.into_values().chain(unused) {
            let own: Vec<_> = material.certificates().collect();
            for (index, cert) in own.iter().enumerate() {
                let mut issuers = own.iter().copied().chain(blame.authorities());
                listed.push(ListedCertificate {
                    node: node.name.to_string(),
                    path: node.shown(path),
                    entry: entry.clone(),
                    roles: roles.iter().copied().collect(),
                    in_chain: index > 0 && !roles.is_empty() && !roles.contains(&Role::Ca),
                    signed_by: issuers.find(|ca| cert.is_issued_by(ca)).map(Certificate::fingerprint),
                    certificate: CertificateInfo::of(cert),
                });
            }
        }
    }
    Ok(Listing { complete: cluster.is_complete(), certificates: listed })
}
