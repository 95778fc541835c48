//! Public keys.

use std::fmt;
use std::sync::Arc;

use super::der::{self, Der};
use super::go::ReleaseErrors;
use super::hash::sha256;
use super::key_algorithm::KeyAlgorithm;
use super::{oid, pem};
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
    /// With the size of the modulus in bits.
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
    /// From a `SubjectPublicKeyInfo`.
    pub(crate) fn parse(encoded: &[u8]) -> Option<PublicKey> {
        PublicKey::decode(encoded, &mut ReleaseErrors::default()).ok()
    }

    /// Go's `parsePublicKey`, with its errors. Whether a point lies on its curve is not checked.
    pub(super) fn decode(
        encoded: &[u8],
        release_errors: &mut ReleaseErrors,
    ) -> Result<PublicKey, &'static str> {
        let mut fields = Der(encoded).sequence().ok_or("x509: malformed spki")?;
        let mut identifier = fields
            .sequence()
            .ok_or("x509: malformed public key algorithm identifier")?;
        let algorithm = identifier.oid().ok_or("x509: malformed OID")?;
        let parameters = identifier;
        let bits = fields.bits().ok_or("x509: malformed subjectPublicKey")?;
        let kind = match algorithm {
            oid::RSA_KEY => rsa_kind(parameters, bits)?,
            oid::EC_KEY => ecdsa_kind(parameters, bits, release_errors)?,
            oid::ED25519 => ed25519_kind(parameters, bits)?,
            _ => KeyKind::Other,
        };
        Ok(PublicKey {
            kind,
            der: encoded.into(),
        })
    }

    /// From the digits of two DER integers.
    pub(super) fn rsa(modulus: &[u8], exponent: &[u8]) -> Option<PublicKey> {
        let algorithm = der::encode_sequence(&[&der::encode_oid(oid::RSA_KEY), der::ENCODED_NULL]);
        let numbers = der::encode_sequence(&[
            &der::encode(der::INTEGER, &[modulus]),
            &der::encode(der::INTEGER, &[exponent]),
        ]);
        PublicKey::parse(&der::encode_sequence(&[
            &algorithm,
            &der::encode_bits(&numbers),
        ]))
    }

    pub(crate) fn algorithm_name(&self) -> String {
        match self.kind {
            KeyKind::Rsa(bits) => format!("RSA-{bits}"),
            KeyKind::Ecdsa(curve) => format!("ECDSA-{curve:?}"),
            KeyKind::Ed25519 => "Ed25519".into(),
            KeyKind::Other => "unknown algorithm".into(),
        }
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
        match self.kind {
            KeyKind::Rsa(bits) => Some(bits),
            _ => None,
        }
    }

    /// Whether Kubernetes takes such a key for service-account tokens.
    pub(crate) fn can_verify_tokens(&self) -> bool {
        matches!(self.kind, KeyKind::Rsa(_) | KeyKind::Ecdsa(_))
    }

    /// The `subjectPublicKey`: the key without its algorithm.
    pub(crate) fn bits(&self) -> &[u8] {
        let Some(mut fields) = Der(&self.der).sequence() else {
            return &[];
        };
        let _algorithm = fields.any();
        fields.bits().unwrap_or_default()
    }

    /// The start of the key's SHA-256 fingerprint.
    pub(crate) fn short_id(&self) -> String {
        text::hex(&sha256(&self.der)[..3], ":")
    }

    /// Whether it has that algorithm and size.
    pub(crate) fn is_of(&self, algorithm: KeyAlgorithm) -> bool {
        self.kind
            == match algorithm {
                KeyAlgorithm::Rsa2048 => KeyKind::Rsa(2048),
                KeyAlgorithm::Rsa3072 => KeyKind::Rsa(3072),
                KeyAlgorithm::Rsa4096 => KeyKind::Rsa(4096),
                KeyAlgorithm::EcdsaP256 => KeyKind::Ecdsa(Curve::P256),
                KeyAlgorithm::EcdsaP384 => KeyKind::Ecdsa(Curve::P384),
                KeyAlgorithm::EcdsaP521 => KeyKind::Ecdsa(Curve::P521),
                KeyAlgorithm::Ed25519 => KeyKind::Ed25519,
            }
    }

    /// Whether it is shorter than any standard now allows.
    pub(crate) fn is_weak(&self) -> bool {
        matches!(
            self.kind,
            KeyKind::Rsa(..2048) | KeyKind::Ecdsa(Curve::P224)
        )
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

fn rsa_kind(parameters: Der, bits: &[u8]) -> Result<KeyKind, &'static str> {
    if parameters.0 != der::ENCODED_NULL {
        return Err("x509: RSA key missing NULL parameters");
    }
    let mut numbers = Der(bits).sequence().ok_or("x509: invalid RSA public key")?;
    let modulus = numbers.integer().ok_or("x509: invalid RSA modulus")?;
    let digits = der::without_leading_zeros(modulus);
    if digits.is_empty() || der::is_negative(modulus) {
        return Err("x509: RSA modulus is not a positive number");
    }
    Ok(KeyKind::Rsa(
        digits.len() * 8 - digits[0].leading_zeros() as usize,
    ))
}

fn ecdsa_kind(
    mut parameters: Der,
    point: &[u8],
    release_errors: &mut ReleaseErrors,
) -> Result<KeyKind, &'static str> {
    const UNCOMPRESSED: u8 = 4;
    let (curve, coordinate_bytes) =
        match parameters.oid().ok_or("x509: invalid ECDSA parameters")? {
            oid::P224 => (Curve::P224, 28),
            oid::P256 => (Curve::P256, 32),
            oid::P384 => (Curve::P384, 48),
            oid::P521 => (Curve::P521, 66),
            _ => return Err("x509: unsupported elliptic curve"),
        };
    if point.len() != 1 + 2 * coordinate_bytes || point[0] != UNCOMPRESSED {
        release_errors.add(26.., "ecdsa: invalid uncompressed public key");
        return Err("x509: failed to unmarshal elliptic curve point");
    }
    Ok(KeyKind::Ecdsa(curve))
}

fn ed25519_kind(parameters: Der, bits: &[u8]) -> Result<KeyKind, &'static str> {
    if !parameters.is_empty() {
        return Err("x509: Ed25519 key encoded with illegal parameters");
    }
    if bits.len() != 32 {
        return Err("x509: wrong Ed25519 public key size");
    }
    Ok(KeyKind::Ed25519)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_of_an_rsa_key_counts_from_its_first_bit() {
        let size = |modulus: &[u8]| PublicKey::rsa(modulus, &[3])?.rsa_bits();
        assert_eq!(size(&[0, 0x80, 1]), Some(16));
        assert_eq!(size(&[0x01, 1]), Some(9));
        assert_eq!(size(&[0x80, 1]), None);
        assert_eq!(size(&[0]), None);
    }

    #[test]
    fn a_successor_has_the_next_usual_size() {
        let successor = |bytes: usize| {
            PublicKey::rsa(&vec![0x7f; bytes], &[3])
                .unwrap()
                .successor()
        };
        assert_eq!(successor(128), KeyAlgorithm::Rsa2048);
        assert_eq!(successor(300), KeyAlgorithm::Rsa3072);
        assert_eq!(successor(500), KeyAlgorithm::Rsa4096);
    }
}
