//! Certificate signing requests.

use x509_parser::prelude::{FromDer, X509CertificationRequest};

use super::der::{self, Der};
use super::extensions::{Extension, Extensions};
use super::signature::Signature;
use super::{Host, Name, PublicKey};

pub(super) const EXTENSION_REQUEST: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 9, 14];

#[derive(Clone, Debug)]
pub(crate) struct Csr {
    pub subject: Name,
    pub key: PublicKey,
    pub hosts: Vec<Host>,
    /// It asks for e-mail addresses, URIs or other names that are not hosts.
    pub has_other_names: bool,
    pub(super) usages: Vec<Vec<u8>>,
    /// The requester holds the key.
    pub is_signed: bool,
}

impl Csr {
    pub fn parse(encoded: &[u8]) -> Option<Csr> {
        let (_, request) = X509CertificationRequest::from_der(encoded).ok()?;
        let info = &request.certification_request_info;
        let key = PublicKey::parse(info.subject_pki.raw)?;
        let mut wanted = Extensions::default();
        for attribute in info.iter_attributes().filter(|attribute| attribute.oid.as_bytes() == EXTENSION_REQUEST) {
            let mut list = Der(attribute.value).nested(der::SET)?.nested(der::SEQUENCE)?;
            while let Some(mut fields) = list.nested(der::SEQUENCE) {
                let oid = fields.bytes(der::OID)?.to_vec();
                let critical = fields.boolean().unwrap_or(false);
                wanted
                    .add(
                        &Extension { oid, critical, value: fields.bytes(der::OCTET_STRING)?.to_vec() },
                        &mut Default::default(),
                    )
                    .ok()?;
            }
        }
        Some(Csr {
            subject: Name::parse(info.subject.as_raw()).ok()?,
            is_signed: Signature::split(encoded)?.verify(&key).is_ok(),
            key,
            hosts: wanted.hosts,
            has_other_names: !wanted.other_names.is_empty(),
            usages: wanted.usages,
        })
    }
}
