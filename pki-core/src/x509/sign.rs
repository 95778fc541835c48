//! Encodes and signs a template. This is not left to rcgen, whose names hold one value for each attribute: that
//! would drop Kubernetes groups and change issuers' names.

use aws_lc_rs::digest;

use super::cert::Certificate;
use super::extensions::Extension;
use super::key::PrivateKey;
use super::public_key::PublicKey;
use super::signer::{SignatureScheme, Signer};
use super::template::Template;
use super::{der, general_name, oid, pem, validity};
use crate::error::{Error, Result};
use crate::time::Time;

const CERTIFICATE_VERSION_3: &[u8] = &[der::constructed(0), 3, der::INTEGER, 1, 2];
const REQUEST_VERSION_1: &[u8] = &[der::INTEGER, 1, 0];

// Each key usage is the number of unused bits, then the bits.
/// digitalSignature, keyCertSign and cRLSign.
const CA_KEY_USAGE: &[u8] = &[1, 0b1000_0110];
/// digitalSignature and keyEncipherment.
const RSA_LEAF_KEY_USAGE: &[u8] = &[5, 0b1010_0000];
/// digitalSignature.
const OTHER_LEAF_KEY_USAGE: &[u8] = &[7, 0b1000_0000];

impl Template {
    /// A PEM certificate request for these names and usages.
    pub(crate) fn request(&self, key: &PrivateKey) -> Result<String> {
        let mut extensions = self.usages_and_names();
        if self.is_ca {
            extensions.extend([self.basic_constraints(), self.key_usage(key.public_key())]);
        }
        let extensions = encode_extensions(&extensions);
        let attribute = der::encode_sequence(&[
            &der::encode_oid(oid::EXTENSION_REQUEST),
            &der::encode(der::SET, &[&extensions]),
        ]);
        let info = der::encode_sequence(&[
            REQUEST_VERSION_1,
            self.subject.der(),
            key.public_key().der(),
            &der::encode(der::constructed(0), &[&attribute]),
        ]);
        let signed = append_signature(&info, key.public_key(), key)?;
        Ok(pem::encode("CERTIFICATE REQUEST", &signed))
    }

    /// A certificate for `key`, self-signed if there is no `issuer`. It is parsed and verified before it is returned.
    pub(super) fn sign(
        &self,
        key: &PublicKey,
        issuer: Option<&Certificate>,
        signer: &dyn Signer,
    ) -> Result<Certificate> {
        let issuer = match issuer {
            Some(ca) => IssuerFields {
                name: ca.subject_name().der(),
                key: ca.public_key(),
                key_id: &ca.extensions().subject_key_id,
                not_after: ca.not_after(),
            },
            None => IssuerFields {
                name: self.subject.der(),
                key,
                key_id: &[],
                not_after: self.not_after,
            },
        };
        let signed = append_signature(&self.encode_tbs(key, &issuer)?, issuer.key, signer)?;
        let cert = Certificate::parse(&signed).map_err(|why| {
            let subject = &self.subject;
            Error::signing(format!(
                "Go would refuse the certificate for {subject}: {why}"
            ))
        })?;
        if cert.check_signature(issuer.key).is_err() {
            return Err(Error::signing(format!(
                "the signing key is not that of {}",
                cert.issuer()
            )));
        }
        Ok(cert)
    }

    fn encode_tbs(&self, key: &PublicKey, issuer: &IssuerFields) -> Result<Vec<u8>> {
        let extensions = encode_extensions(&self.extensions(key, issuer.key_id));
        Ok(der::encode_sequence(&[
            CERTIFICATE_VERSION_3,
            &der::encode(der::INTEGER, &[&random_serial()?]),
            &SignatureScheme::of(issuer.key)?.identifier(),
            issuer.name,
            &der::encode_sequence(&[
                &validity::encode_time(self.not_before),
                &validity::encode_time(self.not_after.min(issuer.not_after)),
            ]),
            self.subject.der(),
            key.der(),
            &der::encode(der::constructed(3), &[&extensions]),
        ]))
    }

    fn extensions(&self, key: &PublicKey, authority_key_id: &[u8]) -> Vec<Extension> {
        let mut extensions = vec![self.key_usage(key), self.basic_constraints()];
        if self.is_ca {
            let key_id = digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, key.bits());
            let value = der::encode(der::OCTET_STRING, &[key_id.as_ref()]);
            extensions.push(Extension::new(oid::SUBJECT_KEY_ID, value));
        }
        if !authority_key_id.is_empty() {
            let key_id = der::encode(der::primitive(0), &[authority_key_id]);
            extensions.push(Extension::new(
                oid::AUTHORITY_KEY_ID,
                der::encode_sequence(&[&key_id]),
            ));
        }
        for copied in &self.copied_extensions {
            extensions.retain(|extension| extension.oid != copied.oid);
            extensions.push(copied.clone());
        }
        extensions.extend(self.usages_and_names());
        extensions
    }

    fn key_usage(&self, key: &PublicKey) -> Extension {
        let bits = if self.is_ca {
            CA_KEY_USAGE
        } else if key.rsa_bits().is_some() {
            RSA_LEAF_KEY_USAGE
        } else {
            OTHER_LEAF_KEY_USAGE
        };
        Extension::critical(oid::KEY_USAGE, der::encode(der::BIT_STRING, &[bits]))
    }

    fn basic_constraints(&self) -> Extension {
        let fields = if self.is_ca { der::ENCODED_TRUE } else { &[] };
        Extension::critical(oid::BASIC_CONSTRAINTS, der::encode_sequence(&[fields]))
    }

    /// The two extensions that a request has too. An empty one is left out.
    fn usages_and_names(&self) -> Vec<Extension> {
        let mut usages = Vec::new();
        for usage in &self.usages {
            usages.extend(der::encode_oid(usage));
        }
        let mut names = Vec::new();
        for host in &self.hosts {
            names.extend(general_name::encode(host));
        }
        names.extend(self.other_names.concat());

        let mut extensions = Vec::new();
        if !usages.is_empty() {
            extensions.push(Extension::new(
                oid::EXTENDED_KEY_USAGE,
                der::encode_sequence(&[&usages]),
            ));
        }
        if !names.is_empty() {
            extensions.push(Extension::new(
                oid::ALT_NAMES,
                der::encode_sequence(&[&names]),
            ));
        }
        extensions
    }
}

/// What a certificate takes from its issuer.
struct IssuerFields<'a> {
    name: &'a [u8],
    key: &'a PublicKey,
    /// Empty if it has none.
    key_id: &'a [u8],
    not_after: Time,
}

fn random_serial() -> Result<[u8; 16]> {
    let mut serial = [0; 16];
    aws_lc_rs::rand::fill(&mut serial)
        .map_err(|_| Error::signing("the system has no randomness to give"))?;
    // The first bits are 01, so that the number is positive and has no leading zero.
    serial[0] = serial[0] & 0x3f | 0x40;
    Ok(serial)
}

fn encode_extensions(extensions: &[Extension]) -> Vec<u8> {
    let encoded: Vec<u8> = extensions.iter().flat_map(Extension::encode).collect();
    der::encode_sequence(&[&encoded])
}

/// `signer` holds the private half of `key`.
fn append_signature(message: &[u8], key: &PublicKey, signer: &dyn Signer) -> Result<Vec<u8>> {
    let scheme = SignatureScheme::of(key)?;
    let signature = signer.sign(scheme, message)?;
    Ok(der::encode_sequence(&[
        message,
        &scheme.identifier(),
        &der::encode_bits(&signature),
    ]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::fixtures::{self, now};
    use crate::x509::{Csr, Host, Usage};

    #[test]
    fn a_request_is_read_back() {
        let key = fixtures::key();
        let template = Template::new("system:node:w1", &["system:nodes"], now(), 1)
            .with_name("w1")
            .with_usage(Usage::Server);
        let blocks = pem::blocks(template.request(&key).unwrap().as_bytes());
        let request = Csr::parse(&blocks[0].der).unwrap();
        assert_eq!(
            request.subject.to_string(),
            "CN=system:node:w1,O=system:nodes"
        );
        assert_eq!(request.hosts, [Host::parse("w1")]);
        assert_eq!(request.usages, [oid::SERVER_AUTH]);
        assert_eq!(request.key, *key.public_key());
        assert!(request.is_signed);
    }

    #[test]
    fn a_ca_keeps_its_key_identifier_unless_it_is_rekeyed() {
        let old = fixtures::root("ca");
        let key_id = |template: Template| {
            let key = fixtures::key();
            let cert = template.sign(key.public_key(), None, &key).unwrap();
            cert.extensions().subject_key_id.clone()
        };
        let old_id = fixtures::server(&old, &[]).authority_key_id().to_vec();
        let template = Template::renewing(old.certificate(), now(), 1);
        assert_eq!(old_id.len(), 20);
        assert_eq!(key_id(template.clone()), old_id);
        assert_ne!(key_id(template.rekeyed()), old_id);
    }
}
