//! Certificate signing requests.

use x509_parser::prelude::{FromDer, X509CertificationRequest};

use super::der::{self, Der};
use super::extensions::{Extension, Extensions};
use super::go::ReleaseErrors;
use super::host::Host;
use super::name::Name;
use super::oid;
use super::public_key::PublicKey;
use super::signature::SignedData;

#[derive(Clone, Debug)]
pub(crate) struct Csr {
    pub subject: Name,
    pub key: PublicKey,
    pub hosts: Vec<Host>,
    /// It asks for e-mail addresses, URIs or other names that are not hosts.
    pub has_other_names: bool,
    /// The identifiers of the extended key usages.
    pub(super) usages: Vec<Vec<u8>>,
    /// `key` signed it, which proves that the requester holds the private half.
    pub is_signed: bool,
}

impl Csr {
    pub fn parse(encoded: &[u8]) -> Option<Csr> {
        let (_, request) = X509CertificationRequest::from_der(encoded).ok()?;
        let info = &request.certification_request_info;
        let key = PublicKey::parse(info.subject_pki.raw)?;
        let mut requested = Extensions::default();
        for attribute in info.iter_attributes() {
            if attribute.oid.as_bytes() == oid::EXTENSION_REQUEST {
                add_extensions(&mut requested, Der(attribute.value))?;
            }
        }
        Some(Csr {
            subject: Name::parse(info.subject.as_raw()).ok()?,
            is_signed: SignedData::split(encoded)?.verify(&key).is_ok(),
            key,
            hosts: requested.hosts,
            has_other_names: !requested.other_names.is_empty(),
            usages: requested.usages,
        })
    }
}

/// `None` if one of them is malformed.
fn add_extensions(requested: &mut Extensions, mut attribute: Der) -> Option<()> {
    let mut list = attribute.nested(der::SET)?.sequence()?;
    while let Some(mut fields) = list.sequence() {
        let extension = Extension {
            oid: fields.bytes(der::OID)?.to_vec(),
            critical: fields.boolean().unwrap_or(false),
            value: fields.bytes(der::OCTET_STRING)?.to_vec(),
        };
        requested
            .add(&extension, &mut ReleaseErrors::default())
            .ok()?;
    }
    Some(())
}
