//! Making certificates. The to-be-signed part is written here rather than by rcgen, whose names
//! hold one value per attribute: that would drop Kubernetes groups and break issuer names.

use std::sync::Arc;

use aws_lc_rs::digest;

use super::csr::EXTENSION_REQUEST;
use super::der::{self, encode};
use super::extensions::{self as ext, Extension};
use super::{Certificate, Csr, Host, Name, PrivateKey, PublicKey, SignatureScheme, Signer, Usage, pem};
use crate::Time;
use crate::error::{Error, Result};

/// New certificates start this long ago, so that a node whose clock is slow accepts them at once.
const BACKDATE_SECONDS: i64 = 3_600;

/// What a certificate is to say, apart from its key and issuer.
#[derive(Clone, Debug)]
pub struct Template {
    pub(crate) subject: Name,
    pub(crate) hosts: Vec<Host>,
    pub(crate) not_before: Time,
    pub(crate) not_after: Time,
    other_names: Vec<Vec<u8>>,
    usages: Vec<Vec<u8>>,
    is_ca: bool,
    /// Extensions that are carried over as they are.
    kept: Vec<Extension>,
}

impl Template {
    /// A certificate for the user `common_name` in `groups`, valid for `days` from `now`.
    pub fn new(common_name: &str, groups: &[&str], now: Time, days: u32) -> Template {
        Template::named(Name::new(common_name, groups), now, days)
    }

    /// The subject, names and usages of `cert`, valid for `days` from `now`.
    pub fn renewing(cert: &Certificate, now: Time, days: u32) -> Template {
        let old = cert.extensions();
        // Key identifiers of a CA are kept: certificates that it signed refer to them.
        let keeps = |extension: &&Extension| match extension.number() {
            Some(ext::ALT_NAMES | ext::EXTENDED_KEY_USAGE | ext::AUTHORITY_KEY_ID) => false,
            _ if cert.is_ca() => true,
            Some(ext::KEY_USAGE | ext::BASIC_CONSTRAINTS | ext::SUBJECT_KEY_ID) => false,
            _ => !extension.critical,
        };
        let mut kept: Vec<Extension> = Vec::new();
        for extension in cert.encoded_extensions().iter().filter(keeps) {
            if !kept.iter().any(|earlier| earlier.oid == extension.oid) {
                kept.push(extension.clone());
            }
        }
        Template {
            hosts: old.hosts.clone(),
            other_names: old.other_names.clone(),
            usages: old.usages.clone(),
            is_ca: cert.is_ca(),
            kept,
            ..Template::named(cert.subject_name().clone(), now, days)
        }
    }

    pub(crate) fn named(subject: Name, now: Time, days: u32) -> Template {
        let (not_before, not_after) = (now.plus_seconds(-BACKDATE_SECONDS), now.plus_days(days.into()));
        let (hosts, other_names, usages, kept) = Default::default();
        Template { subject, hosts, not_before, not_after, other_names, usages, is_ca: false, kept }
    }

    pub(crate) fn requested(request: &Csr, now: Time, days: u32) -> Template {
        let (hosts, usages) = (request.hosts.clone(), request.usages.clone());
        Template { hosts, usages, ..Template::named(request.subject.clone(), now, days) }
    }

    /// Adds a host name or an address. A name that is not ASCII makes the signing fail.
    #[must_use]
    pub fn with_name(mut self, name: &str) -> Template {
        self.add_host(&Host::parse(name));
        self
    }

    /// Adds a usage.
    #[must_use]
    pub fn with_usage(mut self, usage: Usage) -> Template {
        if !self.usages.iter().any(|oid| oid == usage.oid()) {
            self.usages.push(usage.oid().to_vec());
        }
        self
    }

    pub(crate) fn add_host(&mut self, host: &Host) {
        if !self.hosts.contains(host) {
            self.hosts.push(host.clone());
        }
    }

    /// Makes it a CA that may sign, whatever its basic constraints and key usage were.
    pub(crate) fn for_authority(mut self) -> Template {
        self.kept.retain(|extension| !matches!(extension.number(), Some(ext::KEY_USAGE | ext::BASIC_CONSTRAINTS)));
        Template { is_ca: true, ..self }
    }

    pub(crate) fn for_leaf(self) -> Template {
        if self.is_ca { Template { is_ca: false, kept: Vec::new(), ..self } } else { self }
    }

    /// The same template for a certificate that will have another key.
    pub(crate) fn rekeyed(mut self) -> Template {
        self.kept.retain(|extension| extension.number() != Some(ext::SUBJECT_KEY_ID));
        self
    }

    /// A PEM certificate request for these names and usages.
    pub(crate) fn request(&self, key: &PrivateKey) -> Result<String> {
        let extensions = encode(der::SEQUENCE, &[&self.name_extensions().flat_map(|e| e.encode()).collect::<Vec<_>>()]);
        let attribute =
            encode(der::SEQUENCE, &[&encode(der::OID, &[EXTENSION_REQUEST]), &encode(der::SET, &[&extensions])]);
        let parts = [&[der::INTEGER, 1, 0], self.subject.der(), key.public_key().der(), &encode(0xa0, &[&attribute])];
        Ok(pem::encode("CERTIFICATE REQUEST", &seal(&encode(der::SEQUENCE, &parts), key.public_key(), key)?))
    }

    fn name_extensions(&self) -> impl Iterator<Item = Extension> {
        let hosts = self.hosts.iter().map(|host| match host {
            Host::Dns(name) => encode(ext::DNS_NAME, &[name.as_bytes()]),
            Host::Ip(std::net::IpAddr::V4(ip)) => encode(ext::IP_ADDRESS, &[&ip.octets()]),
            Host::Ip(std::net::IpAddr::V6(ip)) => encode(ext::IP_ADDRESS, &[&ip.octets()]),
        });
        let names: Vec<u8> = hosts.chain(self.other_names.iter().cloned()).flatten().collect();
        let usages: Vec<u8> = self.usages.iter().flat_map(|oid| encode(der::OID, &[oid])).collect();
        let lists = [(ext::EXTENDED_KEY_USAGE, usages), (ext::ALT_NAMES, names)].into_iter();
        lists
            .filter(|(_, list)| !list.is_empty())
            .map(|(id, list)| Extension::new(id, false, encode(der::SEQUENCE, &[&list])))
    }

    fn extensions(&self, key: &PublicKey, authority_key_id: &[u8]) -> Vec<u8> {
        let usage: &[u8] = match (self.is_ca, key.rsa_bits().is_some()) {
            (true, _) => &[1, 0x86],
            (false, true) => &[5, 0xa0],
            (false, false) => &[7, 0x80],
        };
        let constraints: &[u8] = if self.is_ca { &[der::BOOLEAN, 1, 0xff] } else { &[] };
        let mut own = vec![
            Extension::new(ext::KEY_USAGE, true, encode(der::BIT_STRING, &[usage])),
            Extension::new(ext::BASIC_CONSTRAINTS, true, encode(der::SEQUENCE, &[constraints])),
        ];
        if self.is_ca {
            let id = digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, key.bits());
            own.push(Extension::new(ext::SUBJECT_KEY_ID, false, encode(der::OCTET_STRING, &[id.as_ref()])));
        }
        if !authority_key_id.is_empty() {
            let value = encode(der::SEQUENCE, &[&encode(0x80, &[authority_key_id])]);
            own.push(Extension::new(ext::AUTHORITY_KEY_ID, false, value));
        }
        own.retain(|extension| !self.kept.iter().any(|kept| kept.oid == extension.oid));
        let all = own.into_iter().chain(self.kept.iter().cloned()).chain(self.name_extensions());
        encode(0xa3, &[&encode(der::SEQUENCE, &[&all.flat_map(|extension| extension.encode()).collect::<Vec<_>>()])])
    }

    fn sign(&self, key: &PublicKey, issuer: Option<&Certificate>, signer: &dyn Signer) -> Result<Certificate> {
        let mut serial = [0; 16];
        aws_lc_rs::rand::fill(&mut serial).map_err(|_| Error::signing("the system has no randomness to give"))?;
        serial[0] = serial[0] & 0x3f | 0x40;
        let issuer_key = issuer.map_or(key, Certificate::public_key);
        let not_after = issuer.map_or(self.not_after, |issuer| self.not_after.min(issuer.not_after()));
        let parts: [&[u8]; 8] = [
            &[0xa0, 3, der::INTEGER, 1, 2],
            &encode(der::INTEGER, &[&serial])[..],
            &SignatureScheme::of(issuer_key)?.identifier(),
            issuer.map_or(&self.subject, Certificate::subject_name).der(),
            &encode(der::SEQUENCE, &[&time(self.not_before), &time(not_after)]),
            self.subject.der(),
            key.der(),
            &self.extensions(key, issuer.map_or(&[], |issuer| &issuer.extensions().subject_key_id)),
        ];
        let made = Certificate::parse(&seal(&encode(der::SEQUENCE, &parts), issuer_key, signer)?)
            .map_err(|why| Error::signing(format!("Go would refuse the certificate for {}: {why}", self.subject)))?;
        match made.check_signature(issuer_key) {
            Ok(()) => Ok(made),
            Err(_) => Err(Error::signing(format!("the signing key is not that of {}", made.issuer()))),
        }
    }
}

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
    signer: Arc<dyn Signer>,
}

impl Authority {
    /// Pairs a CA's certificate with its key. A wrong key shows at the first signature, since each is verified.
    pub fn new(certificate: Certificate, signer: impl Signer + 'static) -> Authority {
        Authority { cert: certificate, signer: Arc::new(signer) }
    }

    /// Makes a root CA.
    ///
    /// # Errors
    /// If the key cannot sign.
    pub fn self_signed(template: &Template, key: PrivateKey) -> Result<Authority> {
        Ok(Authority::new(template.clone().for_authority().sign(key.public_key(), None, &key)?, key))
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
        template.sign(key, Some(&self.cert), &*self.signer)
    }

    /// Issues `cert` again, with its key, subject and names, for `days` from `now`.
    ///
    /// # Errors
    /// As [`Authority::issue`]; and if this CA did not sign `cert`, which would vouch for a stranger.
    pub fn renew(&self, cert: &Certificate, now: Time, days: u32) -> Result<Certificate> {
        if !cert.is_issued_by(&self.cert) {
            return Err(Error::refused(format!("{} was not issued by {}", cert.subject(), self.cert.label())));
        }
        self.issue(&Template::renewing(cert, now, days), cert.public_key())
    }

    /// This root again, with the same key, as `template` describes it.
    pub(crate) fn reissue_self(&self, template: &Template) -> Result<Authority> {
        Ok(Authority { cert: template.sign(self.cert.public_key(), None, &*self.signer)?, signer: self.signer.clone() })
    }
}

impl std::fmt::Debug for Authority {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Authority({})", self.cert.label())
    }
}

fn seal(message: &[u8], key: &PublicKey, signer: &dyn Signer) -> Result<Vec<u8>> {
    let scheme = SignatureScheme::of(key)?;
    Ok(encode(
        der::SEQUENCE,
        &[message, &scheme.identifier(), &encode(der::BIT_STRING, &[&[0], &signer.sign(scheme, message)?])],
    ))
}

/// RFC 5280, 4.1.2.5: UTCTime through 2049, GeneralizedTime after.
fn time(time: Time) -> Vec<u8> {
    let digits = time.civil().strftime("%Y%m%d%H%M%SZ").to_string();
    if (1950..2050).contains(&time.civil().year()) {
        encode(23, &[&digits.as_bytes()[2..]])
    } else {
        encode(24, &[digits.as_bytes()])
    }
}
