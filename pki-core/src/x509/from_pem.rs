//! The public constructors that take one thing out of a PEM file.

use super::cert::Certificate;
use super::item::Item;
use super::key::PrivateKey;
use super::material::Material;
use super::public_key::PublicKey;
use crate::error::{Error, Result};

impl Certificate {
    /// The certificates of a PEM file, in order. Other blocks and text around them are passed over.
    ///
    /// # Errors
    /// If there is none, or one that Go could not parse.
    pub fn chain_from_pem(pem: &[u8]) -> Result<Vec<Certificate>> {
        Material::parse(pem)
            .chain()
            .map_err(|flaw| Error::input(flaw.message))
    }
}

impl PrivateKey {
    /// The first private key of a PEM file.
    ///
    /// # Errors
    /// If there is none, or it is encrypted or damaged.
    pub fn from_pem(pem: &[u8]) -> Result<PrivateKey> {
        Material::parse(pem)
            .key()
            .cloned()
            .map_err(|flaw| Error::input(flaw.message))
    }
}

impl PublicKey {
    /// The key of the first public key, certificate or certificate request in a PEM file.
    ///
    /// # Errors
    /// [`Input`](crate::ErrorKind::Input) if there is none. A request counts only if its own key signed it.
    pub fn from_pem(pem: &[u8]) -> Result<PublicKey> {
        for (item, _) in Material::parse(pem).items {
            match item {
                Item::PublicKey(key) => return Ok(key),
                Item::Certificate(Ok(cert)) => return Ok(cert.public_key().clone()),
                Item::Request(request) if request.is_signed => return Ok(request.key),
                _ => {}
            }
        }
        Err(Error::input(
            "holds no public key, certificate or signed request",
        ))
    }
}
