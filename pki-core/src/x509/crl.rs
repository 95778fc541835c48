//! Certificate revocation lists. etcd uses only their serial numbers.

use x509_parser::prelude::{CertificateRevocationList, FromDer};

use super::cert::Certificate;
use super::name::Name;
use crate::time::Time;

#[derive(Clone, Debug)]
pub(crate) struct Crl {
    pub version: u32,
    pub issuer: Name,
    pub this_update: Time,
    pub next_update: Option<Time>,
    pub serials: Vec<Vec<u8>>,
}

impl Crl {
    pub fn parse(der: &[u8]) -> Option<Crl> {
        let (_, list) = CertificateRevocationList::from_der(der).ok()?;
        // The field counts from 0, and version 1 leaves it out.
        let version = match list.version() {
            Some(field) => field.0.saturating_add(1),
            None => 1,
        };
        Some(Crl {
            version,
            issuer: Name::parse(list.issuer().as_raw()).ok()?,
            this_update: Time::from_unix(list.last_update().timestamp()),
            next_update: list
                .next_update()
                .map(|time| Time::from_unix(time.timestamp())),
            serials: list
                .iter_revoked_certificates()
                .map(|entry| entry.raw_serial().to_vec())
                .collect(),
        })
    }

    pub fn lists(&self, cert: &Certificate) -> bool {
        self.serials.iter().any(|serial| serial == cert.serial())
    }
}
