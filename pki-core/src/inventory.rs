//! Describes certificates for people and scripts: all those of a cluster, or those of one file.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::cluster::Cluster;
use crate::config::kubeconfig::{self, Field};
use crate::error::{Error, Result};
use crate::snapshot::{Content, MAX_FILE_BYTES};
use crate::x509::{Go, Item, KeyFault, Material, pem};
use crate::{Certificate, Fact, Snapshot, Time, text};

/// What a certificate says.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Description {
    /// Its subject.
    pub subject: String,
    /// Its issuer.
    pub issuer: String,
    /// The first value of `C`, `ST`, `L`, `O`, `OU` and `CN` in the subject, where present.
    pub subject_parts: BTreeMap<String, String>,
    /// The same for the issuer.
    pub issuer_parts: BTreeMap<String, String>,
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
    /// Its key's algorithm, and the start of that key's fingerprint.
    pub key: String,
    /// The algorithm of its signature.
    pub signature_algorithm: String,
    /// Its SHA-256 fingerprint.
    pub fingerprint: String,
}

impl Description {
    pub(crate) fn of(cert: &Certificate) -> Description {
        let parts = |name: &crate::x509::Name| {
            ["C", "ST", "L", "O", "OU", "CN"]
                .iter()
                .filter_map(|label| Some((label.to_string(), name.first(label)?.to_string())))
                .collect()
        };
        Description {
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
            key: cert.public_key().to_string(),
            signature_algorithm: cert.signature_algorithm(),
            fingerprint: cert.fingerprint(),
        }
    }
}

/// One certificate in one file of one node.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Listed {
    /// The node.
    pub node: String,
    /// The file.
    pub path: String,
    /// For a certificate inside a kubeconfig, the name of its cluster or user entry.
    pub entry: Option<String>,
    /// What it is used as, such as `etcd-peer` or `ca`. None means that nothing uses it.
    pub roles: Vec<String>,
    /// The fingerprint of the CA that signed it, if that CA is on any node.
    pub signed_by: Option<String>,
    /// The certificate.
    pub certificate: Description,
}

/// Every certificate on every node, in use or not.
///
/// # Errors
/// If the snapshot holds no certificate and no component.
pub fn list(snapshot: &Snapshot) -> Result<Vec<Listed>> {
    let cluster = Cluster::derive(snapshot);
    crate::check::require_material(&cluster)?;
    let blame = crate::check::blame::Blame::new(&cluster, Time::from_unix(0), None);
    let mut listed = Vec::new();
    for (machine, node) in cluster.machines.iter().zip(&snapshot.nodes) {
        let mut files = BTreeMap::new();
        let pools = machine.files.iter().filter(|file| file.is_pool()).map(|file| (file, "ca"));
        for (file, role) in machine.credentials.iter().map(|own| (&own.cert, own.role.id())).chain(pools) {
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
                let is_chain = index > 0 && !roles.is_empty() && !roles.contains("ca");
                let mut issuers = own.iter().copied().chain(blame.authorities());
                listed.push(Listed {
                    node: node.name.to_string(),
                    path: node.shown(path),
                    entry: entry.clone(),
                    roles: if is_chain {
                        vec!["chain".into()]
                    } else {
                        roles.iter().map(|role| role.to_string()).collect()
                    },
                    signed_by: issuers.find(|ca| cert.is_issued_by(ca)).map(Certificate::fingerprint),
                    certificate: Description::of(cert),
                });
            }
        }
    }
    Ok(listed)
}

/// One thing in a file: a certificate, key, request, revocation list or kubeconfig entry.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Inspected {
    /// `certificate`, `private-key`, `public-key`, `request`, `revocation-list`, `context` or `other`.
    pub kind: String,
    /// For something inside a kubeconfig, its entry and key.
    pub entry: Option<String>,
    /// What it says. Of a private key, only the public half.
    pub facts: Vec<Fact>,
    /// For a certificate, the same as data.
    pub certificate: Option<Description>,
    /// Why etcd or Kubernetes would refuse it as it is.
    pub problem: Option<String>,
}

/// Describes whatever a file holds, as PEM, DER, base64 or a kubeconfig.
///
/// # Errors
/// If it holds nothing of the kind, or is larger than 4 MiB.
pub fn inspect(bytes: &[u8]) -> Result<Vec<Inspected>> {
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::input(format!("is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let content = Content::new(bytes);
    let decoded = pem::from_base64(bytes).filter(|inner| memchr::memmem::find(inner, b"clusters:").is_some());
    let content = decoded.map_or(content, |inner| Content::new(&inner[..]));
    if let Some(document) =
        content.yaml().ok().filter(|document| !document.get("clusters").is_null() || !document.get("users").is_null())
    {
        let mut found = vec![current_context(&content)];
        for (field, name, value) in kubeconfig::embedded_values(document) {
            let data = value.text().and_then(|text| pem::from_base64(text.as_bytes())).unwrap_or_default();
            found.extend(
                items(&data)
                    .into_iter()
                    .map(|item| Inspected { entry: Some(format!("{name}: {}", field.data_key())), ..item }),
            );
        }
        return Ok(found);
    }
    let found = items(bytes);
    if found.is_empty() {
        let why = Material::parse(bytes).damage().map(|flaw| flaw.message.clone());
        return Err(Error::input(why.unwrap_or_else(|| "holds nothing that kubepki knows".into())));
    }
    Ok(found)
}

fn current_context(content: &Content) -> Inspected {
    let mut facts = Vec::new();
    if let Ok(context) = content.kubeconfig() {
        facts.push(Fact::new("server", context.cluster.get("server").text().unwrap_or_default()));
        facts.push(Fact::new("user", &context.user_name));
        facts.extend(
            Field::ALL.iter().filter_map(|field| Some(Fact::new(field.path_key(), context.path(*field).text()?))),
        );
        facts.extend(
            context.has_other_credentials().then(|| Fact::new("also", "a token, password or plugin (not shown)")),
        );
    }
    let problem = content.kubeconfig().err().map(|flaw| format!("the file {}", flaw.message));
    Inspected { kind: "context".into(), entry: None, facts, certificate: None, problem }
}

fn items(bytes: &[u8]) -> Vec<Inspected> {
    let strict = Material::parse(bytes);
    let material = Material::salvage(bytes);
    let damage = strict.damage().map(|flaw| format!("the file {}", flaw.message));
    let describe = |(item, _): &(Item, _)| {
        let (mut certificate, mut problem) = (None, None);
        let (kind, facts) = match item {
            Item::Certificate(Ok(cert)) => {
                (certificate, problem) = (Some(Description::of(cert)), cert.refusal(Go::ASSUMED).map(String::from));
                ("certificate", certificate_facts(cert))
            }
            Item::Certificate(Err(why)) => {
                problem = Some(why.clone());
                ("certificate", Vec::new())
            }
            Item::Key(Ok(key)) => ("private-key", vec![Fact::new("key", key.public_key().to_string())]),
            Item::Key(Err(fault)) => {
                problem = Some(
                    if *fault == KeyFault::Encrypted { "it is encrypted" } else { "kubepki cannot read it" }.into(),
                );
                ("private-key", Vec::new())
            }
            Item::PublicKey(key) => ("public-key", vec![Fact::new("key", key.to_string())]),
            Item::Request(request) => {
                problem = (!request.is_signed).then(|| "its signature is not by its key".into());
                let facts = [
                    ("subject", request.subject.to_string()),
                    ("names", text::join(&request.hosts, ", ")),
                    ("key", request.key.to_string()),
                ];
                ("request", facts.map(|(label, value)| Fact::new(label, value)).into())
            }
            Item::Crl(list) => {
                let serials = text::some_of(list.serials.iter().map(|serial| text::hex(serial, "")));
                let facts = [
                    ("issuer", list.issuer.to_string()),
                    ("issued", list.this_update.to_string()),
                    ("next", text::some_of(list.next_update)),
                    ("revokes", serials),
                ];
                ("revocation-list", facts.map(|(label, value)| Fact::new(label, value)).into())
            }
            Item::Other(label) => ("other", vec![Fact::new("label", label)]),
        };
        Inspected {
            kind: kind.into(),
            entry: None,
            facts,
            certificate,
            problem: problem.or_else(|| damage.clone().filter(|_| kind != "revocation-list")),
        }
    };
    material.items.iter().map(describe).collect()
}

fn certificate_facts(cert: &Certificate) -> Vec<Fact> {
    let facts = [
        ("subject", cert.subject()),
        ("issuer", cert.issuer()),
        ("valid", format!("{} to {}", cert.not_before(), cert.not_after())),
        ("names", cert.names().join(", ")),
        (
            "usages",
            if cert.is_ca() {
                "CA".into()
            } else {
                Some(cert.usage_names().join(", ")).filter(|own| !own.is_empty()).unwrap_or_else(|| "any".into())
            },
        ),
        ("key", cert.public_key().to_string()),
        ("signature", cert.signature_algorithm()),
        ("serial", cert.serial_number()),
        ("sha-256", cert.fingerprint()),
    ];
    facts.into_iter().filter(|(_, value)| !value.is_empty()).map(|(label, value)| Fact::new(label, value)).collect()
}
