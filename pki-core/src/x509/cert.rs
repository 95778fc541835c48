//! A parsed certificate.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use x509_parser::num_bigint::BigInt;

use super::extensions::{Extension, Extensions};
use super::go::{Go, ReleaseErrors};
use super::hash::sha256;
use super::host::Host;
use super::name::Name;
use super::pem;
use super::public_key::PublicKey;
use super::signature::{SignatureFault, SignedData};
use super::tbs::TbsCertificate;
use super::usage::{self, Usage};
use crate::text;
use crate::time::Time;

/// RFC 5280 allows 20. Writing a longer number in decimal takes quadratic time, so only so much is shown.
const MAX_SERIAL_BYTES: usize = 256;

/// An X.509 certificate. Clones share one parsed copy.
#[derive(Clone)]
pub struct Certificate(Arc<ParsedCertificate>);

struct ParsedCertificate {
    der: Vec<u8>,
    tbs: TbsCertificate,
    release_errors: ReleaseErrors,
    /// Kept so that no signature is verified twice with one key.
    signature_checks: Mutex<foldhash::HashMap<PublicKey, Result<(), SignatureFault>>>,
}

impl Certificate {
    /// Fails only if no Go release would parse it. The error is that of [`Go::ASSUMED`].
    pub(crate) fn parse(encoded: &[u8]) -> Result<Certificate, String> {
        Certificate::parse_as(encoded, Go::ASSUMED)
    }

    /// Fails only if no Go release would parse it. The error is that of `go`.
    pub(crate) fn parse_as(encoded: &[u8], go: Go) -> Result<Certificate, String> {
        let mut release_errors = ReleaseErrors::default();
        let tbs = match TbsCertificate::parse(encoded, &mut release_errors) {
            Ok(tbs) => tbs,
            // This release may have stopped at an earlier error.
            Err(error) => return Err(release_errors.first_in(go).unwrap_or(&error).to_string()),
        };
        Ok(Certificate(Arc::new(ParsedCertificate {
            der: encoded.to_vec(),
            tbs,
            release_errors,
            signature_checks: Mutex::default(),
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
        self.0.tbs.subject.to_string()
    }

    /// The issuer, written like the subject.
    pub fn issuer(&self) -> String {
        self.0.tbs.issuer.to_string()
    }

    /// The first instant at which it is valid.
    pub fn not_before(&self) -> Time {
        self.0.tbs.not_before
    }

    /// The last instant at which it is valid.
    pub fn not_after(&self) -> Time {
        self.0.tbs.not_after
    }

    /// The host names and addresses that it is valid for.
    pub fn names(&self) -> Vec<String> {
        self.hosts().iter().map(Host::to_string).collect()
    }

    /// Whether it calls itself a CA.
    pub fn is_ca(&self) -> bool {
        match self.extensions().is_ca {
            Some(is_ca) => is_ca,
            // Before version 3 there were no extensions to say so.
            None => self.version() < 3 && self.is_self_issued(),
        }
    }

    /// The key that it certifies.
    pub fn public_key(&self) -> &PublicKey {
        &self.0.tbs.key
    }

    pub(crate) fn subject_name(&self) -> &Name {
        &self.0.tbs.subject
    }

    pub(crate) fn issuer_name(&self) -> &Name {
        &self.0.tbs.issuer
    }

    pub(crate) fn version(&self) -> u32 {
        self.0.tbs.version
    }

    pub(crate) fn serial(&self) -> &[u8] {
        &self.0.tbs.serial
    }

    /// Its serial number in decimal, as Kubernetes logs it.
    pub fn serial_number(&self) -> String {
        let serial = self.serial();
        let shown = &serial[..serial.len().min(MAX_SERIAL_BYTES)];
        BigInt::from_signed_bytes_be(shown).to_string()
    }

    /// The SHA-256 of its DER, in lower-case hexadecimal.
    pub fn fingerprint(&self) -> String {
        text::hex(&sha256(self.der()), "")
    }

    pub(crate) fn hosts(&self) -> &[Host] {
        &self.extensions().hosts
    }

    pub(crate) fn dns_names(&self) -> impl Iterator<Item = &str> {
        self.hosts().iter().filter_map(|host| match host {
            Host::Dns(name) => Some(name.as_str()),
            Host::Ip(_) => None,
        })
    }

    pub(crate) fn allows(&self, usage: Usage) -> bool {
        self.extensions().allows(usage)
    }

    /// Its extended key usages: `serverAuth`, `clientAuth`, `any`, or a dotted identifier. If there are none, Go
    /// allows every usage.
    pub fn usage_names(&self) -> Vec<String> {
        self.extensions()
            .usages
            .iter()
            .map(|oid| usage::name(oid))
            .collect()
    }

    /// Whether Go's `CheckSignatureFrom` would take it as an issuer.
    pub(crate) fn may_sign(&self) -> bool {
        let is_ca = self.extensions().is_ca.unwrap_or(self.version() != 3);
        is_ca && self.extensions().key_may_sign_certificates()
    }

    /// The name of the algorithm with which its issuer signed it.
    pub fn signature_algorithm(&self) -> String {
        match SignedData::split(self.der()) {
            Some(signed) => signed.algorithm_name(),
            None => String::new(),
        }
    }

    pub(crate) fn authority_key_id(&self) -> &[u8] {
        &self.extensions().authority_key_id
    }

    /// Empty if it has none.
    pub(crate) fn subject_key_id(&self) -> &[u8] {
        &self.extensions().subject_key_id
    }

    pub(super) fn extensions(&self) -> &Extensions {
        &self.0.tbs.extensions
    }

    pub(super) fn encoded_extensions(&self) -> &[Extension] {
        &self.0.tbs.encoded_extensions
    }

    /// Why this Go release would not parse the certificate.
    pub(crate) fn refusal(&self, go: Go) -> Option<&str> {
        self.0.release_errors.first_in(go)
    }

    pub(crate) fn is_valid_at(&self, time: Time) -> bool {
        (self.not_before()..=self.not_after()).contains(&time)
    }

    pub(crate) fn is_self_issued(&self) -> bool {
        self.names_as_issuer(self)
    }

    /// Whether this certificate's issuer is the subject of `issuer`, byte for byte.
    pub(super) fn names_as_issuer(&self, issuer: &Certificate) -> bool {
        self.issuer_name().der() == issuer.subject_name().der()
    }

    /// Two certificates with one key and one subject are the same CA, whatever their dates.
    pub(crate) fn is_same_authority(&self, other: &Certificate) -> bool {
        self.public_key() == other.public_key()
            && self.subject_name().der() == other.subject_name().der()
    }

    /// Whether `issuer` signed this, even if the algorithm is weak or `issuer` is no CA.
    pub(crate) fn is_issued_by(&self, issuer: &Certificate) -> bool {
        self.names_as_issuer(issuer) && self.check_signature(issuer.public_key()).is_ok()
    }

    pub(crate) fn check_signature(&self, key: &PublicKey) -> Result<(), SignatureFault> {
        let mut checks = self
            .0
            .signature_checks
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(earlier) = checks.get(key) {
            return earlier.clone();
        }
        let result = match SignedData::split(self.der()) {
            Some(signed) => signed.verify(key),
            None => Err(SignatureFault::Unsupported),
        };
        checks.insert(key.clone(), result.clone());
        result
    }

    /// The subject and the start of the key's fingerprint, which tells CAs of one name apart.
    pub(crate) fn label(&self) -> String {
        format!(
            "{}, key {}",
            self.subject_name(),
            self.public_key().short_id()
        )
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
