//! Describes every certificate of a cluster, for people and scripts.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::check::require_material;
use crate::cluster::{Cluster, FileUse, Machine, TrustIndex};
use crate::error::Result;
use crate::layout::Role;
use crate::model::{Field, ObjectRef};
use crate::snapshot::{Node, Snapshot};
use crate::time::Time;
use crate::x509::{Certificate, Material, Name};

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

impl Certificate {
    /// All that it says, as plain data: also its common name and groups, and the kind of its key.
    pub fn info(&self) -> CertificateInfo {
        CertificateInfo::of(self)
    }
}

impl CertificateInfo {
    pub(crate) fn of(cert: &Certificate) -> CertificateInfo {
        CertificateInfo {
            subject: cert.subject(),
            issuer: cert.issuer(),
            subject_parts: name_parts(cert.subject_name()),
            issuer_parts: name_parts(cert.issuer_name()),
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

fn name_parts(name: &Name) -> BTreeMap<String, Vec<String>> {
    let mut parts = BTreeMap::new();
    for label in ["C", "ST", "L", "O", "OU", "CN"] {
        let values: Vec<String> = name.labelled(label).map(String::from).collect();
        if !values.is_empty() {
            parts.insert(label.to_string(), values);
        }
    }
    parts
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
    /// The object and key, if it lies in one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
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
    let mut listing = Listing {
        complete: true,
        certificates: Vec::new(),
    };
    let of_objects = snapshot.of_objects(None);
    let of_nodes = (of_objects.is_none() || !snapshot.nodes.is_empty()).then_some(snapshot);
    for part in of_nodes.into_iter().chain(&of_objects) {
        let cluster = Cluster::derive(part);
        if of_nodes.is_none() || cluster.objects().is_none() {
            require_material(&cluster)?;
        }
        listing.complete &= cluster.is_complete();
        listing.certificates.extend(certificates_of(&cluster));
    }
    Ok(listing)
}

fn certificates_of(cluster: &Cluster) -> Vec<ListedCertificate> {
    let trust_index = TrustIndex::new(cluster);
    let mut certificates = Vec::new();
    for (machine, node) in cluster.machines.iter().zip(&cluster.snapshot.nodes) {
        let mut files = used_files(machine);
        files.extend(files_of_asides(machine));
        files.extend(unused_files(machine, node));
        for file in files {
            certificates.extend(file.certificates(node, &trust_index));
        }
    }
    certificates
}

/// A file, or one field of a kubeconfig.
struct ListedFile<'a> {
    path: &'a str,
    entry: Option<String>,
    material: &'a Material,
    roles: BTreeSet<Role>,
}

impl ListedFile<'_> {
    /// A certificate's issuer is looked for in the file itself, then in the whole cluster.
    fn certificates(&self, node: &Node, index: &TrustIndex) -> Vec<ListedCertificate> {
        let starts_with_leaf = !self.roles.is_empty() && !self.roles.contains(&Role::Ca);
        let mut listed = Vec::new();
        for (position, cert) in self.material.certificates().enumerate() {
            let in_file = self
                .material
                .certificates()
                .find(|ca| cert.is_issued_by(ca));
            let issuer = in_file.or_else(|| index.issuers_of(cert).next());
            listed.push(ListedCertificate {
                node: node.name.to_string(),
                path: node.shown(self.path),
                object: node.object_at(self.path),
                entry: self.entry.clone(),
                roles: self.roles.iter().copied().collect(),
                in_chain: starts_with_leaf && position > 0,
                signed_by: issuer.map(Certificate::fingerprint),
                certificate: CertificateInfo::of(cert),
            });
        }
        listed
    }
}

/// Each file once with all its roles, however many paths lead to it.
fn used_files(machine: &Machine) -> Vec<ListedFile<'_>> {
    let mut uses: Vec<(&FileUse, Role)> = Vec::new();
    for credential in &machine.credentials {
        uses.push((&credential.cert, credential.role));
    }
    for file in &machine.files {
        if file.is_pool() {
            uses.push((file, Role::Ca));
        }
    }
    let mut files = BTreeMap::new();
    for (file, role) in uses {
        let listed = files
            .entry((&file.real, file.location.field))
            .or_insert_with(|| ListedFile {
                path: file.path(),
                entry: kubeconfig_entry(file),
                material: &file.material,
                roles: BTreeSet::new(),
            });
        listed.roles.insert(role);
    }
    files.into_values().collect()
}

/// Each entry and file once, however many contexts use it.
fn files_of_asides(machine: &Machine) -> Vec<ListedFile<'_>> {
    let mut seen = BTreeSet::new();
    for file in &machine.files {
        seen.insert((&file.real, file.location.field, kubeconfig_entry(file)));
    }
    let mut files = Vec::new();
    for user in &machine.asides {
        let client = &user.client;
        let (Some(whole), Some(personal)) = (&client.kubeconfig, &client.personal) else {
            continue;
        };
        let mut groups = whole
            .content
            .iter()
            .flat_map(|content| &content.contexts().groups);
        let Some(Ok(context)) = groups
            .find(|group| group.names == personal.names)
            .map(|group| &group.context)
        else {
            continue;
        };
        let pool = client
            .trust
            .file()
            .map(|pool| (pool, Role::Ca, &context.cluster_name));
        let pair = client.credential.as_ref();
        let cert = pair.map(|pair| (&pair.cert, pair.role, &context.user_name));
        for (file, role, entry) in pool.into_iter().chain(cert) {
            let entry = file.is_embedded().then(|| entry.clone());
            if seen.insert((&file.real, file.location.field, entry.clone())) {
                files.push(ListedFile {
                    path: file.path(),
                    entry,
                    material: &file.material,
                    roles: BTreeSet::from([role]),
                });
            }
        }
    }
    files
}

fn unused_files<'a>(machine: &'a Machine, node: &'a Node) -> Vec<ListedFile<'a>> {
    let mut files = Vec::new();
    for path in &machine.unused_files {
        if let Some(file) = node.file(path) {
            files.push(ListedFile {
                path,
                entry: None,
                material: file.content.material(),
                roles: BTreeSet::new(),
            });
        }
    }
    files
}

/// The name of the cluster or user in which the material is embedded.
fn kubeconfig_entry(file: &FileUse) -> Option<String> {
    let field = file.location.field?;
    let context = file.content.as_ref()?.kubeconfig().ok()?;
    match field {
        Field::Authority => Some(context.cluster_name.clone()),
        Field::Certificate | Field::Key => Some(context.user_name.clone()),
    }
}
