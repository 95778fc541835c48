//! CAs that the caller brings, such as intermediates under a company's root.

use std::panic::{RefUnwindSafe, UnwindSafe};

use crate::error::{Error, Result};
use crate::layout::NEW_CLUSTER;
use crate::model::Realm;
use crate::text::some_of;
use crate::time::Time;
use crate::x509::{Authority, Certificate, KeyAlgorithm, PrivateKey, PublicKey, Template};

/// A request for an intermediate CA, and the key that waits for the answer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AuthorityRequest {
    /// The request.
    pub pem: String,
    /// The new CA's key. It belongs in [`SuppliedAuthority::new`], and not with the request.
    pub key: PrivateKey,
}

impl AuthorityRequest {
    /// Makes a key, and asks for a CA with the name that kubeadm would give it.
    ///
    /// # Errors
    /// If no key can be made.
    pub fn new(realm: Realm, algorithm: KeyAlgorithm) -> Result<AuthorityRequest> {
        let mut usual = NEW_CLUSTER.authorities.iter();
        let name = usual
            .find(|ca| ca.realm == realm)
            .map_or("", |ca| ca.common_name);
        let key = PrivateKey::generate(algorithm)?;
        // A request has no dates.
        let template = Template::new(name, &[], Time::from_unix(0), 0).for_authority();
        Ok(AuthorityRequest {
            pem: template.request(&key)?,
            key,
        })
    }
}

/// The CA that is to serve a realm of a new cluster, or to take it over in a rotation.
///
/// CA files get this CA alone, and never its root, which would admit whatever else that has signed. Each leaf is
/// followed by this CA and those between it and the root, so a client that trusts only the root can verify it too.
#[derive(Clone, Debug)]
pub struct SuppliedAuthority {
    pub(crate) realm: Realm,
    chain: Vec<Certificate>,
    key: SuppliedKey,
}

// It is only ever read. `IssueOptions` holds it, and was released with both traits.
impl UnwindSafe for SuppliedAuthority {}
impl RefUnwindSafe for SuppliedAuthority {}

#[derive(Clone, Debug)]
enum SuppliedKey {
    Given(PrivateKey),
    Elsewhere(Authority),
}

impl SuppliedAuthority {
    /// `chain` holds the certificate for `key`, and any CAs above it, in any order. The key is written to the nodes.
    pub fn new(realm: Realm, chain: Vec<Certificate>, key: PrivateKey) -> SuppliedAuthority {
        SuppliedAuthority {
            realm,
            chain,
            key: SuppliedKey::Given(key),
        }
    }

    /// The key stays with the [`Signer`](crate::Signer) of `authority`. `above` are any CAs above it.
    pub fn with_signer(
        realm: Realm,
        authority: Authority,
        above: Vec<Certificate>,
    ) -> SuppliedAuthority {
        SuppliedAuthority {
            realm,
            chain: [vec![authority.certificate().clone()], above].concat(),
            key: SuppliedKey::Elsewhere(authority),
        }
    }

    pub(crate) fn resolve(&self, now: Time) -> Result<NewCa> {
        let public = match &self.key {
            SuppliedKey::Given(key) => key.public_key(),
            SuppliedKey::Elsewhere(authority) => authority.certificate().public_key(),
        };
        let Some(cert) = self.chain.iter().find(|cert| cert.public_key() == public) else {
            let labels = some_of(self.chain.iter().map(Certificate::label));
            return Err(Error::usage(format!(
                "the key that came with {labels} belongs to none of them"
            )));
        };
        if !cert.is_ca() || !cert.may_sign() {
            return Err(Error::usage(format!(
                "{} is not a valid new CA: have it signed with CA:TRUE and keyCertSign",
                cert.label()
            )));
        }
        if !cert.is_valid_at(now) {
            return Err(Error::usage(format!(
                "{} is not a valid new CA: it lasts from {} to {}",
                cert.label(),
                cert.not_before(),
                cert.not_after()
            )));
        }
        let mut ca = match &self.key {
            SuppliedKey::Given(key) => NewCa::with_key(cert.clone(), key.clone()),
            SuppliedKey::Elsewhere(authority) => NewCa {
                signer: Some(authority.clone()),
                ..NewCa::without_key(cert.clone())
            },
        };
        ca.set_intermediates(&self.chain);
        Ok(ca)
    }
}

/// A CA that a plan brings into a cluster.
#[derive(Clone, Debug)]
pub(crate) struct NewCa {
    pub cert: Certificate,
    /// The CAs between it and the root, the nearest first.
    pub intermediates: Vec<Certificate>,
    /// `None` if it stays with the caller.
    pub key: Option<PrivateKey>,
    /// `None` if the key is with the caller, who has not supplied it to this run.
    pub signer: Option<Authority>,
}

impl NewCa {
    pub fn self_signed(template: &Template, algorithm: KeyAlgorithm) -> Result<NewCa> {
        let key = PrivateKey::generate(algorithm)?;
        let cert = Authority::self_signed(template, key.clone())?
            .certificate()
            .clone();
        Ok(NewCa::with_key(cert, key))
    }

    pub fn with_key(cert: Certificate, key: PrivateKey) -> NewCa {
        NewCa {
            signer: Some(Authority::new(cert.clone(), key.clone())),
            key: Some(key),
            ..NewCa::without_key(cert)
        }
    }

    pub fn without_key(cert: Certificate) -> NewCa {
        NewCa {
            cert,
            intermediates: Vec::new(),
            key: None,
            signer: None,
        }
    }

    /// Takes those of `candidates` that lead from it towards a root.
    pub fn set_intermediates(&mut self, candidates: &[Certificate]) {
        self.intermediates.clear();
        while let Some(issuer) = candidates.iter().find(|candidate| {
            let top = self.intermediates.last().unwrap_or(&self.cert);
            top.is_issued_by(candidate)
                && !candidate.is_self_issued()
                && !self.intermediates.contains(candidate)
        }) {
            self.intermediates.push(issuer.clone());
        }
    }

    pub fn signer(&self) -> Result<&Authority> {
        self.signer.as_ref().ok_or_else(|| {
            Error::usage(format!(
                "the key of {} is on no node, so its signer must be supplied again",
                self.cert.label()
            ))
        })
    }

    /// A new leaf, and what follows it in its file.
    pub fn issue_chain(&self, template: &Template, key: &PublicKey) -> Result<Vec<Certificate>> {
        let mut chain = vec![self.signer()?.issue(template, key)?];
        if !self.cert.is_self_issued() {
            chain.push(self.cert.clone());
            chain.extend_from_slice(&self.intermediates);
        }
        Ok(chain)
    }
}
