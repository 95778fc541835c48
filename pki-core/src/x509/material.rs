//! What a PEM file holds, and what is wrong with it when it does not hold what its reader needs.

use std::ops::Range;

use memchr::memmem;

use super::{Certificate, Crl, Csr, KeyFault, PrivateKey, PublicKey, pem};
use crate::text;

/// The label under which a support bundle keeps a private key's public half.
pub(crate) const PUBLIC_HALF: &str = "KUBEPKI PUBLIC HALF";
/// The label of the empty block that stands for a key that was deliberately not read.
pub(crate) const WITHHELD_KEY: &str = "KUBEPKI WITHHELD KEY";

const NOT_PEM: &str = "not-pem";

#[derive(Debug)]
pub(crate) enum Item {
    Certificate(Result<Certificate, String>),
    Key(Result<PrivateKey, KeyFault>),
    PublicKey(PublicKey),
    Request(Box<Csr>),
    Crl(Box<Crl>),
    Other(String),
}

/// Why a file is of no use to its reader.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Flaw {
    pub detail: &'static str,
    pub message: String,
}

impl Flaw {
    pub fn new(detail: &'static str, message: impl Into<String>) -> Flaw {
        Flaw { detail, message: message.into() }
    }

    /// Whether the file is, or was meant to be, a certificate or a key.
    pub fn is_of_pem(&self) -> bool {
        self.detail != NOT_PEM
    }

    /// The file may be fine: kubepki just cannot tell.
    pub fn is_undecided(&self) -> bool {
        matches!(self.detail, "withheld" | "unsupported")
    }
}

#[derive(Debug, Default)]
pub(crate) struct Material {
    pub items: Vec<(Item, Range<usize>)>,
    /// Set if Go sees fewer blocks than a person would.
    damage: Option<Flaw>,
}

impl Material {
    pub fn parse(data: &[u8]) -> Material {
        let items: Vec<_> = pem::blocks(data).into_iter().map(|block| (item(&block), block.span)).collect();
        Material { damage: damage(data, items.len()), items }
    }

    /// Whatever a person would call the file's content, including what Go would not read: DER,
    /// base64, and PEM that is indented or follows a byte-order mark.
    pub fn salvage(data: &[u8]) -> Material {
        let tidy =
            zeroize::Zeroizing::new(text::join(text::decode(data).replace("\\n", "\n").lines().map(str::trim), "\n"));
        let found = Material::parse(tidy.as_bytes());
        if !found.items.is_empty() {
            return found;
        }
        if let Some(item) = from_der(data) {
            return Material { items: vec![(item, 0..data.len())], damage: None };
        }
        match pem::from_base64(tidy.as_bytes()) {
            Some(decoded) if !decoded.is_empty() => Material::salvage(&decoded),
            _ => found,
        }
    }

    /// The certificates that parse, as client-go reads a CA file.
    pub fn certificates(&self) -> impl Iterator<Item = &Certificate> {
        self.items.iter().filter_map(|(item, _)| if let Item::Certificate(Ok(cert)) = item { Some(cert) } else { None })
    }

    pub fn keys(&self) -> impl Iterator<Item = &PrivateKey> {
        self.items.iter().filter_map(|(item, _)| if let Item::Key(Ok(key)) = item { Some(key) } else { None })
    }

    pub fn has_encrypted_key(&self) -> bool {
        self.items.iter().any(|(item, _)| matches!(item, Item::Key(Err(KeyFault::Encrypted))))
    }

    pub fn has_key(&self) -> bool {
        self.items.iter().any(|(item, _)| matches!(item, Item::Key(_)))
    }

    /// The leaf and its intermediates, as `tls.X509KeyPair` reads them and the other end parses them.
    pub fn chain(&self) -> Result<Vec<Certificate>, Flaw> {
        let mut chain = Vec::new();
        for (item, _) in &self.items {
            if let Item::Certificate(parsed) = item {
                chain.push(parsed.clone().map_err(|why| unparsable(&why))?);
            }
        }
        if chain.is_empty() { Err(self.lack("certificate")) } else { Ok(chain) }
    }

    /// etcd refuses a CA file with any block that is not a certificate; client-go skips such blocks.
    pub fn pool(&self, strict: bool) -> Result<Vec<Certificate>, Flaw> {
        let pool: Vec<_> = self.certificates().cloned().collect();
        if !pool.is_empty() && (!strict || pool.len() == self.items.len()) {
            return Ok(pool);
        }
        self.chain()?;
        Err(Flaw::new("stray-block", "holds a block that is not a certificate, and etcd refuses such a CA file"))
    }

    pub fn key(&self) -> Result<&PrivateKey, Flaw> {
        match self.items.iter().find_map(|(item, _)| if let Item::Key(key) = item { Some(key) } else { None }) {
            Some(Ok(key)) => Ok(key),
            Some(Err(KeyFault::Encrypted)) => {
                Err(Flaw::new("encrypted", "is encrypted, and Go cannot ask for a passphrase"))
            }
            Some(Err(KeyFault::Corrupt)) => Err(Flaw::new("corrupt", "holds a private key that Go cannot parse")),
            Some(Err(KeyFault::Unsupported)) => {
                Err(Flaw::new("unsupported", "holds a P-224 key, which kubepki cannot check"))
            }
            Some(Err(KeyFault::Withheld)) => Err(Flaw::new("withheld", "holds a key that was not read")),
            None => Err(self.lack("private key")),
        }
    }

    /// Every key that an API server would take to verify tokens: public, private or in a certificate.
    pub fn public_keys(&self) -> Result<Vec<PublicKey>, Flaw> {
        let keys = self.items.iter().filter_map(|(item, _)| match item {
            Item::PublicKey(key) => Some(key.clone()),
            Item::Key(Ok(key)) if key.can_verify_tokens() => Some(key.public_key().clone()),
            Item::Certificate(Ok(cert)) => Some(cert.public_key().clone()),
            _ => None,
        });
        let keys: Vec<_> = keys.filter(PublicKey::can_verify_tokens).collect();
        match self.key() {
            _ if !keys.is_empty() => Ok(keys),
            Ok(_) => Err(Flaw::new(
                "encoding",
                "holds a key as PKCS #8, from which the API server reads only RSA; give it the public key",
            )),
            Err(flaw) => Err(if self.has_key() { flaw } else { self.lack("public key of RSA or ECDSA") }),
        }
    }

    pub fn damage(&self) -> Option<&Flaw> {
        self.damage.as_ref()
    }

    fn lack(&self, wanted: &str) -> Flaw {
        let held = match (&self.damage, self.items.first().map(|(item, _)| item)) {
            (Some(damage), _) => return damage.clone(),
            (_, Some(Item::Certificate(_))) => "a certificate",
            (_, Some(Item::Key(_))) => "a private key",
            (_, Some(Item::PublicKey(_))) => "a public key",
            (_, Some(Item::Request(_))) => "a certificate request",
            (_, Some(Item::Crl(_))) => "a revocation list",
            (_, Some(Item::Other(label))) => {
                return Flaw::new("swapped", format!("holds a {label:?} block, not a {wanted}"));
            }
            (_, None) => "nothing",
        };
        Flaw::new("swapped", format!("holds {held} where a {wanted} belongs"))
    }
}

fn unparsable(why: &str) -> Flaw {
    Flaw::new("corrupt", format!("holds a certificate that Go cannot parse ({why})"))
}

fn item(block: &pem::Block) -> Item {
    let parsed = match block.label.as_str() {
        "CERTIFICATE" => Some(Item::Certificate(Certificate::parse(&block.der))),
        label if label == "PRIVATE KEY" || label.ends_with(" PRIVATE KEY") => {
            Some(Item::Key(if block.encrypted { Err(KeyFault::Encrypted) } else { PrivateKey::parse(&block.der) }))
        }
        PUBLIC_HALF => Some(Item::Key(match PublicKey::parse(&block.der) {
            Some(public) => Ok(PrivateKey::public_half_only(public)),
            None if block.encrypted => Err(KeyFault::Encrypted),
            None => Err(KeyFault::Corrupt),
        })),
        WITHHELD_KEY => Some(Item::Key(Err(KeyFault::Withheld))),
        // Kubernetes ignores the label, and cannot read PKCS #1.
        "PUBLIC KEY" | "RSA PUBLIC KEY" => PublicKey::parse(&block.der).map(Item::PublicKey),
        "CERTIFICATE REQUEST" | "NEW CERTIFICATE REQUEST" | "X509 CRL" => from_der(&block.der),
        _ => None,
    };
    parsed.unwrap_or_else(|| Item::Other(block.label.clone()))
}

fn from_der(der: &[u8]) -> Option<Item> {
    (Certificate::parse(der).ok().map(|cert| Item::Certificate(Ok(cert))))
        .or_else(|| Csr::parse(der).map(|request| Item::Request(request.into())))
        .or_else(|| Crl::parse(der).map(|list| Item::Crl(list.into())))
        .or_else(|| PrivateKey::parse(der).ok().map(|key| Item::Key(Ok(key))))
        .or_else(|| PublicKey::parse(der).map(Item::PublicKey))
}

fn damage(data: &[u8], blocks: usize) -> Option<Flaw> {
    let begins: Vec<_> = memmem::find_iter(data, pem::BEGIN).collect();
    if blocks > 0 && blocks >= begins.len() {
        return None;
    }
    let ends = memmem::find_iter(data, b"-----END ").count();
    let last_line = data.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    let (detail, message) = if data.iter().all(|byte| *byte == 0 || byte.is_ascii_whitespace()) {
        ("empty", "is empty")
    } else if text::utf16(data).is_some() {
        ("encoding", "is UTF-16 text, in which Go finds no PEM block")
    } else if data.starts_with(text::BOM) && begins.first() == Some(&text::BOM.len()) {
        ("encoding", "starts with a byte-order mark, which hides the first PEM block from Go")
    } else if begins.iter().any(|at| *at > 0 && data[at - 1] != b'\n') || !begins.is_empty() && !data.contains(&b'\n') {
        ("layout", "has a BEGIN marker that is not on a line of its own, so Go does not see that block")
    } else if ends < begins.len() || last_line.starts_with(b"-----") && !last_line[1..].ends_with(b"-----") {
        ("cut", "is cut short: a PEM block has no END line")
    } else if !begins.is_empty() {
        ("corrupt", "has a damaged PEM block, which Go skips")
    } else if from_der(data).is_some() {
        ("encoding", "is DER, and Go reads only PEM here")
    } else if data.starts_with(b"LS0tLS1CRUdJTi") {
        ("encoding", "is PEM encoded once more in base64")
    } else {
        (NOT_PEM, "holds no PEM block")
    };
    Some(Flaw::new(detail, message))
}
