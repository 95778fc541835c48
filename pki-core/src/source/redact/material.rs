//! The public part of a file of certificates and keys.

use crate::mask::MASK;
use crate::text;
use crate::x509::{Item, KeyFault, Material, PUBLIC_HALF, PrivateKey, WITHHELD_KEY, pem};

/// Certificates and public keys as they are, each private key as its public half, and damage of the same kind.
pub(super) fn public_part(bytes: &[u8]) -> Vec<u8> {
    let found = Material::parse(bytes);
    let mut out = match found.damage().map(|flaw| flaw.detail) {
        Some("encoding") => misencoded(bytes),
        Some("cut") => b"-----BEGIN DAMAGED-----\n".to_vec(),
        Some("layout") => b" -----BEGIN DAMAGED-----\n".to_vec(),
        Some("corrupt") => b"-----BEGIN DAMAGED-----\n!\n-----END DAMAGED-----\n".to_vec(),
        Some("not-pem") => MASK.into(),
        _ => Vec::new(),
    };
    for ((item, _), block) in found.items.iter().zip(pem::blocks(bytes)) {
        let kept = match item {
            Item::Key(Ok(key)) => pem::encode(PUBLIC_HALF, key.public_key().der()),
            Item::Key(Err(KeyFault::Encrypted)) => pem::encode("ENCRYPTED PRIVATE KEY", &[]),
            Item::Key(Err(KeyFault::Corrupt)) => pem::encode(PUBLIC_HALF, &[]),
            Item::Key(Err(_)) => pem::encode(WITHHELD_KEY, &[]),
            Item::Other(label) => pem::encode(label, &[]),
            // A key under a certificate's label.
            Item::Certificate(Err(_)) if PrivateKey::parse(&block.der).is_ok() => pem::encode(&block.label, &[]),
            _ => pem::encode(&block.label, &block.der),
        };
        out.extend(kept.bytes());
    }
    out
}

/// Something public in the same wrong encoding.
fn misencoded(bytes: &[u8]) -> Vec<u8> {
    if text::utf16(bytes).is_some() {
        return b"\xff\xfe".to_vec();
    }
    if bytes.starts_with(text::BOM) {
        return [text::BOM, b"-----BEGIN DAMAGED-----\n"].concat();
    }
    let is_der = bytes.starts_with(&[0x30]);
    match &Material::salvage(bytes).items[..] {
        [(Item::Key(Ok(key)), _)] if is_der => key.public_key().der().to_vec(),
        [(Item::Certificate(Ok(_)) | Item::PublicKey(_) | Item::Request(_) | Item::Crl(_), _)] if is_der => {
            bytes.to_vec()
        }
        _ => pem::to_base64(b"-----BEGIN DAMAGED-----\n").into_bytes(),
    }
}
