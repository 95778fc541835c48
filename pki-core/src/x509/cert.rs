//! A parsed certificate.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use x509_parser::certificate::X509CertificateParser;
use x509_parser::nom::Parser;
use x509_parser::num_bigint::BigInt;

use super::der::{self, Der};
use super::extensions::{self, Extension, Extensions};
use super::signature::Signature;
use super::{Go, Host, Material, Name, PublicKey, SignatureFault, Usage, pem};
use crate::error::{Error, Result};
use crate::{Time, text};

/// An X.509 certificate. Clones share one parsed copy.
#[derive(Clone)]
pub struct Certificate(Arc<Parsed>);

struct Parsed {
    der: Vec<u8>,
    version: u32,
    serial: Vec<u8>,
    subject: Name,
    issuer: Name,
    not_before: Time,
    not_after: Time,
    key: PublicKey,
    encoded_extensions: Vec<Extension>,
    extensions: Extensions,
    /// Parse errors that only newer Go gives, each with the release that began to.
    refusals: Vec<(Go, String)>,
    /// The outcome for each issuer key tried, so that no signature is verified twice.
    checked: Mutex<Vec<(PublicKey, Result<(), SignatureFault>)>>,
}

impl Certificate {
    /// The certificates of a PEM file, in order. Other blocks and text around them are passed over.
    ///
    /// # Errors
    /// If there is none, or one that Go could not parse.
    pub fn chain_from_pem(pem: &[u8]) -> Result<Vec<Certificate>> {
        Material::parse(pem).chain().map_err(|flaw| Error::input(flaw.message))
    }

    /// Errors are in Go's words.
    pub(crate) fn parse(encoded: &[u8]) -> Result<Certificate, String> {
        const MALFORMED: &str = "x509: malformed certificate";
        let mut parser = X509CertificateParser::new().with_deep_parse_extensions(false);
        let (rest, outer) = parser.parse(encoded).map_err(|_| MALFORMED)?;
        let tbs = &outer.tbs_certificate;
        let (version, serial) = (tbs.version.0.saturating_add(1), tbs.raw_serial());
        let mut refusals = Vec::new();
        if version > 3 {
            return Err("x509: invalid version".into());
        }
        if !der::is_minimal(serial) {
            return Err("x509: malformed serial number".into());
        }
        if serial[0] >= 0x80 {
            refusals.push((Go(23), "x509: negative serial number".into()));
        }
        if inner_algorithm(tbs.as_ref()) != Some(Signature::split(encoded).ok_or(MALFORMED)?.algorithm) {
            return Err("x509: inner and outer signature algorithm identifiers don't match".into());
        }
        let (issuer, subject) = (Name::parse(tbs.issuer.as_raw())?, Name::parse(tbs.subject.as_raw())?);
        let key = PublicKey::parse(tbs.subject_pki.raw).ok_or("x509: malformed public key")?;
        let mut encoded_extensions: Vec<Extension> = Vec::new();
        for found in tbs.extensions().iter().filter(|_| version == 3) {
            let (oid, value) = (found.oid.as_bytes().to_vec(), found.value.to_vec());
            if encoded_extensions.iter().any(|earlier| earlier.oid == oid) {
                refusals.push((Go(19), "x509: certificate contains duplicate extensions".into()));
            }
            encoded_extensions.push(Extension { oid, critical: found.critical, value });
        }
        let mut decoded = Extensions::default();
        for extension in &encoded_extensions {
            let identifier = match extension.number() {
                Some(extensions::AUTHORITY_KEY_ID) => Some("authority"),
                Some(extensions::SUBJECT_KEY_ID) => Some("subject"),
                _ => None,
            };
            if let Some(whose) = identifier.filter(|_| extension.critical) {
                refusals.push((Go(23), format!("x509: {whose} key identifier incorrectly marked critical")));
            }
            decoded.add(extension)?;
        }
        if !rest.is_empty() {
            return Err("x509: trailing data".into());
        }
        Ok(Certificate(Arc::new(Parsed {
            der: encoded.to_vec(),
            version,
            serial: serial.to_vec(),
            subject,
            issuer,
            not_before: Time::from_unix(tbs.validity.not_before.timestamp()),
            not_after: Time::from_unix(tbs.validity.not_after.timestamp()),
            key,
            encoded_extensions,
            extensions: decoded,
            refusals,
            checked: Mutex::default(),
        })))
    }

    /// The certificate as one PEM block.
    pub fn to_pem(&self) -> String {
        pem::encode("CERTIFICATE", &self.0.der)
    }

    /// The certificate as DER.
    pub fn der(&self) -> &[u8] {
        &self.0.der
    }

    /// The subject, for people: `CN=kube-apiserver,O=example`.
    pub fn subject(&self) -> String {
        self.0.subject.to_string()
    }

    /// The issuer, written like the subject.
    pub fn issuer(&self) -> String {
        self.0.issuer.to_string()
    }

    /// The first instant at which it is valid.
    pub fn not_before(&self) -> Time {
        self.0.not_before
    }

    /// The last instant at which it is valid.
    pub fn not_after(&self) -> Time {
        self.0.not_after
    }

    /// The host names and addresses that it is valid for.
    pub fn names(&self) -> Vec<String> {
        self.hosts().iter().map(Host::to_string).collect()
    }

    /// Whether it calls itself a CA.
    pub fn is_ca(&self) -> bool {
        self.0.extensions.is_ca.unwrap_or(self.0.version < 3 && self.is_self_issued())
    }

    pub(crate) fn subject_name(&self) -> &Name {
        &self.0.subject
    }

    pub(crate) fn issuer_name(&self) -> &Name {
        &self.0.issuer
    }

    /// The key that it certifies.
    pub fn public_key(&self) -> &PublicKey {
        &self.0.key
    }

    pub(crate) fn version(&self) -> u32 {
        self.0.version
    }

    pub(crate) fn serial(&self) -> &[u8] {
        &self.0.serial
    }

    /// In decimal, as Kubernetes logs it.
    pub(crate) fn serial_number(&self) -> String {
        BigInt::from_signed_bytes_be(&self.0.serial).to_string()
    }

    pub(crate) fn fingerprint(&self) -> String {
        text::hex(&super::sha256(&self.0.der), "")
    }

    pub(crate) fn hosts(&self) -> &[Host] {
        &self.0.extensions.hosts
    }

    pub(crate) fn dns_names(&self) -> impl Iterator<Item = &str> {
        self.hosts().iter().filter_map(|host| if let Host::Dns(name) = host { Some(name.as_str()) } else { None })
    }

    pub(crate) fn allows(&self, usage: Usage) -> bool {
        self.0.extensions.allows(usage)
    }

    pub(crate) fn usage_names(&self) -> Vec<String> {
        self.0.extensions.usage_names()
    }

    pub(crate) fn signature_algorithm(&self) -> String {
        Signature::split(&self.0.der).map_or_else(String::new, |signature| signature.algorithm_name())
    }

    pub(crate) fn authority_key_id(&self) -> &[u8] {
        &self.0.extensions.authority_key_id
    }

    pub(super) fn extensions(&self) -> &Extensions {
        &self.0.extensions
    }

    pub(super) fn encoded_extensions(&self) -> &[Extension] {
        &self.0.encoded_extensions
    }

    /// Why this Go release would not parse the certificate.
    pub(crate) fn refusal(&self, go: Go) -> Option<&str> {
        self.0.refusals.iter().find(|(since, _)| go >= *since).map(|(_, why)| why.as_str())
    }

    pub(crate) fn is_valid_at(&self, time: Time) -> bool {
        (self.0.not_before..=self.0.not_after).contains(&time)
    }

    pub(crate) fn is_self_issued(&self) -> bool {
        self.0.subject.der() == self.0.issuer.der()
    }

    /// Two certificates with one key and one subject are the same CA, whatever their dates.
    pub(crate) fn is_same_authority(&self, other: &Certificate) -> bool {
        self.0.key == other.0.key && self.0.subject.der() == other.0.subject.der()
    }

    /// Whether `issuer` really signed this, be the algorithm weak or the issuer no CA.
    pub(crate) fn is_issued_by(&self, issuer: &Certificate) -> bool {
        self.0.issuer.der() == issuer.0.subject.der() && self.check_signature(&issuer.0.key).is_ok()
    }

    pub(crate) fn check_signature(&self, key: &PublicKey) -> Result<(), SignatureFault> {
        let mut checked = self.0.checked.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, outcome)) = checked.iter().find(|(tried, _)| tried == key) {
            return outcome.clone();
        }
        let outcome =
            Signature::split(&self.0.der).ok_or(SignatureFault::Unsupported).and_then(|found| found.verify(key));
        checked.push((key.clone(), outcome.clone()));
        outcome
    }

    /// The subject and the start of the key's fingerprint, which tells CAs of one name apart.
    pub(crate) fn label(&self) -> String {
        format!("{}, key {}", self.0.subject, self.0.key.short_id())
    }
}

fn inner_algorithm(tbs: &[u8]) -> Option<&[u8]> {
    let mut fields = Der(tbs).nested(der::SEQUENCE)?;
    fields.bytes(0xa0);
    fields.bytes(der::INTEGER)?;
    fields.bytes(der::SEQUENCE)
}

impl PartialEq for Certificate {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.der == other.0.der
    }
}

impl Eq for Certificate {}

impl Hash for Certificate {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // The signature comes last and is as good as random.
        self.0.der[self.0.der.len().saturating_sub(16)..].hash(state);
    }
}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Certificate({})", self.label())
    }
}
