//! Making key pairs.

use rcgen::{KeyPair, RsaKeySize};
use zeroize::Zeroizing;

use super::KeyAlgorithm;
use crate::error::{Error, Result};

pub(super) fn pair(algorithm: KeyAlgorithm) -> Result<Zeroizing<KeyPair>> {
    let rsa = |size| quick_rsa(size).map_or_else(|| KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, size), Ok);
    let made = match algorithm {
        KeyAlgorithm::Rsa2048 => rsa(RsaKeySize::_2048),
        KeyAlgorithm::Rsa3072 => rsa(RsaKeySize::_3072),
        KeyAlgorithm::Rsa4096 => rsa(RsaKeySize::_4096),
        KeyAlgorithm::EcdsaP256 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256),
        KeyAlgorithm::EcdsaP384 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384),
        KeyAlgorithm::EcdsaP521 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P521_SHA512),
        KeyAlgorithm::Ed25519 => KeyPair::generate_for(&rcgen::PKCS_ED25519),
    };
    made.map(Zeroizing::new).map_err(|error| Error::signing(format!("cannot make a key: {error}")))
}

/// graviola finds primes faster than aws-lc, and panics on a processor without these instructions.
/// aws-lc validates the key as it loads it.
#[cfg(target_arch = "x86_64")]
fn quick_rsa(size: RsaKeySize) -> Option<KeyPair> {
    use std::arch::is_x86_feature_detected as has;

    use graviola::signing::rsa::{KeySize, SigningKey};

    let is_recent = has!("adx") && has!("avx") && has!("avx2") && has!("bmi1") && has!("bmi2");
    let size = match size {
        _ if !(is_recent && has!("aes") && has!("pclmulqdq")) => return None,
        RsaKeySize::_2048 => KeySize::Rsa2048,
        RsaKeySize::_3072 => KeySize::Rsa3072,
        RsaKeySize::_4096 => KeySize::Rsa4096,
        _ => return None,
    };
    let mut buffer = Zeroizing::new([0; 4096]);
    KeyPair::try_from(SigningKey::generate(size).ok()?.to_pkcs8_der(&mut *buffer).ok()?).ok()
}

#[cfg(not(target_arch = "x86_64"))]
fn quick_rsa(_: RsaKeySize) -> Option<KeyPair> {
    None
}
