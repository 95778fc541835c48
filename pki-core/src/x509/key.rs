//! Private keys.

use std::fmt;
use std::sync::{Arc, OnceLock};

use rcgen::{KeyPair, PublicKeyData, SigningKey};
use zeroize::Zeroizing;

use super::der::{self, Der};
use super::signature::X962_ARC;
use super::{Material, PublicKey, SignatureScheme, pem};
use crate::error::{Error, Result};

/// The kinds of key that kubepki makes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyAlgorithm {
    /// RSA with 2048 bits, as kubeadm makes by default.
    #[default]
    Rsa2048,
    /// RSA with 3072 bits.
    Rsa3072,
    /// RSA with 4096 bits.
    Rsa4096,
    /// ECDSA on P-256.
    EcdsaP256,
    /// ECDSA on P-384.
    EcdsaP384,
    /// ECDSA on P-521.
    EcdsaP521,
    /// Ed25519. Kubernetes cannot sign service-account tokens with it.
    Ed25519,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeyFault {
    Encrypted,
    Corrupt,
    /// Go reads it, but kubepki cannot derive its public half.
    Unsupported,
    /// The source was told to read no keys.
    Withheld,
}

/// A private key. It is wiped when the last clone is dropped, prints as its public half, and
/// leaves only through [`PrivateKey::expose_pem`].
#[derive(Clone)]
pub struct PrivateKey(Arc<Secret>);

struct Secret {
    public: PublicKey,
    label: &'static str,
    /// Empty in a support bundle, which keeps only the public half.
    der: Zeroizing<Vec<u8>>,
    /// Loading an RSA key costs as much as half a signature, so it waits for the first one.
    loaded: OnceLock<Option<Zeroizing<KeyPair>>>,
}

impl PrivateKey {
    /// Makes a new key.
    ///
    /// # Errors
    /// If the system has no randomness to give.
    pub fn generate(algorithm: KeyAlgorithm) -> Result<PrivateKey> {
        let pair = super::generate::pair(algorithm)?;
        let pkcs8 = pair.serialized_der();
        // Kubernetes does not read PKCS #8 everywhere, so RSA keys are written as PKCS #1 and ECDSA keys as SEC 1.
        let pkcs1 = unwrap_pkcs8(pkcs8).filter(|inner| rsa_public_half(inner).is_some());
        let sec1 = to_sec1(pkcs8);
        Self::parse(pkcs1.or(sec1.as_ref().map(|key| &key[..])).unwrap_or(pkcs8))
            .map_err(|_| Error::signing("cannot read back a new key"))
    }

    /// The first private key of a PEM file.
    ///
    /// # Errors
    /// If there is none, or it is encrypted or damaged.
    pub fn from_pem(pem: &[u8]) -> Result<PrivateKey> {
        Material::parse(pem).key().cloned().map_err(|flaw| Error::input(flaw.message))
    }

    /// The secret, as PEM.
    pub fn expose_pem(&self) -> String {
        pem::encode(self.0.label, &self.0.der)
    }

    /// Takes PKCS #1, PKCS #8 or SEC 1 whatever the block's label, as Go does.
    pub(crate) fn parse(encoded: &[u8]) -> Result<PrivateKey, KeyFault> {
        let inner = unwrap_pkcs8(encoded);
        let (public, label) = match rsa_public_half(inner.unwrap_or(encoded)) {
            Some(public) => (public, "RSA PRIVATE KEY"),
            // Go wants the curve's name, not its parameters.
            None if memchr::memmem::find(encoded, &der::encode(der::OID, &[&X962_ARC, &[1, 1]])).is_some() => {
                return Err(KeyFault::Corrupt);
            }
            None => {
                let is_p224 = || memchr::memmem::find(encoded, &[der::OID, 5, 0x2b, 0x81, 4, 0, 33]).is_some();
                let fault = |_| if is_p224() { KeyFault::Unsupported } else { KeyFault::Corrupt };
                let pair = Zeroizing::new(KeyPair::try_from(encoded).map_err(fault)?);
                (PublicKey::parse(&pair.subject_public_key_info()).ok_or(KeyFault::Corrupt)?, "EC PRIVATE KEY")
            }
        };
        let label = if inner.is_some() { "PRIVATE KEY" } else { label };
        Ok(PrivateKey(Arc::new(Secret { public, label, der: encoded.to_vec().into(), loaded: OnceLock::new() })))
    }

    pub(crate) fn public_half_only(public: PublicKey) -> PrivateKey {
        PrivateKey(Arc::new(Secret { public, label: "PRIVATE KEY", der: Vec::new().into(), loaded: OnceLock::new() }))
    }

    /// Whether an API server would take a public key from this file.
    pub(crate) fn can_verify_tokens(&self) -> bool {
        self.0.public.can_verify_tokens()
            && (self.0.label != "PRIVATE KEY" || self.0.public.rsa_bits().is_some() || !self.has_secret())
    }

    pub(crate) fn has_secret(&self) -> bool {
        !self.0.der.is_empty()
    }

    /// Its public half.
    pub fn public_key(&self) -> &PublicKey {
        &self.0.public
    }

    #[cfg(feature = "live")]
    pub(crate) fn expose_der(&self) -> &[u8] {
        &self.0.der
    }
}

impl super::Signer for PrivateKey {
    fn sign(&self, scheme: SignatureScheme, message: &[u8]) -> Result<Vec<u8>> {
        if SignatureScheme::of(&self.0.public)? != scheme {
            return Err(Error::signing(format!("{} does not sign with {scheme:?}", self.0.public)));
        }
        let loaded = self.0.loaded.get_or_init(|| KeyPair::try_from(&self.0.der[..]).ok().map(Zeroizing::new));
        let pair = loaded.as_ref().ok_or_else(|| Error::signing(format!("cannot sign with {}", self.0.public)))?;
        pair.sign(message).map_err(|error| Error::signing(format!("cannot sign with {}: {error}", self.0.public)))
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateKey({})", self.0.public)
    }
}

fn unwrap_pkcs8(encoded: &[u8]) -> Option<&[u8]> {
    let mut fields = Der(encoded).nested(der::SEQUENCE)?;
    fields.bytes(der::INTEGER)?;
    fields.bytes(der::SEQUENCE)?;
    fields.bytes(der::OCTET_STRING)
}

/// Inside PKCS #8, an ECDSA key leaves its curve to the wrapper.
fn to_sec1(pkcs8: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let mut outer = Der(pkcs8).nested(der::SEQUENCE)?;
    outer.bytes(der::INTEGER)?;
    let mut algorithm = outer.nested(der::SEQUENCE)?;
    algorithm.bytes(der::OID)?.strip_prefix(&X962_ARC)?;
    let mut fields = Der(outer.bytes(der::OCTET_STRING)?).nested(der::SEQUENCE)?;
    let (version, secret) = (fields.element()?, fields.element()?);
    fields.bytes(0xa0);
    Some(der::encode(der::SEQUENCE, &[version, secret, &der::encode(0xa0, &[algorithm.0]), fields.0]).into())
}

fn rsa_public_half(pkcs1: &[u8]) -> Option<PublicKey> {
    let mut fields = Der(pkcs1).nested(der::SEQUENCE)?;
    fields.small_integer().filter(|version| *version <= 1)?;
    let (modulus, exponent) = (fields.bytes(der::INTEGER)?, fields.bytes(der::INTEGER)?);
    let (_, p, q) = (fields.bytes(der::INTEGER)?, fields.bytes(der::INTEGER)?, fields.bytes(der::INTEGER)?);
    // Go validates the key. Checking n = p·q modulo one prime finds the same damage without copying secrets.
    const PRIME: u64 = 4_294_967_291;
    let residue = |number: &[u8]| number.iter().fold(0, |sum, digit| (sum << 8 | u64::from(*digit)) % PRIME);
    let has_more_primes = std::iter::from_fn(|| fields.any()).any(|(tag, _)| tag == der::SEQUENCE);
    if !has_more_primes && residue(p) * residue(q) % PRIME != residue(modulus) {
        return None;
    }
    let integers = [der::encode(der::INTEGER, &[modulus]), der::encode(der::INTEGER, &[exponent])];
    PublicKey::rsa(&der::encode(der::SEQUENCE, &[&integers[0], &integers[1]]))
}
