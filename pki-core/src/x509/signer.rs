//! The seam to a CA's key.

use super::PublicKey;
use super::der::{self, encode};
use super::public_key::{Curve, KeyKind};
use super::signature::{ED25519, RSA_ARC, X962_ARC};
use crate::error::{Error, Result};

/// Signs with a CA's key, wherever that key is kept. Implement it to leave the key in a KMS;
/// `examples/renew_secrets.rs` does.
pub trait Signer: Send + Sync {
    /// Signs `message`, which is not yet hashed. An ECDSA signature is a DER sequence.
    ///
    /// # Errors
    /// If the key cannot be reached, or the scheme is not one that it knows.
    fn sign(&self, scheme: SignatureScheme, message: &[u8]) -> Result<Vec<u8>>;
}

/// How a [`Signer`] is to sign. It follows from the CA's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SignatureScheme {
    /// RSA PKCS #1 v1.5 with SHA-256.
    RsaPkcs1Sha256,
    /// ECDSA on P-256 with SHA-256.
    EcdsaP256Sha256,
    /// ECDSA on P-384 with SHA-384.
    EcdsaP384Sha384,
    /// ECDSA on P-521 with SHA-512.
    EcdsaP521Sha512,
    /// Ed25519.
    Ed25519,
}

impl SignatureScheme {
    pub(super) fn of(key: &PublicKey) -> Result<SignatureScheme> {
        Ok(match key.kind() {
            KeyKind::Rsa(_) => Self::RsaPkcs1Sha256,
            KeyKind::Ecdsa(Curve::P256) => Self::EcdsaP256Sha256,
            KeyKind::Ecdsa(Curve::P384) => Self::EcdsaP384Sha384,
            KeyKind::Ecdsa(Curve::P521) => Self::EcdsaP521Sha512,
            KeyKind::Ed25519 => Self::Ed25519,
            _ => return Err(Error::signing(format!("cannot sign with {key}"))),
        })
    }

    /// The AlgorithmIdentifier.
    pub(super) fn identifier(self) -> Vec<u8> {
        let ecdsa = |digest: u8| encode(der::OID, &[&X962_ARC, &[4, 3, digest]]);
        let content = match self {
            Self::RsaPkcs1Sha256 => [encode(der::OID, &[&RSA_ARC, &[11]]), vec![5, 0]].concat(),
            Self::EcdsaP256Sha256 => ecdsa(2),
            Self::EcdsaP384Sha384 => ecdsa(3),
            Self::EcdsaP521Sha512 => ecdsa(4),
            Self::Ed25519 => encode(der::OID, &[ED25519]),
        };
        encode(der::SEQUENCE, &[&content])
    }
}
