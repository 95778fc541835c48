//! What a new certificate is to say.

use super::cert::Certificate;
use super::csr::Csr;
use super::extensions::Extension;
use super::host::Host;
use super::name::Name;
use super::oid;
use super::usage::Usage;
use crate::time::Time;

/// New certificates start this long ago, so that a node whose clock is slow accepts them at once.
const BACKDATE_SECONDS: i64 = 3_600;

/// What a certificate is to say, apart from its key and issuer.
#[derive(Clone, Debug)]
pub struct Template {
    pub(crate) subject: Name,
    pub(crate) hosts: Vec<Host>,
    pub(crate) not_before: Time,
    pub(crate) not_after: Time,
    /// Alternative names that are neither host nor address, encoded.
    pub(super) other_names: Vec<Vec<u8>>,
    /// The identifiers of the extended key usages.
    pub(super) usages: Vec<Vec<u8>>,
    pub(super) is_ca: bool,
    /// Extensions that are copied from the certificate that is being renewed.
    pub(super) copied_extensions: Vec<Extension>,
}

impl Template {
    /// A certificate for the user `common_name` in `groups`, valid for `days` from `now`.
    pub fn new(common_name: &str, groups: &[&str], now: Time, days: u32) -> Template {
        Template::named(Name::new(common_name, groups), now, days)
    }

    /// The subject, names and usages of `cert`, valid for `days` from `now`.
    pub fn renewing(cert: &Certificate, now: Time, days: u32) -> Template {
        let old = cert.extensions();
        Template {
            hosts: old.hosts.clone(),
            other_names: old.other_names.clone(),
            usages: old.usages.clone(),
            is_ca: cert.is_ca(),
            copied_extensions: extensions_to_copy(cert),
            ..Template::named(cert.subject_name().clone(), now, days)
        }
    }

    pub(crate) fn named(subject: Name, now: Time, days: u32) -> Template {
        Template {
            subject,
            hosts: Vec::new(),
            not_before: now.plus_seconds(-BACKDATE_SECONDS),
            not_after: now.plus_days(days.into()),
            other_names: Vec::new(),
            usages: Vec::new(),
            is_ca: false,
            copied_extensions: Vec::new(),
        }
    }

    pub(crate) fn requested(request: &Csr, now: Time, days: u32) -> Template {
        Template {
            hosts: request.hosts.clone(),
            usages: request.usages.clone(),
            ..Template::named(request.subject.clone(), now, days)
        }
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
        self.is_ca = true;
        self.drop_copied(oid::KEY_USAGE);
        self.drop_copied(oid::BASIC_CONSTRAINTS);
        self
    }

    /// Makes it a leaf. Nothing that was copied from a CA stays.
    pub(crate) fn for_leaf(mut self) -> Template {
        if self.is_ca {
            self.is_ca = false;
            self.copied_extensions.clear();
        }
        self
    }

    /// The same template for a certificate that will have another key.
    pub(crate) fn rekeyed(mut self) -> Template {
        self.drop_copied(oid::SUBJECT_KEY_ID);
        self
    }

    fn drop_copied(&mut self, oid: &[u8]) {
        self.copied_extensions
            .retain(|extension| extension.oid != oid);
    }
}

fn extensions_to_copy(cert: &Certificate) -> Vec<Extension> {
    let mut copied: Vec<Extension> = Vec::new();
    for extension in cert.encoded_extensions() {
        let is_wanted = match extension.oid.as_slice() {
            // Signing writes these anew.
            oid::ALT_NAMES | oid::EXTENDED_KEY_USAGE | oid::AUTHORITY_KEY_ID => false,
            // A CA keeps its constraints, and the key identifier by which its certificates refer to it.
            _ if cert.is_ca() => true,
            oid::KEY_USAGE | oid::BASIC_CONSTRAINTS | oid::SUBJECT_KEY_ID => false,
            _ => !extension.critical,
        };
        if is_wanted && copied.iter().all(|earlier| earlier.oid != extension.oid) {
            let mut extension = extension.clone();
            // RFC 5280 demands this of a CA, and so do strict verifiers.
            extension.critical |= extension.oid == oid::BASIC_CONSTRAINTS;
            copied.push(extension);
        }
    }
    copied
}
