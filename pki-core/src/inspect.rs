//! Describes whatever one file holds.

use serde::Serialize;

use crate::config::kubeconfig::{self, Field};
use crate::error::{Error, Result};
use crate::list::CertificateInfo;
use crate::snapshot::{Content, MAX_FILE_BYTES};
use crate::x509::{Go, Item, KeyFault, Material, pem};
use crate::{Certificate, Fact, text};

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
    Inspected { kind: ItemKind::Context, entry: None, facts, certificate: None, problem }
}

fn items(bytes: &[u8]) -> Vec<Inspected> {
    let strict = Material::parse(bytes);
    let material = Material::salvage(bytes);
    let damage = strict.damage().map(|flaw| format!("the file {}", flaw.message));
    let describe = |(item, _): &(Item, _)| {
        let (mut certificate, mut problem) = (None, None);
        let (kind, facts) = match item {
            Item::Certificate(Ok(cert)) => {
                (certificate, problem) = (Some(CertificateInfo::of(cert)), cert.refusal(Go::ASSUMED).map(String::from));
                (ItemKind::Certificate, certificate_facts(cert))
            }
            Item::Certificate(Err(why)) => {
                problem = Some(why.clone());
                (ItemKind::Certificate, Vec::new())
            }
            Item::Key(Ok(key)) => (ItemKind::PrivateKey, vec![Fact::new("key", key.public_key().to_string())]),
            Item::Key(Err(fault)) => {
                problem = Some(
                    if *fault == KeyFault::Encrypted { "it is encrypted" } else { "kubepki cannot read it" }.into(),
                );
                (ItemKind::PrivateKey, Vec::new())
            }
            Item::PublicKey(key) => (ItemKind::PublicKey, vec![Fact::new("key", key.to_string())]),
            Item::Request(request) => {
                problem = (!request.is_signed).then(|| "its signature is not by its key".into());
                let facts = [
                    ("subject", request.subject.to_string()),
                    ("names", text::join(&request.hosts, ", ")),
                    ("key", request.key.to_string()),
                ];
                (ItemKind::Request, facts.map(|(label, value)| Fact::new(label, value)).into())
            }
            Item::Crl(list) => {
                let serials = text::some_of(list.serials.iter().map(|serial| text::hex(serial, "")));
                let facts = [
                    ("issuer", list.issuer.to_string()),
                    ("issued", list.this_update.to_string()),
                    ("next", text::some_of(list.next_update)),
                    ("revokes", serials),
                ];
                (ItemKind::RevocationList, facts.map(|(label, value)| Fact::new(label, value)).into())
            }
            Item::Other(label) => (ItemKind::Other, vec![Fact::new("label", label)]),
        };
        Inspected {
            kind,
            entry: None,
            facts,
            certificate,
            problem: problem.or_else(|| damage.clone().filter(|_| kind != ItemKind::RevocationList)),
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
