//! Public keys.

use std::fmt;
use std::sync::Arc;

use super::der::{self, Der};
use super::go::Refusals;
use super::signature::{ED25519, RSA_ARC, X962_ARC};
use super::{Item, KeyAlgorithm, Material, pem};
use crate::error::{Error, Result};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Curve {
    P224,
    P256,
    P384,
    P521,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum KeyKind {
    Rsa(usize),
    Ecdsa(Curve),
    Ed25519,
    Other,
}

/// A public key. It prints as its algorithm and the start of its fingerprint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PublicKey {
    kind: KeyKind,
    der: Arc<[u8]>,
}

impl PublicKey {
    /// The key of the first public key, certificate or certificate request in a PEM file.
    ///
    /// # Errors
    /// [`Input`](crate::ErrorKind::Input) if there is none. A request counts only if its own key signed it.
    pub fn from_pem(pem: &[u8]) -> Result<PublicKey> {
        let found = Material::parse(pem).items.into_iter().find_map(|(item, _)| match item {
            Item::PublicKey(key) => Some(key),
            Item::Certificate(Ok(cert)) => Some(cert.public_key().clone()),
            Item::Request(request) if request.is_signed => Some(request.key),
            _ => None,
        });
        found.ok_or_else(|| Error::input("holds no public key, certificate or signed request"))
    }

    pub(crate) fn algorithm_name(&self) -> String {
        match self.kind {
            KeyKind::Rsa(bits) => format!("RSA-{bits}"),
            KeyKind::Ecdsa(curve) => format!("ECDSA-{curve:?}"),
            KeyKind::Ed25519 => "Ed25519".into(),
            KeyKind::Other => "unknown algorithm".into(),
        }
    }

    pub(crate) fn parse(encoded: &[u8]) -> Option<PublicKey> {
        PublicKey::decode(encoded, &mut Refusals::default()).ok()
    }

    /// Errors are in Go's words. Whether a point lies on its curve is not checked.
    pub(super) fn decode(encoded: &[u8], refusals: &mut Refusals) -> Result<PublicKey, &'static str> {
        let mut fields = Der(encoded).nested(der::SEQUENCE).ok_or("x509: malformed spki")?;
        let mut algorithm = fields.nested(der::SEQUENCE).ok_or("x509: malformed public key algorithm identifier")?;
        let (oid, bits) =
            (algorithm.oid().ok_or("x509: malformed OID")?, fields.bits().ok_or("x509: malformed subjectPublicKey")?);
        let kind = match (oid.strip_prefix(&RSA_ARC), oid.strip_prefix(&X962_ARC)) {
            (Some([1]), _) if algorithm.0 != [5, 0] => return Err("x509: RSA key missing NULL parameters"),
            (Some([1]), _) => {
                let modulus =
                    Der(bits).nested(der::SEQUENCE).ok_or("x509: invalid RSA public key")?.bytes(der::INTEGER);
                let modulus = modulus.filter(|digits| der::is_minimal(digits)).ok_or("x509: invalid RSA modulus")?;
                let digits =
                    Some(der::without_leading_zeros(modulus)).filter(|digits| !digits.is_empty() && modulus[0] < 0x80);
                let digits = digits.ok_or("x509: RSA modulus is not a positive number")?;
                KeyKind::Rsa(digits.len() * 8 - digits[0].leading_zeros() as usize)
            }
            (_, Some([2, 1])) => {
                let (curve, size) = match algorithm.oid().ok_or("x509: invalid ECDSA parameters")? {
                    [0x2a, 0x86, 0x48, 0xce, 0x3d, 3, 1, 7] => (Curve::P256, 32),
                    [0x2b, 0x81, 4, 0, 33] => (Curve::P224, 28),
                    [0x2b, 0x81, 4, 0, 34] => (Curve::P384, 48),
                    [0x2b, 0x81, 4, 0, 35] => (Curve::P521, 66),
                    _ => return Err("x509: unsupported elliptic curve"),
                };
                if bits.len() != 1 + 2 * size || bits[0] != 4 {
                    refusals.add(26.., "ecdsa: invalid uncompressed public key");
                    return Err("x509: failed to unmarshal elliptic curve point");
                }
                KeyKind::Ecdsa(curve)
            }
            _ if oid != ED25519 => KeyKind::Other,
            _ if !algorithm.is_empty() => return Err("x509: Ed25519 key encoded with illegal parameters"),
            _ if bits.len() != 32 => return Err("x509: wrong Ed25519 public key size"),
            _ => KeyKind::Ed25519,
        };
        Ok(PublicKey { kind, der: encoded.into() })
    }

    /// From a PKCS #1 `RSAPublicKey`.
    pub(crate) fn rsa(bits: &[u8]) -> Option<PublicKey> {
        let algorithm = der::encode(der::SEQUENCE, &[&der::encode(der::OID, &[&RSA_ARC, &[1]]), &[5, 0]]);
        Self::parse(&der::encode(der::SEQUENCE, &[&algorithm, &der::encode(der::BIT_STRING, &[&[0], bits])]))
    }

    pub(crate) fn der(&self) -> &[u8] {
        &self.der
    }

    /// The key as a `PUBLIC KEY` block.
    pub fn to_pem(&self) -> String {
        pem::encode("PUBLIC KEY", &self.der)
    }

    pub(super) fn kind(&self) -> KeyKind {
        self.kind
    }

    pub(crate) fn rsa_bits(&self) -> Option<usize> {
        if let KeyKind::Rsa(bits) = self.kind { Some(bits) } else { None }
    }

    pub(crate) fn can_verify_tokens(&self) -> bool {
        matches!(self.kind, KeyKind::Rsa(_) | KeyKind::Ecdsa(_))
    }

    pub(crate) fn bits(&self) -> &[u8] {
        let fields = Der(&self.der).nested(der::SEQUENCE);
        fields.and_then(|mut fields| fields.any().and_then(|_| fields.bits())).unwrap_or_default()
    }

    /// The start of the key's SHA-256 fingerprint.
    pub(crate) fn short_id(&self) -> String {
        text::hex(&super::sha256(&self.der)[..3], ":")
    }

    /// The algorithm of a key that could take this one's place.
    pub(crate) fn successor(&self) -> KeyAlgorithm {
        match self.kind {
            KeyKind::Rsa(2049..=3072) => KeyAlgorithm::Rsa3072,
            KeyKind::Rsa(3073..) => KeyAlgorithm::Rsa4096,
            KeyKind::Rsa(_) | KeyKind::Other => KeyAlgorithm::Rsa2048,
            KeyKind::Ecdsa(Curve::P224 | Curve::P256) => KeyAlgorithm::EcdsaP256,
            KeyKind::Ecdsa(Curve::P384) => KeyAlgorithm::EcdsaP384,
            KeyKind::Ecdsa(Curve::P521) => KeyAlgorithm::EcdsaP521,
            KeyKind::Ed25519 => KeyAlgorithm::Ed25519,
        }
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.algorithm_name(), self.short_id())
    }
}
