//! A parsed certificate.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use x509_parser::num_bigint::BigInt;

use super::extensions::{Extension, Extensions};
use super::go::Refusals;
use super::outline::Outline;
use super::signature::Signature;
use super::{Go, Host, Material, Name, PublicKey, SignatureFault, Usage, pem};
use crate::error::{Error, Result};
use crate::{Time, text};

/// RFC 5280 allows 20. Writing a longer number in decimal takes quadratic time, so only so much is shown.
const MAX_SERIAL_BYTES: usize = 256;

/// An X.509 certificate. Clones share one parsed copy.
#[derive(Clone)]
pub struct Certificate(Arc<Parsed>);

struct Parsed {
    der: Vec<u8>,
    fields: Outline,
    refusals: Refusals,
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

    /// Fails if no Go would parse it, in the words of a current one.
    pub(crate) fn parse(encoded: &[u8]) -> Result<Certificate, String> {
        Certificate::parse_as(encoded, Go::ASSUMED)
    }

    /// Fails if no Go would parse it, in the words of this one.
    pub(crate) fn parse_as(encoded: &[u8], go: Go) -> Result<Certificate, String> {
        let mut refusals = Refusals::default();
        let fields = Outline::parse(encoded, &mut refusals).map_err(|why| refusals.of(go).map_or(why, String::from))?;
        Ok(Certificate(Arc::new(Parsed { der: encoded.to_vec(), fields, refusals, checked: Mutex::default() })))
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
        self.0.fields.subject.to_string()
    }

    /// The issuer, written like the subject.
    pub fn issuer(&self) -> String {
        self.0.fields.issuer.to_string()
    }

    /// The first instant at which it is valid.
    pub fn not_before(&self) -> Time {
        self.0.fields.not_before
    }

    /// The last instant at which it is valid.
    pub fn not_after(&self) -> Time {
        self.0.fields.not_after
    }

    /// The host names and addresses that it is valid for.
    pub fn names(&self) -> Vec<String> {
        self.hosts().iter().map(Host::to_string).collect()
    }

    /// Whether it calls itself a CA.
    pub fn is_ca(&self) -> bool {
        self.0.fields.extensions.is_ca.unwrap_or(self.0.fields.version < 3 && self.is_self_issued())
    }

    pub(crate) fn subject_name(&self) -> &Name {
        &self.0.fields.subject
    }

    pub(crate) fn issuer_name(&self) -> &Name {
        &self.0.fields.issuer
    }

    /// The key that it certifies.
    pub fn public_key(&self) -> &PublicKey {
        &self.0.fields.key
    }

    pub(crate) fn version(&self) -> u32 {
        self.0.fields.version
    }

    pub(crate) fn serial(&self) -> &[u8] {
        &self.0.fields.serial
    }

    /// In decimal, as Kubernetes logs it.
    pub(crate) fn serial_number(&self) -> String {
        BigInt::from_signed_bytes_be(&self.0.fields.serial[..self.0.fields.serial.len().min(MAX_SERIAL_BYTES)])
            .to_string()
    }

    pub(crate) fn fingerprint(&self) -> String {
        text::hex(&super::sha256(&self.0.der), "")
    }

    pub(crate) fn hosts(&self) -> &[Host] {
        &self.0.fields.extensions.hosts
    }

    pub(crate) fn dns_names(&self) -> impl Iterator<Item = &str> {
        self.hosts().iter().filter_map(|host| if let Host::Dns(name) = host { Some(name.as_str()) } else { None })
    }

    pub(crate) fn allows(&self, usage: Usage) -> bool {
        self.0.fields.extensions.allows(usage)
    }

    pub(crate) fn usage_names(&self) -> Vec<String> {
        self.0.fields.extensions.usage_names()
    }

    pub(crate) fn signature_algorithm(&self) -> String {
        Signature::split(&self.0.der).map_or_else(String::new, |signature| signature.algorithm_name())
    }

    pub(crate) fn authority_key_id(&self) -> &[u8] {
        &self.0.fields.extensions.authority_key_id
    }

    pub(super) fn extensions(&self) -> &Extensions {
        &self.0.fields.extensions
    }

    pub(super) fn encoded_extensions(&self) -> &[Extension] {
        &self.0.fields.encoded_extensions
    }

    /// Why this Go release would not parse the certificate.
    pub(crate) fn refusal(&self, go: Go) -> Option<&str> {
        self.0.refusals.of(go)
    }

    pub(crate) fn is_valid_at(&self, time: Time) -> bool {
        (self.0.fields.not_before..=self.0.fields.not_after).contains(&time)
    }

    pub(crate) fn is_self_issued(&self) -> bool {
        self.0.fields.subject.der() == self.0.fields.issuer.der()
    }

    /// Two certificates with one key and one subject are the same CA, whatever their dates.
    pub(crate) fn is_same_authority(&self, other: &Certificate) -> bool {
        self.0.fields.key == other.0.fields.key && self.0.fields.subject.der() == other.0.fields.subject.der()
    }

    /// Whether `issuer` really signed this, be the algorithm weak or the issuer no CA.
    pub(crate) fn is_issued_by(&self, issuer: &Certificate) -> bool {
        self.0.fields.issuer.der() == issuer.0.fields.subject.der()
            && self.check_signature(&issuer.0.fields.key).is_ok()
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
        format!("{}, key {}", self.0.fields.subject, self.0.fields.key.short_id())
    }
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
