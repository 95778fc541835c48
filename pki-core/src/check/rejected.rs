//! Go's refusal of a chain, and the certificate in it that is at fault.

use std::sync::Arc;

use super::context::CheckContext;
use super::diagnostic::Diagnostic;
use super::remedy::{Amendment, Remedy};
use super::rules::Code;
use crate::cluster::{ClusterLink, Credential, FileUse};
use crate::time::Time;
use crate::x509::{Certificate, Go, Rejection, Usage};

/// What a Go program logs when the other end refuses its certificate.
pub(super) const BAD_CERTIFICATE: &str = "remote error: tls: bad certificate";

#[derive(Clone, Debug)]
pub(crate) struct RejectedChain {
    pub credential: Arc<Credential>,
    /// The verifier's CA file.
    pub pool: Option<Arc<FileUse>>,
    pub rejection: Rejection,
    /// The part that the refused certificate plays.
    pub side: Usage,
    /// The verifier's Go.
    pub go: Go,
    /// By the verifier's clock.
    pub now: Time,
}

impl RejectedChain {
    pub fn is_about_dates(&self) -> bool {
        matches!(
            self.rejection,
            Rejection::Expired(_) | Rejection::NotYetValid(_)
        )
    }
}

/// The one certificate that Go objects to: the leaf, an intermediate, or the verifier's own CA.
pub(super) struct FlawedCertificate<'a> {
    pub rejected: &'a RejectedChain,
    pub cert: &'a Certificate,
    code: Code,
    /// The verifier's CA file, if the certificate lies there.
    in_pool: Option<&'a Arc<FileUse>>,
    /// What a message calls it.
    description: String,
}

impl<'a> FlawedCertificate<'a> {
    pub fn find(
        context: &CheckContext,
        link: &ClusterLink,
        rejected: &'a RejectedChain,
        code: Code,
    ) -> Option<FlawedCertificate<'a>> {
        let leaf = rejected.credential.leaf();
        let cert = objected_to(&rejected.rejection).or(leaf)?;
        let in_pool = rejected
            .pool
            .as_ref()
            .filter(|pool| Some(cert) != leaf && pool.holds(cert));
        let description = if let Some(pool) = in_pool {
            format!("the CA in {}", pool.name())
        } else if Some(cert) != leaf {
            format!("an intermediate CA in {}", rejected.credential.cert.name())
        } else {
            format!(
                "the certificate of {}",
                context.presenter(link, rejected.side)
            )
        };
        Some(FlawedCertificate {
            rejected,
            cert,
            code,
            in_pool,
            description,
        })
    }

    pub fn is_leaf(&self) -> bool {
        Some(self.cert) == self.rejected.credential.leaf()
    }

    /// `what` follows the words for the certificate, as in "expired 3 days ago".
    pub fn diagnostic(&self, what: &str) -> Diagnostic {
        let file = self.in_pool.unwrap_or(&self.rejected.credential.cert);
        Diagnostic::at(self.code, file, format!("{} {what}", self.description))
    }

    pub fn reissue(&self, amendment: Amendment) -> Remedy {
        Remedy::Reissue(self.rejected.credential.clone(), amendment)
    }

    /// Issues it again as it was meant to be.
    pub fn renewal(&self) -> Remedy {
        match self.in_pool {
            Some(_) => Remedy::Extend(self.cert.clone()),
            None => self.reissue(Amendment::None),
        }
    }
}

/// `None` if it is the leaf, or the chain as a whole.
fn objected_to(rejection: &Rejection) -> Option<&Certificate> {
    if rejection.weak_certificate().is_none()
        && let Some(issuer) = rejection.unfit_issuer()
    {
        return Some(issuer);
    }
    match rejection {
        Rejection::Unparsable(cert, _)
        | Rejection::UnhandledCriticalExtension(cert)
        | Rejection::Expired(cert)
        | Rejection::NotYetValid(cert)
        | Rejection::Usage(cert, _)
        | Rejection::UnknownAuthority(cert, _) => Some(cert),
        _ => None,
    }
}
