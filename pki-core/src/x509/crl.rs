//! Certificate revocation lists. etcd uses only their serial numbers.

use x509_parser::prelude::{CertificateRevocationList, FromDer};

use super::{Certificate, Name};
use crate::Time;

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
        Some(Crl {
            version: list.version().map_or(1, |version| version.0.saturating_add(1)),
            issuer: Name::parse(list.issuer().as_raw()).ok()?,
            this_update: Time::from_unix(list.last_update().timestamp()),
            next_update: list.next_update().map(|time| Time::from_unix(time.timestamp())),
            serials: list.iter_revoked_certificates().map(|entry| entry.raw_serial().to_vec()).collect(),
        })
    }

    pub fn lists(&self, cert: &Certificate) -> bool {
        self.serials.iter().any(|serial| serial == cert.serial())
    }
}
