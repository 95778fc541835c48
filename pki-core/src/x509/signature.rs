//! Signatures on certificates and requests. aws-lc-rs is called directly, because x509-parser's
//! verifier refuses combinations that Go accepts.

use aws_lc_rs::signature::{self as lc, UnparsedPublicKey, VerificationAlgorithm};

use super::der::{self, Der};
use super::public_key::{Curve, KeyKind, PublicKey};

pub(super) const RSA_ARC: [u8; 8] = [0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 1];
pub(super) const X962_ARC: [u8; 5] = [0x2a, 0x86, 0x48, 0xce, 0x3d];
pub(super) const ED25519: &[u8] = &[0x2b, 0x65, 0x70];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SignatureFault {
    /// Another key made it. Holds Go's words.
    Wrong(String),
    /// Go does not know the algorithm.
    Unsupported,
    /// Go could tell, but kubepki has no verifier for this key.
    Unverifiable,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Digest {
    Md5,
    Sha1,
    Sha256,
    Sha384,
    Sha512,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Algorithm {
    Rsa(Digest),
    RsaPss(Digest),
    Ecdsa(Digest),
    Ed25519,
}

/// The three parts of any signed X.509 structure.
pub(super) struct Signature<'a> {
    message: &'a [u8],
    pub algorithm: &'a [u8],
    value: &'a [u8],
}

impl<'a> Signature<'a> {
    pub fn split(signed: &'a [u8]) -> Option<Self> {
        let mut parts = Der(signed).nested(der::SEQUENCE)?;
        Some(Self { message: parts.element()?, algorithm: parts.bytes(der::SEQUENCE)?, value: parts.bits()? })
    }

    fn known_algorithm(&self) -> Option<Algorithm> {
        let mut fields = Der(self.algorithm);
        let oid = fields.bytes(der::OID)?;
        Some(match (oid.strip_prefix(&RSA_ARC), oid.strip_prefix(&X962_ARC)) {
            (Some([4]), _) => Algorithm::Rsa(Digest::Md5),
            (Some([5]), _) => Algorithm::Rsa(Digest::Sha1),
            (Some([11]), _) => Algorithm::Rsa(Digest::Sha256),
            (Some([12]), _) => Algorithm::Rsa(Digest::Sha384),
            (Some([13]), _) => Algorithm::Rsa(Digest::Sha512),
            (Some([10]), _) => Algorithm::RsaPss(pss_digest(fields)?),
            (_, Some([4, 1])) => Algorithm::Ecdsa(Digest::Sha1),
            (_, Some([4, 3, 2])) => Algorithm::Ecdsa(Digest::Sha256),
            (_, Some([4, 3, 3])) => Algorithm::Ecdsa(Digest::Sha384),
            (_, Some([4, 3, 4])) => Algorithm::Ecdsa(Digest::Sha512),
            _ if oid == ED25519 && fields.is_empty() => Algorithm::Ed25519,
            _ => return None,
        })
    }

    /// As Go names it.
    pub fn algorithm_name(&self) -> String {
        let upper = |digest: Digest| format!("{digest:?}").to_uppercase();
        match self.known_algorithm() {
            Some(Algorithm::Rsa(digest)) => format!("{}-RSA", upper(digest)),
            Some(Algorithm::RsaPss(digest)) => format!("{}-RSAPSS", upper(digest)),
            Some(Algorithm::Ecdsa(digest)) => format!("ECDSA-{}", upper(digest)),
            Some(Algorithm::Ed25519) => "Ed25519".into(),
            None => Der(self.algorithm).bytes(der::OID).map(der::dotted).unwrap_or_default(),
        }
    }

    pub fn verify(&self, key: &PublicKey) -> Result<(), SignatureFault> {
        let algorithm = self.known_algorithm().ok_or(SignatureFault::Unsupported)?;
        let (wanted, failure) = match algorithm {
            Algorithm::Rsa(_) | Algorithm::RsaPss(_) => ("RSA", "crypto/rsa: verification error"),
            Algorithm::Ecdsa(_) => ("ECDSA", "x509: ECDSA verification failure"),
            Algorithm::Ed25519 => ("Ed25519", "x509: Ed25519 verification failure"),
        };
        let (held, go_type) = match key.kind() {
            KeyKind::Rsa(_) => ("RSA", "*rsa.PublicKey"),
            KeyKind::Ecdsa(_) => ("ECDSA", "*ecdsa.PublicKey"),
            KeyKind::Ed25519 => ("Ed25519", "ed25519.PublicKey"),
            KeyKind::Other => return Err(SignatureFault::Unsupported),
        };
        if held != wanted {
            return Err(SignatureFault::Wrong(format!(
                "x509: signature algorithm specifies an {wanted} public key, but have public key of type {go_type}"
            )));
        }
        // This much can be told even of a key that has no verifier here.
        if key.rsa_bits().is_some_and(|bits| bits.div_ceil(8) != self.value.len()) {
            return Err(SignatureFault::Wrong(failure.into()));
        }
        let verifier = verifier(algorithm, key.kind()).ok_or(SignatureFault::Unverifiable)?;
        let outcome = UnparsedPublicKey::new(verifier, key.bits()).verify(self.message, self.value);
        outcome.map_err(|_| SignatureFault::Wrong(failure.into()))
    }
}

/// Go knows PSS only with one digest throughout, and a salt of that digest's size.
fn pss_digest(mut parameters: Der) -> Option<Digest> {
    let mut fields = parameters.nested(der::SEQUENCE)?;
    let digest = fields.nested(0xa0)?.nested(der::SEQUENCE)?.oid()?;
    let mut mask = fields.nested(0xa1)?.nested(der::SEQUENCE)?;
    let is_uniform = mask.oid()?.strip_prefix(&RSA_ARC) == Some(&[8]) && mask.nested(der::SEQUENCE)?.oid()? == digest;
    match (digest.strip_prefix(&[0x60, 0x86, 0x48, 1, 0x65, 3, 4, 2])?, fields.nested(0xa2)?.small_integer()?) {
        _ if !is_uniform => None,
        ([1], 32) => Some(Digest::Sha256),
        ([2], 48) => Some(Digest::Sha384),
        ([3], 64) => Some(Digest::Sha512),
        _ => None,
    }
}

fn verifier(algorithm: Algorithm, key: KeyKind) -> Option<&'static dyn VerificationAlgorithm> {
    use Algorithm::*;
    use Digest::*;
    Some(match (algorithm, key) {
        (Rsa(Sha1), KeyKind::Rsa(1024..=8192)) => &lc::RSA_PKCS1_1024_8192_SHA1_FOR_LEGACY_USE_ONLY,
        (Rsa(Sha256), KeyKind::Rsa(1024..=8192)) => &lc::RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY,
        (Rsa(Sha384), KeyKind::Rsa(2048..=8192)) => &lc::RSA_PKCS1_2048_8192_SHA384,
        (Rsa(Sha512), KeyKind::Rsa(1024..=8192)) => &lc::RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY,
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
