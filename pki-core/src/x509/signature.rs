//! Signatures on certificates and requests. aws-lc-rs is called directly, because x509-parser's
//! verifier refuses combinations that Go accepts.

use std::fmt;

use aws_lc_rs::signature::{self as lc, UnparsedPublicKey, VerificationAlgorithm};

use super::der::{self, Der};
use super::oid;
use super::public_key::{Curve, KeyKind, PublicKey};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SignatureFault {
    /// Another key made it. Holds Go's message.
    Wrong(String),
    /// Go does not know the algorithm.
    Unsupported,
    /// Go could tell, but kubepki has no verifier for this key.
    Unverifiable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub(super) enum Digest {
    Md5,
    Sha1,
    Sha256,
    Sha384,
    Sha512,
}

/// The algorithms that Go knows. They print as Go names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SignatureAlgorithm {
    Rsa(Digest),
    RsaPss(Digest),
    Ecdsa(Digest),
    Ed25519,
}

impl SignatureAlgorithm {
    fn parse(mut identifier: Der) -> Option<Self> {
        match identifier.bytes(der::OID)? {
            oid::RSA_MD5 => Some(Self::Rsa(Digest::Md5)),
            oid::RSA_SHA1 => Some(Self::Rsa(Digest::Sha1)),
            oid::RSA_SHA256 => Some(Self::Rsa(Digest::Sha256)),
            oid::RSA_SHA384 => Some(Self::Rsa(Digest::Sha384)),
            oid::RSA_SHA512 => Some(Self::Rsa(Digest::Sha512)),
            oid::RSA_PSS => Some(Self::RsaPss(pss_digest(identifier)?)),
            oid::ECDSA_SHA1 => Some(Self::Ecdsa(Digest::Sha1)),
            oid::ECDSA_SHA256 => Some(Self::Ecdsa(Digest::Sha256)),
            oid::ECDSA_SHA384 => Some(Self::Ecdsa(Digest::Sha384)),
            oid::ECDSA_SHA512 => Some(Self::Ecdsa(Digest::Sha512)),
            oid::ED25519 if identifier.is_empty() => Some(Self::Ed25519),
            _ => None,
        }
    }

    pub fn digest(self) -> Option<Digest> {
        match self {
            Self::Rsa(digest) | Self::RsaPss(digest) | Self::Ecdsa(digest) => Some(digest),
            Self::Ed25519 => None,
        }
    }

    /// Whether a key of this kind could have made such a signature.
    fn check_key_kind(self, key: KeyKind) -> Result<(), SignatureFault> {
        let go_type = match (key, self) {
            (KeyKind::Rsa(_), Self::Rsa(_) | Self::RsaPss(_))
            | (KeyKind::Ecdsa(_), Self::Ecdsa(_))
            | (KeyKind::Ed25519, Self::Ed25519) => return Ok(()),
            (KeyKind::Other, _) => return Err(SignatureFault::Unsupported),
            (KeyKind::Rsa(_), _) => "*rsa.PublicKey",
            (KeyKind::Ecdsa(_), _) => "*ecdsa.PublicKey",
            (KeyKind::Ed25519, _) => "ed25519.PublicKey",
        };
        let wanted = match self {
            Self::Rsa(_) | Self::RsaPss(_) => "RSA",
            Self::Ecdsa(_) => "ECDSA",
            Self::Ed25519 => "Ed25519",
        };
        Err(SignatureFault::Wrong(format!(
            "x509: signature algorithm specifies an {wanted} public key, but have public key of type {go_type}"
        )))
    }

    fn mismatch(self) -> SignatureFault {
        let message = match self {
            Self::Rsa(_) | Self::RsaPss(_) => "crypto/rsa: verification error",
            Self::Ecdsa(_) => "x509: ECDSA verification failure",
            Self::Ed25519 => "x509: Ed25519 verification failure",
        };
        SignatureFault::Wrong(message.into())
    }
}

impl fmt::Display for SignatureAlgorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rsa(digest) => write!(f, "{digest}-RSA"),
            Self::RsaPss(digest) => write!(f, "{digest}-RSAPSS"),
            Self::Ecdsa(digest) => write!(f, "ECDSA-{digest}"),
            Self::Ed25519 => f.write_str("Ed25519"),
        }
    }
}

/// The three parts of any signed X.509 structure.
pub(super) struct SignedData<'a> {
    message: &'a [u8],
    algorithm: Der<'a>,
    signature: &'a [u8],
}

impl<'a> SignedData<'a> {
    pub fn split(encoded: &'a [u8]) -> Option<Self> {
        let mut parts = Der(encoded).sequence()?;
        Some(Self {
            message: parts.element()?,
            algorithm: parts.sequence()?,
            signature: parts.bits()?,
        })
    }

    /// `None` if Go does not know it.
    pub fn algorithm(&self) -> Option<SignatureAlgorithm> {
        SignatureAlgorithm::parse(self.algorithm)
    }

    /// Go's name for the algorithm, or else its identifier.
    pub fn algorithm_name(&self) -> String {
        if let Some(algorithm) = self.algorithm() {
            return algorithm.to_string();
        }
        let mut identifier = self.algorithm;
        identifier
            .bytes(der::OID)
            .map(oid::dotted)
            .unwrap_or_default()
    }

    pub fn verify(&self, key: &PublicKey) -> Result<(), SignatureFault> {
        let algorithm = self.algorithm().ok_or(SignatureFault::Unsupported)?;
        algorithm.check_key_kind(key.kind())?;
        // An RSA signature is as long as its key. That much is known even of a key that has no verifier here.
        if let Some(bits) = key.rsa_bits()
            && bits.div_ceil(8) != self.signature.len()
        {
            return Err(algorithm.mismatch());
        }
        let verifier = verifier(algorithm, key.kind()).ok_or(SignatureFault::Unverifiable)?;
        UnparsedPublicKey::new(verifier, key.bits())
            .verify(self.message, self.signature)
            .map_err(|_| algorithm.mismatch())
    }
}

/// Go knows PSS only with one digest throughout, and a salt of that digest's size.
fn pss_digest(mut parameters: Der) -> Option<Digest> {
    let mut fields = parameters.sequence()?;
    let digest = fields.nested(der::constructed(0))?.sequence()?.oid()?;
    let mut mask = fields.nested(der::constructed(1))?.sequence()?;
    if mask.oid()? != oid::MGF1 || mask.sequence()?.oid()? != digest {
        return None;
    }
    let salt_length = fields.nested(der::constructed(2))?.small_integer()?;
    match (digest, salt_length) {
        (oid::SHA256, 32) => Some(Digest::Sha256),
        (oid::SHA384, 48) => Some(Digest::Sha384),
        (oid::SHA512, 64) => Some(Digest::Sha512),
        _ => None,
    }
}

/// `docs/limits.md` lists the combinations that are missing here.
fn verifier(
    algorithm: SignatureAlgorithm,
    key: KeyKind,
) -> Option<&'static dyn VerificationAlgorithm> {
    use Digest::*;
    use SignatureAlgorithm::*;
    Some(match (algorithm, key) {
        (Rsa(Sha1), KeyKind::Rsa(1024..=8192)) => &lc::RSA_PKCS1_1024_8192_SHA1_FOR_LEGACY_USE_ONLY,
        (Rsa(Sha256), KeyKind::Rsa(1024..=8192)) => {
            &lc::RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY
        }
        (Rsa(Sha384), KeyKind::Rsa(2048..=8192)) => &lc::RSA_PKCS1_2048_8192_SHA384,
        (Rsa(Sha512), KeyKind::Rsa(1024..=8192)) => {
            &lc::RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY
        }
        (RsaPss(Sha256), KeyKind::Rsa(2048..=8192)) => &lc::RSA_PSS_2048_8192_SHA256,
        (RsaPss(Sha384), KeyKind::Rsa(2048..=8192)) => &lc::RSA_PSS_2048_8192_SHA384,
        (RsaPss(Sha512), KeyKind::Rsa(2048..=8192)) => &lc::RSA_PSS_2048_8192_SHA512,
        (Ecdsa(Sha1), KeyKind::Ecdsa(Curve::P256)) => &lc::ECDSA_P256_SHA1_ASN1,
        (Ecdsa(Sha256), KeyKind::Ecdsa(Curve::P256)) => &lc::ECDSA_P256_SHA256_ASN1,
        (Ecdsa(Sha384), KeyKind::Ecdsa(Curve::P256)) => &lc::ECDSA_P256_SHA384_ASN1,
        (Ecdsa(Sha512), KeyKind::Ecdsa(Curve::P256)) => &lc::ECDSA_P256_SHA512_ASN1,
        (Ecdsa(Sha256), KeyKind::Ecdsa(Curve::P384)) => &lc::ECDSA_P384_SHA256_ASN1,
        (Ecdsa(Sha384), KeyKind::Ecdsa(Curve::P384)) => &lc::ECDSA_P384_SHA384_ASN1,
        (Ecdsa(Sha512), KeyKind::Ecdsa(Curve::P384)) => &lc::ECDSA_P384_SHA512_ASN1,
        (Ecdsa(Sha1), KeyKind::Ecdsa(Curve::P521)) => &lc::ECDSA_P521_SHA1_ASN1,
        (Ecdsa(Sha256), KeyKind::Ecdsa(Curve::P521)) => &lc::ECDSA_P521_SHA256_ASN1,
        (Ecdsa(Sha384), KeyKind::Ecdsa(Curve::P521)) => &lc::ECDSA_P521_SHA384_ASN1,
        (Ecdsa(Sha512), KeyKind::Ecdsa(Curve::P521)) => &lc::ECDSA_P521_SHA512_ASN1,
        (Ed25519, KeyKind::Ed25519) => &lc::ED25519,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::{KeyAlgorithm, PrivateKey, fixtures};

    #[test]
    fn a_signature_fits_only_the_key_that_made_it() {
        let root = fixtures::root("ca");
        let signed = SignedData::split(root.certificate().der()).unwrap();
        assert_eq!(signed.algorithm_name(), "ECDSA-SHA256");
        assert_eq!(signed.verify(root.certificate().public_key()), Ok(()));
        assert_eq!(
            signed.verify(fixtures::key().public_key()),
            Err(SignatureFault::Wrong(
                "x509: ECDSA verification failure".into()
            ))
        );
        let ed25519 = PrivateKey::generate(KeyAlgorithm::Ed25519).unwrap();
        let message = "x509: signature algorithm specifies an ECDSA public key, but have public key of type ed25519.PublicKey";
        assert_eq!(
            signed.verify(ed25519.public_key()),
            Err(SignatureFault::Wrong(message.into()))
        );
    }
}
