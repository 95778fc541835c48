//! Signing with a CA's key, wherever that key is kept.

use super::public_key::{Curve, KeyKind, PublicKey};
use super::{der, oid};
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
        match key.kind() {
            KeyKind::Rsa(_) => Ok(Self::RsaPkcs1Sha256),
            KeyKind::Ecdsa(Curve::P256) => Ok(Self::EcdsaP256Sha256),
            KeyKind::Ecdsa(Curve::P384) => Ok(Self::EcdsaP384Sha384),
            KeyKind::Ecdsa(Curve::P521) => Ok(Self::EcdsaP521Sha512),
            KeyKind::Ed25519 => Ok(Self::Ed25519),
            KeyKind::Ecdsa(Curve::P224) | KeyKind::Other => {
                Err(Error::signing(format!("cannot sign with {key}")))
            }
        }
    }

    /// The encoded `AlgorithmIdentifier`.
    pub(super) fn identifier(self) -> Vec<u8> {
        let algorithm = der::encode_oid(match self {
            Self::RsaPkcs1Sha256 => oid::RSA_SHA256,
            Self::EcdsaP256Sha256 => oid::ECDSA_SHA256,
            Self::EcdsaP384Sha384 => oid::ECDSA_SHA384,
            Self::EcdsaP521Sha512 => oid::ECDSA_SHA512,
            Self::Ed25519 => oid::ED25519,
        });
        if self == Self::RsaPkcs1Sha256 {
            der::encode_sequence(&[&algorithm, der::ENCODED_NULL])
        } else {
            der::encode_sequence(&[&algorithm])
        }
    }
}
