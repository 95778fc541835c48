//! Describes whatever one file holds.

use serde::Serialize;

use crate::check::Fact;
use crate::config::kubeconfig;
use crate::config::yaml::Yaml;
use crate::error::{Error, Result};
use crate::list::CertificateInfo;
use crate::model::Field;
use crate::snapshot::{Content, MAX_FILE_BYTES};
use crate::text;
use crate::x509::{Certificate, Crl, Csr, Flaw, Go, Item, KeyFault, Material, PublicKey, pem};

/// One thing in a file: a certificate, key, request, revocation list or kubeconfig entry.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Inspected {
    /// What it is.
    pub kind: ItemKind,
    /// For something inside a kubeconfig, its entry and key.
    pub entry: Option<String>,
    /// What it says. Of a private key, only the public half.
    pub facts: Vec<Fact>,
    /// For a certificate, the same as data.
    pub certificate: Option<CertificateInfo>,
    /// Why etcd or Kubernetes would refuse it as it is.
    pub problem: Option<String>,
}

impl Inspected {
    fn new(kind: ItemKind, facts: Vec<Fact>) -> Inspected {
        Inspected {
            kind,
            entry: None,
            facts,
            certificate: None,
            problem: None,
        }
    }

    fn unreadable(kind: ItemKind, problem: impl Into<String>) -> Inspected {
        Inspected {
            problem: Some(problem.into()),
            ..Inspected::new(kind, Vec::new())
        }
    }
}

/// The kinds of [`Inspected`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ItemKind {
    /// A certificate.
    Certificate,
    /// A private key.
    PrivateKey,
    /// A public key.
    PublicKey,
    /// A certificate request.
    Request,
    /// A revocation list.
    RevocationList,
    /// A kubeconfig's current context.
    Context,
    /// A PEM block of another kind.
    Other,
}

impl std::fmt::Display for ItemKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            ItemKind::Certificate => "certificate",
            ItemKind::PrivateKey => "private key",
            ItemKind::PublicKey => "public key",
            ItemKind::Request => "request",
            ItemKind::RevocationList => "revocation list",
            ItemKind::Context => "context",
            ItemKind::Other => "other",
        })
    }
}

/// Describes whatever a file holds, as PEM, DER, base64 or a kubeconfig.
///
/// ```
/// use pki_core::{ItemKind, KeyAlgorithm, PrivateKey, inspect};
///
/// let file = PrivateKey::generate(KeyAlgorithm::EcdsaP256)?.public_key().to_pem();
/// assert_eq!(inspect(file.as_bytes())?[0].kind, ItemKind::PublicKey);
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If it holds nothing of the kind, or is larger than 4 MiB.
pub fn inspect(bytes: &[u8]) -> Result<Vec<Inspected>> {
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::input(format!(
            "is larger than {} MiB",
            MAX_FILE_BYTES >> 20
        )));
    }
    let content = match pem::from_base64(bytes) {
        // A kubeconfig as a Secret holds it.
        Some(decoded) if memchr::memmem::find(&decoded, b"clusters:").is_some() => {
            Content::new(&decoded[..])
        }
        _ => Content::new(bytes),
    };
    if let Ok(document) = content.yaml()
        && is_kubeconfig(document)
    {
        let mut found = vec![current_context(&content)];
        found.extend(embedded_items(document));
        return Ok(found);
    }
    let found = items(bytes);
    if !found.is_empty() {
        return Ok(found);
    }
    match Material::parse(bytes).damage() {
        Some(flaw) => Err(Error::input(flaw.message.clone())),
        None => Err(Error::input("holds nothing that kubepki knows")),
    }
}

fn is_kubeconfig(document: &Yaml) -> bool {
    !document.get("clusters").is_null() || !document.get("users").is_null()
}

fn problem_of_file(flaw: &Flaw) -> String {
    format!("the file {}", flaw.message)
}

fn current_context(content: &Content) -> Inspected {
    let context = match content.kubeconfig() {
        Ok(context) => context,
        Err(flaw) => return Inspected::unreadable(ItemKind::Context, problem_of_file(flaw)),
    };
    let server = context.cluster.get("server").text().unwrap_or_default();
    let mut facts = vec![
        Fact::new("server", server),
        Fact::new("user", &context.user_name),
    ];
    for field in Field::ALL {
        if let Some(path) = context.path(field).text() {
            facts.push(Fact::new(field.path_key(), path));
        }
    }
    if context.has_other_credentials() {
        facts.push(Fact::new("also", "a token, password or plugin (not shown)"));
    }
    Inspected::new(ItemKind::Context, facts)
}

/// What all clusters and users of a kubeconfig embed.
fn embedded_items(document: &Yaml) -> Vec<Inspected> {
    let mut found = Vec::new();
    for (field, entry_name, value) in kubeconfig::embedded_values(document) {
        let base64 = value.text().unwrap_or_default();
        let decoded = pem::from_base64(base64.as_bytes()).unwrap_or_default();
        for mut item in items(&decoded) {
            item.entry = Some(format!("{entry_name}: {}", field.data_key()));
            found.push(item);
        }
    }
    found
}

/// All that a person would see in the bytes. If Go would see less, each item says why.
fn items(bytes: &[u8]) -> Vec<Inspected> {
    let damage = Material::parse(bytes).damage().map(problem_of_file);
    let mut found = Vec::new();
    for (item, _) in &Material::salvage(bytes).items {
        let mut inspected = describe(item);
        // For a revocation list, DER is no fault.
        if inspected.problem.is_none() && inspected.kind != ItemKind::RevocationList {
            inspected.problem = damage.clone();
        }
        found.push(inspected);
    }
    found
}

fn describe(item: &Item) -> Inspected {
    match item {
        Item::Certificate(Ok(cert)) => describe_certificate(cert),
        Item::Certificate(Err(why)) => Inspected::unreadable(ItemKind::Certificate, why),
        Item::Key(Ok(key)) => {
            Inspected::new(ItemKind::PrivateKey, vec![key_fact(key.public_key())])
        }
        Item::Key(Err(KeyFault::Encrypted)) => {
            Inspected::unreadable(ItemKind::PrivateKey, "it is encrypted")
        }
        Item::Key(Err(_)) => Inspected::unreadable(ItemKind::PrivateKey, "kubepki cannot read it"),
        Item::PublicKey(key) => Inspected::new(ItemKind::PublicKey, vec![key_fact(key)]),
        Item::Request(request) => describe_request(request),
        Item::Crl(list) => describe_revocation_list(list),
        Item::Other(label) => Inspected::new(ItemKind::Other, vec![Fact::new("label", label)]),
    }
}

fn key_fact(key: &PublicKey) -> Fact {
    Fact::new("key", key.to_string())
}

fn describe_certificate(cert: &Certificate) -> Inspected {
    let usage_names = cert.usage_names();
    let usages = if cert.is_ca() {
        "CA".into()
    } else if usage_names.is_empty() {
        "any".into()
    } else {
        usage_names.join(", ")
    };
    let mut facts = vec![
        Fact::new("subject", cert.subject()),
        Fact::new("issuer", cert.issuer()),
        Fact::new(
            "valid",
            format!("{} to {}", cert.not_before(), cert.not_after()),
        ),
        Fact::new("names", cert.names().join(", ")),
        Fact::new("usages", usages),
        key_fact(cert.public_key()),
        Fact::new("signature", cert.signature_algorithm()),
        Fact::new("serial", cert.serial_number()),
        Fact::new("sha-256", cert.fingerprint()),
    ];
    facts.retain(|fact| !fact.value.is_empty());
    Inspected {
        certificate: Some(CertificateInfo::of(cert)),
        problem: cert.refusal(Go::ASSUMED).map(String::from),
        ..Inspected::new(ItemKind::Certificate, facts)
    }
}

fn describe_request(request: &Csr) -> Inspected {
    let facts = vec![
        Fact::new("subject", request.subject.to_string()),
        Fact::new("names", text::join(&request.hosts, ", ")),
        key_fact(&request.key),
    ];
    let mut inspected = Inspected::new(ItemKind::Request, facts);
    if !request.is_signed {
        inspected.problem = Some("its signature is not by its key".into());
    }
    inspected
}

fn describe_revocation_list(list: &Crl) -> Inspected {
    let serials = list.serials.iter().map(|serial| text::hex(serial, ""));
    let facts = vec![
        Fact::new("issuer", list.issuer.to_string()),
        Fact::new("issued", list.this_update.to_string()),
        Fact::new("next", text::some_of(list.next_update)),
        Fact::new("revokes", text::some_of(serials)),
    ];
    Inspected::new(ItemKind::RevocationList, facts)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::fixtures;

    #[test]
    fn der_is_described_with_the_reason_why_go_would_not_read_it() {
        let found = inspect(fixtures::root("ca").certificate().der()).unwrap();
        assert_eq!(found[0].facts[0], Fact::new("subject", "CN=ca"));
        assert_eq!(
            found[0].problem.as_deref(),
            Some("the file is DER, and Go reads only PEM here")
        );
    }

    #[test]
    fn a_kubeconfig_in_base64_shows_only_the_public_half_of_its_key() {
        let key = fixtures::key();
        let file = kubeconfig::render(
            "https://lb",
            "admin",
            ["/ca.crt", "/a.crt", &key.expose_pem()],
        );
        let found = inspect(pem::to_base64(file.as_bytes()).as_bytes()).unwrap();
        assert_eq!(found[0].facts[0], Fact::new("server", "https://lb"));
        assert_eq!(found[1].entry.as_deref(), Some("admin: client-key-data"));
        assert_eq!(found[1].facts, [key_fact(key.public_key())]);
    }
}
