//! What a PEM file holds, and what each kind of reader gets from it.

use std::ops::Range;

use zeroize::Zeroizing;

use super::cert::Certificate;
use super::flaw::{Flaw, FlawKind};
use super::item::Item;
use super::key::{KeyFault, PrivateKey};
use super::public_key::PublicKey;
use super::{damage, pem};
use crate::text;

/// The certificates, keys and other items of one file.
#[derive(Debug, Default)]
pub(crate) struct Material {
    /// Each with its place in the file.
    pub items: Vec<(Item, Range<usize>)>,
    /// Set if Go sees fewer blocks than a person would.
    damage: Option<Flaw>,
}

impl Material {
    /// What Go reads in the file.
    pub fn parse(data: &[u8]) -> Material {
        let mut items = Vec::new();
        for block in pem::blocks(data) {
            items.push((Item::from_block(&block), block.span));
        }
        let damage = damage::diagnose(data, items.len());
        Material { items, damage }
    }

    /// Whatever a person would call the file's content, including what Go would not read: DER,
    /// base64, and PEM that is indented or follows a byte-order mark.
    pub fn salvage(data: &[u8]) -> Material {
        let unescaped = Zeroizing::new(text::decode(data).replace("\\n", "\n"));
        let lines: Vec<&str> = unescaped.lines().map(str::trim).collect();
        let tidied = Zeroizing::new(lines.join("\n"));
        let as_pem = Material::parse(tidied.as_bytes());
        if !as_pem.items.is_empty() {
            return as_pem;
        }
        if let Some(item) = Item::from_der(data) {
            return Material {
                items: vec![(item, 0..data.len())],
                damage: None,
            };
        }
        match pem::from_base64(tidied.as_bytes()) {
            Some(decoded) if !decoded.is_empty() => Material::salvage(&decoded),
            _ => as_pem,
        }
    }

    /// The certificates that parse, as client-go reads a CA file.
    pub fn certificates(&self) -> impl Iterator<Item = &Certificate> {
        self.items.iter().filter_map(|(item, _)| match item {
            Item::Certificate(Ok(cert)) => Some(cert),
            _ => None,
        })
    }

    /// The private keys that parse.
    pub fn keys(&self) -> impl Iterator<Item = &PrivateKey> {
        self.key_blocks().flatten()
    }

    fn key_blocks(&self) -> impl Iterator<Item = &Result<PrivateKey, KeyFault>> {
        self.items.iter().filter_map(|(item, _)| match item {
            Item::Key(key) => Some(key),
            _ => None,
        })
    }

    pub fn has_encrypted_key(&self) -> bool {
        self.key_blocks()
            .any(|key| matches!(key, Err(KeyFault::Encrypted)))
    }

    /// Whether it has a private key, usable or not.
    pub fn has_key(&self) -> bool {
        self.key_blocks().next().is_some()
    }

    /// The leaf and its intermediates, as `tls.X509KeyPair` reads them and the other end parses them.
    pub fn chain(&self) -> Result<Vec<Certificate>, Flaw> {
        let mut chain = Vec::new();
        for (item, _) in &self.items {
            match item {
                Item::Certificate(Ok(cert)) => chain.push(cert.clone()),
                Item::Certificate(Err(why)) => {
                    let message = format!("holds a certificate that Go cannot parse ({why})");
                    return Err(Flaw::new(FlawKind::Corrupt, message));
                }
                _ => {}
            }
        }
        if chain.is_empty() {
            return Err(self.why_missing("certificate"));
        }
        Ok(chain)
    }

    /// The CAs of a file. etcd is `strict`: it refuses a file with any other block. client-go skips such blocks.
    pub fn pool(&self, strict: bool) -> Result<Vec<Certificate>, Flaw> {
        let pool: Vec<_> = self.certificates().cloned().collect();
        let has_other_blocks = pool.len() < self.items.len();
        let is_refused = pool.is_empty() || (strict && has_other_blocks);
        if !is_refused {
            return Ok(pool);
        }
        // A certificate that is missing or corrupt is the more telling flaw.
        self.chain()?;
        Err(Flaw::new(
            FlawKind::StrayBlock,
            "holds a block that is not a certificate, and etcd refuses such a CA file",
        ))
    }

    /// The first private key. Go looks no further, even if that one is of no use.
    pub fn key(&self) -> Result<&PrivateKey, Flaw> {
        match self.key_blocks().next() {
            Some(Ok(key)) => Ok(key),
            Some(Err(fault)) => Err(flaw_of_key(*fault)),
            None => Err(self.why_missing("private key")),
        }
    }

    /// Every key that an API server would take to verify tokens: public, private or in a certificate.
    pub fn public_keys(&self) -> Result<Vec<PublicKey>, Flaw> {
        let mut keys = Vec::new();
        for (item, _) in &self.items {
            let key = match item {
                Item::PublicKey(key) => key,
                Item::Key(Ok(key)) if key.can_verify_tokens() => key.public_key(),
                Item::Certificate(Ok(cert)) => cert.public_key(),
                _ => continue,
            };
            if key.can_verify_tokens() {
                keys.push(key.clone());
            }
        }
        if !keys.is_empty() {
            return Ok(keys);
        }
        Err(match self.key_blocks().next() {
            Some(Ok(_)) => Flaw::new(
                FlawKind::Encoding,
                "holds a key as PKCS #8, from which the API server reads only RSA; give it the public key",
            ),
            Some(Err(fault)) => flaw_of_key(*fault),
            None => self.why_missing("public key of RSA or ECDSA"),
        })
    }

    pub fn damage(&self) -> Option<&Flaw> {
        self.damage.as_ref()
    }

    /// The damage that hides the `wanted` item, or else what the file holds in its place.
    fn why_missing(&self, wanted: &str) -> Flaw {
        if let Some(damage) = &self.damage {
            return damage.clone();
        }
        let held = match self.items.first().map(|(item, _)| item) {
            Some(Item::Certificate(_)) => "a certificate",
            Some(Item::Key(_)) => "a private key",
            Some(Item::PublicKey(_)) => "a public key",
            Some(Item::Request(_)) => "a certificate request",
            Some(Item::Crl(_)) => "a revocation list",
            Some(Item::Other(label)) => {
                let message = format!("holds a {label:?} block, not a {wanted}");
                return Flaw::new(FlawKind::Swapped, message);
            }
            None => "nothing",
        };
        let message = format!("holds {held} where a {wanted} belongs");
        Flaw::new(FlawKind::Swapped, message)
    }
}

fn flaw_of_key(fault: KeyFault) -> Flaw {
    match fault {
        KeyFault::Encrypted => Flaw::new(
            FlawKind::Encrypted,
            "is encrypted, and Go cannot ask for a passphrase",
        ),
        KeyFault::Corrupt => Flaw::new(
            FlawKind::Corrupt,
            "holds a private key that Go cannot parse",
        ),
        KeyFault::Unsupported => Flaw::new(
            FlawKind::Unsupported,
            "holds a P-224 key, which kubepki cannot check",
        ),
        KeyFault::Withheld => Flaw::new(FlawKind::Withheld, "holds a key that was not read"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::fixtures;

    #[test]
    fn only_etcd_refuses_a_ca_file_with_a_key_in_it() {
        let ca = fixtures::root("ca").certificate().clone();
        let file = ca.to_pem() + &fixtures::key().expose_pem();
        let material = Material::parse(file.as_bytes());
        assert_eq!(material.pool(false), Ok(vec![ca]));
        assert_eq!(material.pool(true).unwrap_err().kind, FlawKind::StrayBlock);
    }

    #[test]
    fn a_swapped_file_says_what_it_holds() {
        let material = Material::parse(fixtures::key().expose_pem().as_bytes());
        assert_eq!(
            material.chain().unwrap_err().message,
            "holds a private key where a certificate belongs"
        );
    }

    #[test]
    fn only_the_first_key_counts() {
        let file = pem::encode("ENCRYPTED PRIVATE KEY", &[1]) + &fixtures::key().expose_pem();
        let material = Material::parse(file.as_bytes());
        assert_eq!(material.key().unwrap_err().kind, FlawKind::Encrypted);
        assert_eq!(material.keys().count(), 1);
    }

    #[test]
    fn a_certificate_that_go_would_miss_is_salvaged() {
        let cert = fixtures::root("ca").certificate().clone();
        let text = cert.to_pem();
        for file in [
            cert.der().to_vec(),
            pem::to_base64(text.as_bytes()).into_bytes(),
            text.replace('\n', "\\n").into_bytes(),
            format!("\u{feff}  {text}").into_bytes(),
        ] {
            assert_eq!(Material::parse(&file).certificates().next(), None);
            assert_eq!(Material::salvage(&file).certificates().next(), Some(&cert));
        }
    }
}
