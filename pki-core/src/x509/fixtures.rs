//! Certificates and keys for unit tests. The keys are ECDSA, which is quick to make.

use super::authority::Authority;
use super::cert::Certificate;
use super::key::PrivateKey;
use super::key_algorithm::KeyAlgorithm;
use super::template::Template;
use super::usage::Usage;
use crate::time::Time;

pub(crate) fn now() -> Time {
    "2030-01-01".parse().unwrap()
}

pub(crate) fn key() -> PrivateKey {
    PrivateKey::generate(KeyAlgorithm::EcdsaP256).unwrap()
}

/// A root CA that lasts 3,650 days.
pub(crate) fn root(name: &str) -> Authority {
    Authority::self_signed(&Template::new(name, &[], now(), 3650), key()).unwrap()
}

/// A certificate for a new key.
pub(crate) fn issue(ca: &Authority, template: &Template) -> Certificate {
    ca.issue(template, key().public_key()).unwrap()
}

/// A server's certificate for `CN=server` that lasts 365 days.
pub(crate) fn server(ca: &Authority, names: &[&str]) -> Certificate {
    let mut template = Template::new("server", &[], now(), 365).with_usage(Usage::Server);
    for name in names {
        template = template.with_name(name);
    }
    issue(ca, &template)
}
