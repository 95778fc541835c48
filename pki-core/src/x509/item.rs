//! What one PEM block holds.

use super::cert::Certificate;
use super::crl::Crl;
use super::csr::Csr;
use super::key::{KeyFault, PrivateKey};
use super::pem::Block;
use super::public_key::PublicKey;

/// The label under which a support bundle keeps a private key's public half.
pub(crate) const PUBLIC_HALF: &str = "KUBEPKI PUBLIC HALF";
/// The label of the empty block that stands for a key that was deliberately not read.
pub(crate) const WITHHELD_KEY: &str = "KUBEPKI WITHHELD KEY";

#[derive(Debug)]
pub(crate) enum Item {
    /// The error is Go's.
    Certificate(Result<Certificate, String>),
    Key(Result<PrivateKey, KeyFault>),
    PublicKey(PublicKey),
    Request(Box<Csr>),
    Crl(Box<Crl>),
    /// Holds the block's label.
    Other(String),
}

impl Item {
    pub(super) fn from_block(block: &Block) -> Item {
        let label = block.label.as_str();
        let parsed = match label {
            "CERTIFICATE" => Some(Item::Certificate(Certificate::parse(&block.der))),
            // Kubernetes ignores the label, and cannot read PKCS #1.
            "PUBLIC KEY" | "RSA PUBLIC KEY" => PublicKey::parse(&block.der).map(Item::PublicKey),
            "CERTIFICATE REQUEST" | "NEW CERTIFICATE REQUEST" | "X509 CRL" => {
                Item::from_der(&block.der)
            }
            PUBLIC_HALF => Some(Item::Key(public_half(block))),
            WITHHELD_KEY => Some(Item::Key(Err(KeyFault::Withheld))),
            _ if label == "PRIVATE KEY" || label.ends_with(" PRIVATE KEY") => {
                Some(Item::Key(private_key(block)))
            }
            _ => None,
        };
        parsed.unwrap_or_else(|| Item::Other(label.into()))
    }

    /// The first kind of item as which the bytes parse.
    pub(super) fn from_der(der: &[u8]) -> Option<Item> {
        if let Ok(cert) = Certificate::parse(der) {
            Some(Item::Certificate(Ok(cert)))
        } else if let Some(request) = Csr::parse(der) {
            Some(Item::Request(request.into()))
        } else if let Some(list) = Crl::parse(der) {
            Some(Item::Crl(list.into()))
        } else if let Ok(key) = PrivateKey::parse(der) {
            Some(Item::Key(Ok(key)))
        } else {
            PublicKey::parse(der).map(Item::PublicKey)
        }
    }
}

fn private_key(block: &Block) -> Result<PrivateKey, KeyFault> {
    if block.encrypted {
        return Err(KeyFault::Encrypted);
    }
    PrivateKey::parse(&block.der)
}

fn public_half(block: &Block) -> Result<PrivateKey, KeyFault> {
    match PublicKey::parse(&block.der) {
        Some(public) => Ok(PrivateKey::public_half_only(public)),
        None if block.encrypted => Err(KeyFault::Encrypted),
        None => Err(KeyFault::Corrupt),
    }
}
