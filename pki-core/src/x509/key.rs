//! Private keys.

use std::fmt;
use std::sync::{Arc, OnceLock};

use memchr::memmem;
use rcgen::{KeyPair, PublicKeyData, SigningKey};
use zeroize::Zeroizing;

use super::der::{self, Der};
use super::key_algorithm::KeyAlgorithm;
use super::public_key::PublicKey;
use super::signer::{SignatureScheme, Signer};
use super::{oid, pem};
use crate::error::{Error, Result};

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
pub struct PrivateKey(Arc<KeyData>);

struct KeyData {
    public: PublicKey,
    format: KeyFormat,
    /// Empty in a support bundle, which keeps only the public half.
    der: Zeroizing<Vec<u8>>,
    /// Loading an RSA key costs as much as half a signature, so it waits for the first one.
    loaded: OnceLock<Option<Zeroizing<KeyPair>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum KeyFormat {
    Pkcs1,
    Sec1,
    Pkcs8,
}

impl KeyFormat {
    fn pem_label(self) -> &'static str {
        match self {
            KeyFormat::Pkcs1 => "RSA PRIVATE KEY",
            KeyFormat::Sec1 => "EC PRIVATE KEY",
            KeyFormat::Pkcs8 => "PRIVATE KEY",
        }
    }
}

impl PrivateKey {
    /// Makes a new key.
    ///
    /// # Errors
    /// If the system has no randomness to give.
    pub fn generate(algorithm: KeyAlgorithm) -> Result<PrivateKey> {
        let pair = algorithm.generate_pair()?;
        let pkcs8 = pair.serialized_der();
        // Kubernetes does not read PKCS #8 everywhere, so RSA keys are written as PKCS #1 and ECDSA keys as SEC 1.
        let key = if let Some(pkcs1) = to_pkcs1(pkcs8) {
            PrivateKey::parse(pkcs1)
        } else if let Some(sec1) = to_sec1(pkcs8) {
            PrivateKey::parse(&sec1)
        } else {
            PrivateKey::parse(pkcs8)
        };
        key.map_err(|_| Error::signing("cannot read back a new key"))
    }

    /// The secret, as PEM.
    pub fn expose_pem(&self) -> String {
        pem::encode(self.0.format.pem_label(), &self.0.der)
    }

    /// Takes PKCS #1, PKCS #8 or SEC 1 whatever the block's label, as Go does.
    pub(crate) fn parse(encoded: &[u8]) -> Result<PrivateKey, KeyFault> {
        let pkcs8 = Pkcs8::split(encoded);
        let bare_key = match &pkcs8 {
            Some(wrapper) => wrapper.key,
            None => encoded,
        };
        let public = match rsa_public_half(bare_key) {
            Some(public) => public,
            None => elliptic_public_half(encoded)?,
        };
        let format = if pkcs8.is_some() {
            KeyFormat::Pkcs8
        } else if public.rsa_bits().is_some() {
            KeyFormat::Pkcs1
        } else {
            KeyFormat::Sec1
        };
        Ok(PrivateKey::new(public, format, encoded))
    }

    /// What a support bundle keeps of a key. It cannot sign.
    pub(crate) fn public_half_only(public: PublicKey) -> PrivateKey {
        PrivateKey::new(public, KeyFormat::Pkcs8, &[])
    }

    fn new(public: PublicKey, format: KeyFormat, der: &[u8]) -> PrivateKey {
        PrivateKey(Arc::new(KeyData {
            public,
            format,
            der: der.to_vec().into(),
            loaded: OnceLock::new(),
        }))
    }

    /// Whether an API server would take a public key from this file. From PKCS #8 it takes only RSA.
    pub(crate) fn can_verify_tokens(&self) -> bool {
        if self.has_secret() && self.0.format == KeyFormat::Pkcs8 {
            self.0.public.rsa_bits().is_some()
        } else {
            self.0.public.can_verify_tokens()
        }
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

impl Signer for PrivateKey {
    fn sign(&self, scheme: SignatureScheme, message: &[u8]) -> Result<Vec<u8>> {
        let public = &self.0.public;
        if SignatureScheme::of(public)? != scheme {
            return Err(Error::signing(format!(
                "{public} does not sign with {scheme:?}"
            )));
        }
        let load = || KeyPair::try_from(&self.0.der[..]).ok().map(Zeroizing::new);
        let Some(pair) = self.0.loaded.get_or_init(load) else {
            return Err(Error::signing(format!("cannot sign with {public}")));
        };
        pair.sign(message)
            .map_err(|error| Error::signing(format!("cannot sign with {public}: {error}")))
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateKey({})", self.0.public)
    }
}

/// The wrapper that PKCS #8 puts around a key of any algorithm.
struct Pkcs8<'a> {
    algorithm: Der<'a>,
    key: &'a [u8],
}

impl<'a> Pkcs8<'a> {
    fn split(encoded: &'a [u8]) -> Option<Self> {
        let mut fields = Der(encoded).sequence()?;
        let _version = fields.bytes(der::INTEGER)?;
        Some(Pkcs8 {
            algorithm: fields.sequence()?,
            key: fields.bytes(der::OCTET_STRING)?,
        })
    }
}

/// `None` unless it is an RSA key.
fn to_pkcs1(pkcs8: &[u8]) -> Option<&[u8]> {
    let Pkcs8 { mut algorithm, key } = Pkcs8::split(pkcs8)?;
    (algorithm.oid()? == oid::RSA_KEY).then_some(key)
}

/// `None` unless it is an ECDSA key. PKCS #8 names the curve in its wrapper, and SEC 1 in the key itself.
fn to_sec1(pkcs8: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    const CURVE: u8 = der::constructed(0);
    let Pkcs8 { mut algorithm, key } = Pkcs8::split(pkcs8)?;
    if algorithm.oid()? != oid::EC_KEY {
        return None;
    }
    let curve = der::encode(CURVE, &[algorithm.0]);
    let mut fields = Der(key).sequence()?;
    let version = fields.element()?;
    let secret = fields.element()?;
    let _repeated_curve = fields.bytes(CURVE);
    let public = fields.0;
    Some(der::encode_sequence(&[version, secret, &curve, public]).into())
}

/// Of an ECDSA or Ed25519 key.
fn elliptic_public_half(encoded: &[u8]) -> Result<PublicKey, KeyFault> {
    let mentions = |oid| memmem::find(encoded, &der::encode_oid(oid)).is_some();
    // Go wants the curve's name, not its parameters.
    if mentions(oid::PRIME_FIELD) {
        return Err(KeyFault::Corrupt);
    }
    match KeyPair::try_from(encoded).map(Zeroizing::new) {
        Ok(pair) => PublicKey::parse(&pair.subject_public_key_info()).ok_or(KeyFault::Corrupt),
        Err(_) if mentions(oid::P224) => Err(KeyFault::Unsupported),
        Err(_) => Err(KeyFault::Corrupt),
    }
}

/// `None` unless it is a sound RSA key.
fn rsa_public_half(pkcs1: &[u8]) -> Option<PublicKey> {
    let mut fields = Der(pkcs1).sequence()?;
    let version = fields.small_integer()?;
    if version > 1 {
        return None;
    }
    let modulus = fields.bytes(der::INTEGER)?;
    let exponent = fields.bytes(der::INTEGER)?;
    let _private_exponent = fields.bytes(der::INTEGER)?;
    let p = fields.bytes(der::INTEGER)?;
    let q = fields.bytes(der::INTEGER)?;
    if !has_further_primes(fields) && !is_product(modulus, p, q) {
        return None;
    }
    PublicKey::rsa(modulus, exponent)
}

fn has_further_primes(mut fields: Der) -> bool {
    while let Some((tag, _)) = fields.any() {
        if tag == der::SEQUENCE {
            return true;
        }
    }
    false
}

/// Go validates the key. Checking n = p·q modulo one prime finds the same damage without copying secrets.
fn is_product(n: &[u8], p: &[u8], q: &[u8]) -> bool {
    const PRIME: u64 = 4_294_967_291;
    let residue = |digits: &[u8]| {
        let mut residue = 0;
        for digit in digits {
            residue = (residue << 8 | u64::from(*digit)) % PRIME;
        }
        residue
    };
    residue(p) * residue(q) % PRIME == residue(n)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_keys_are_in_the_format_that_kubernetes_reads() {
        for (algorithm, name, label) in [
            (KeyAlgorithm::Rsa2048, "RSA-2048", "RSA PRIVATE KEY"),
            (KeyAlgorithm::EcdsaP256, "ECDSA-P256", "EC PRIVATE KEY"),
            (KeyAlgorithm::EcdsaP521, "ECDSA-P521", "EC PRIVATE KEY"),
            (KeyAlgorithm::Ed25519, "Ed25519", "PRIVATE KEY"),
        ] {
            let key = PrivateKey::generate(algorithm).unwrap();
            assert_eq!(key.public_key().algorithm_name(), name);
            let blocks = pem::blocks(key.expose_pem().as_bytes());
            assert_eq!(blocks[0].label, label);
            let read_back = PrivateKey::parse(&blocks[0].der).unwrap();
            assert_eq!(read_back.public_key(), key.public_key());
        }
    }

    #[test]
    fn an_rsa_key_with_a_damaged_modulus_is_corrupt() {
        let key = PrivateKey::generate(KeyAlgorithm::Rsa2048).unwrap();
        let mut damaged = key.0.der.clone();
        damaged[100] ^= 1;
        assert_eq!(PrivateKey::parse(&damaged).err(), Some(KeyFault::Corrupt));
    }

    #[test]
    fn an_api_server_takes_an_ecdsa_key_only_as_sec1() {
        let pair = KeyAlgorithm::EcdsaP256.generate_pair().unwrap();
        let pkcs8 = pair.serialized_der();
        assert!(!PrivateKey::parse(pkcs8).unwrap().can_verify_tokens());
        assert!(
            PrivateKey::parse(&to_sec1(pkcs8).unwrap())
                .unwrap()
                .can_verify_tokens()
        );
    }

    #[test]
    fn a_key_prints_as_its_public_half() {
        let key = PrivateKey::generate(KeyAlgorithm::Ed25519).unwrap();
        assert_eq!(
            format!("{key:?}"),
            format!("PrivateKey({})", key.public_key())
        );
    }
}
