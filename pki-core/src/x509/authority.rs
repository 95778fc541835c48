//! A CA that issues and renews certificates.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use super::cert::Certificate;
use super::key::PrivateKey;
use super::public_key::PublicKey;
use super::signer::Signer;
use super::template::Template;
use crate::error::{Error, Result};
use crate::time::Time;

/// Snapshots and options hold authorities, and have promised to be unwind safe. kubepki keeps no state in a signer.
type SharedSigner = Arc<AssertUnwindSafe<Box<dyn Signer>>>;

/// A CA that can sign: its certificate, and a [`Signer`] for its key.
///
/// ```
/// use pki_core::{Authority, KeyAlgorithm, PrivateKey, Template, Time, Usage};
///
/// let now = Time::now();
/// let ca = Authority::self_signed(&Template::new("etcd-ca", &[], now, 3650), PrivateKey::generate(KeyAlgorithm::EcdsaP256)?)?;
/// let key = PrivateKey::generate(KeyAlgorithm::EcdsaP256)?;
/// let server = ca.issue(&Template::new("etcd1", &[], now, 365).with_name("10.0.0.1").with_usage(Usage::Server), key.public_key())?;
/// assert_eq!(ca.renew(&server, now, 90)?.names(), ["10.0.0.1"]);
/// # Ok::<(), pki_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Authority {
    cert: Certificate,
    signer: SharedSigner,
}

impl Authority {
    /// Pairs a CA's certificate with its key. A wrong key shows at the first signature, since each is verified.
    pub fn new(certificate: Certificate, signer: impl Signer + 'static) -> Authority {
        Authority {
            cert: certificate,
            signer: Arc::new(AssertUnwindSafe(Box::new(signer))),
        }
    }

    /// Makes a root CA.
    ///
    /// # Errors
    /// If the key cannot sign.
    pub fn self_signed(template: &Template, key: PrivateKey) -> Result<Authority> {
        let template = template.clone().for_authority();
        let cert = template.sign(key.public_key(), None, &key)?;
        Ok(Authority::new(cert, key))
    }

    /// The CA's own certificate.
    pub fn certificate(&self) -> &Certificate {
        &self.cert
    }

    /// Issues a certificate for `key`. It never outlives the CA.
    ///
    /// # Errors
    /// If the signer fails or is not this CA's, or Go would not parse the result.
    pub fn issue(&self, template: &Template, key: &PublicKey) -> Result<Certificate> {
        template.sign(key, Some(&self.cert), &***self.signer)
    }

    /// Issues `cert` again, with its key, subject and names, for `days` from `now`.
    ///
    /// # Errors
    /// As [`Authority::issue`]; and if this CA did not sign `cert`, which would vouch for a stranger.
    pub fn renew(&self, cert: &Certificate, now: Time, days: u32) -> Result<Certificate> {
        if !cert.is_issued_by(&self.cert) {
            return Err(Error::refused(format!(
                "{} was not issued by {}",
                cert.subject(),
                self.cert.label()
            )));
        }
        self.issue(&Template::renewing(cert, now, days), cert.public_key())
    }

    /// The same signer, for another issue of its CA.
    pub(crate) fn with_certificate(&self, cert: Certificate) -> Authority {
        Authority {
            cert,
            signer: self.signer.clone(),
        }
    }

    /// This root again, with the same key, as `template` describes it.
    pub(crate) fn reissue_self(&self, template: &Template) -> Result<Authority> {
        Ok(Authority {
            cert: template.sign(self.cert.public_key(), None, &***self.signer)?,
            signer: self.signer.clone(),
        })
    }
}

impl fmt::Debug for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Authority({})", self.cert.label())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::Usage;
    use crate::x509::fixtures::{self, now};

    #[test]
    fn a_renewal_keeps_the_key_groups_names_and_usages() {
        let ca = fixtures::root("ca");
        let template = Template::new("admin", &["a", "b"], now(), 1)
            .with_name("fd00::1")
            .with_name("cp1")
            .with_usage(Usage::Client);
        let old = fixtures::issue(&ca, &template);
        let new = ca.renew(&old, now(), 30).unwrap();
        assert_eq!(new.subject(), "CN=admin,O=a,O=b");
        assert_eq!(new.names(), ["fd00::1", "cp1"]);
        assert_eq!(new.usage_names(), ["clientAuth"]);
        assert_eq!(new.public_key(), old.public_key());
        assert_eq!(new.not_after(), now().plus_days(30));
        assert_ne!(new.serial(), old.serial());
    }

    #[test]
    fn a_certificate_never_outlives_its_ca() {
        let ca = fixtures::root("ca");
        let cert = fixtures::issue(&ca, &Template::new("a", &[], now(), 99_999));
        assert_eq!(cert.not_after(), ca.certificate().not_after());
    }

    #[test]
    fn a_ca_of_the_same_name_renews_nothing() {
        let cert = fixtures::server(&fixtures::root("ca"), &["cp1"]);
        let error = fixtures::root("ca").renew(&cert, now(), 1).unwrap_err();
        assert!(error.to_string().contains("was not issued by CN=ca"));
    }

    #[test]
    fn a_wrong_key_shows_at_the_first_signature() {
        let ca = Authority::new(fixtures::root("ca").certificate().clone(), fixtures::key());
        let error = ca
            .issue(
                &Template::new("a", &[], now(), 1),
                fixtures::key().public_key(),
            )
            .unwrap_err();
        assert_eq!(error.to_string(), "the signing key is not that of CN=ca");
    }
}
