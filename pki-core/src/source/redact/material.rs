//! The public part of a file of certificates and keys.

use crate::mask::MASK;
use crate::text;
use crate::x509::{FlawKind, Item, KeyFault, Material, PUBLIC_HALF, PrivateKey, WITHHELD_KEY, pem};

/// Certificates and public keys as they are, each private key as its public half, and damage of the same kind.
pub(super) fn public_part(bytes: &[u8]) -> Vec<u8> {
    let found = Material::parse(bytes);
    let mut out = match found.damage().map(|flaw| flaw.kind) {
        Some(FlawKind::Encoding) => misencoded(bytes),
        Some(FlawKind::Cut) => b"-----BEGIN DAMAGED-----\n".to_vec(),
        Some(FlawKind::Layout) => b" -----BEGIN DAMAGED-----\n".to_vec(),
        Some(FlawKind::Corrupt) => b"-----BEGIN DAMAGED-----\n!\n-----END DAMAGED-----\n".to_vec(),
        Some(FlawKind::NotPem) => MASK.into(),
        _ => Vec::new(),
    };
    for ((item, _), block) in found.items.iter().zip(pem::blocks(bytes)) {
        let kept = match item {
            Item::Key(Ok(key)) => pem::encode(PUBLIC_HALF, key.public_key().der()),
            Item::Key(Err(KeyFault::Encrypted)) => pem::encode("ENCRYPTED PRIVATE KEY", &[]),
            Item::Key(Err(KeyFault::Corrupt)) => pem::encode(PUBLIC_HALF, &[]),
            Item::Key(Err(_)) => pem::encode(WITHHELD_KEY, &[]),
            Item::Other(label) => pem::encode(label, &[]),
            // A key under a certificate's label must not be copied.
            Item::Certificate(Err(_)) if PrivateKey::parse(&block.der).is_ok() => {
                pem::encode(&block.label, &[])
            }
            _ => pem::encode(&block.label, &block.der),
        };
        out.extend(kept.bytes());
    }
    out
}

/// Something public in the same wrong encoding.
fn misencoded(bytes: &[u8]) -> Vec<u8> {
    if text::is_utf16(bytes) {
        return b"\xff\xfe".to_vec();
    }
    if bytes.starts_with(text::BOM) {
        return [text::BOM, b"-----BEGIN DAMAGED-----\n"].concat();
    }
    let is_der = bytes.starts_with(&[0x30]);
    match &Material::salvage(bytes).items[..] {
        [(Item::Key(Ok(key)), _)] if is_der => key.public_key().der().to_vec(),
        [(Item::Certificate(Ok(_)) | Item::PublicKey(_) | Item::Request(_) | Item::Crl(_), _)]
            if is_der =>
        {
            bytes.to_vec()
        }
        _ => pem::to_base64(b"-----BEGIN DAMAGED-----\n").into_bytes(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_an_unknown_block_only_the_label_is_kept() {
        let original = format!("a comment\n{}", pem::encode("TOKEN", b"SECRET"));
        assert_eq!(
            public_part(original.as_bytes()),
            pem::encode("TOKEN", &[]).as_bytes()
        );
    }

    #[test]
    fn a_cut_key_leaves_only_the_same_damage() {
        let kept = public_part(b"-----BEGIN PRIVATE KEY-----\nU0VDUkVU\n");
        assert_eq!(kept, b"-----BEGIN DAMAGED-----\n");
    }
}
