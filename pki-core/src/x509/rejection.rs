//! Why a verifier rejects a chain, and what each end then logs.

use super::cert::Certificate;
use super::go::Go;
use super::host::Host;
use super::host_match::NameFault;
use super::signature::SignatureFault;
use super::usage::Usage;
use crate::time::Time;

/// A variant's certificate is the member of the chain that is at fault.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Rejection {
    /// With Go's message.
    Unparsable(Certificate, String),
    UnhandledCriticalExtension(Certificate),
    Expired(Certificate),
    NotYetValid(Certificate),
    Name(Certificate, Host, NameFault),
    /// Nothing trusted signed it.
    UnknownAuthority(Certificate, Option<IssuerHint>),
    NotAuthorizedToSign(Certificate),
    TooManyIntermediates(Certificate),
    /// The CA whose constraints are violated, and Go's message.
    NameConstraint(Certificate, String),
    /// The first member of the chain that does not allow the usage.
    Usage(Certificate, Usage),
    TooManySignatureChecks,
    /// Go could tell, and kubepki cannot. Holds what it cannot check.
    Unverifiable(String),
}

/// The first candidate that has the issuer's name, and why it was not taken.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct IssuerHint {
    pub(super) candidate: Certificate,
    pub(super) fault: CandidateFault,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum CandidateFault {
    NotACa,
    /// The signature's algorithm or the candidate's key is too weak. Holds Go's message.
    Weak(String),
    Signature(SignatureFault),
}

impl Rejection {
    /// What the verifier logs.
    pub fn go_error(&self, go: Go, now: Time) -> String {
        match self {
            Rejection::Unparsable(_, message) | Rejection::NameConstraint(_, message) => {
                message.clone()
            }
            Rejection::UnhandledCriticalExtension(_) => "x509: unhandled critical extension".into(),
            Rejection::Expired(cert) => date_error(go, now, "after", cert.not_after()),
            Rejection::NotYetValid(cert) => date_error(go, now, "before", cert.not_before()),
            Rejection::Name(cert, host, _) => cert.host_error(host, go),
            Rejection::UnknownAuthority(_, None) => {
                "x509: certificate signed by unknown authority".into()
            }
            Rejection::UnknownAuthority(_, Some(hint)) => hint.go_error(),
            Rejection::NotAuthorizedToSign(_) => {
                "x509: certificate is not authorized to sign other certificates".into()
            }
            Rejection::TooManyIntermediates(_) => {
                "x509: too many intermediates for path length constraint".into()
            }
            Rejection::Usage(..) => "x509: certificate specifies an incompatible key usage".into(),
            Rejection::TooManySignatureChecks => {
                "x509: signature check attempts limit reached while verifying certificate chain"
                    .into()
            }
            Rejection::Unverifiable(what) => format!("kubepki cannot verify {what}"),
        }
    }

    /// The alert with which a server refuses a client's certificate.
    pub fn alert(&self, go: Go) -> &'static str {
        match self {
            Rejection::Unparsable(..) => go.alert_for_unparsable(),
            Rejection::UnknownAuthority(..) if go.since(21) => "unknown certificate authority",
            Rejection::Expired(_) | Rejection::NotYetValid(_) if go.since(21) => {
                "expired certificate"
            }
            _ => "bad certificate",
        }
    }

    /// The certificate whose signature is weak, if that is what "unknown authority" hides.
    pub fn weak_certificate(&self) -> Option<&Certificate> {
        let Rejection::UnknownAuthority(cert, Some(hint)) = self else {
            return None;
        };
        if !matches!(hint.fault, CandidateFault::Weak(_)) {
            return None;
        }
        match cert.check_signature(hint.candidate.public_key()) {
            Err(SignatureFault::Wrong(_)) => None,
            _ => Some(cert),
        }
    }

    /// The issuer that signed but is not allowed to.
    pub fn unfit_issuer(&self) -> Option<&Certificate> {
        match self {
            Rejection::UnknownAuthority(cert, Some(hint))
                if hint.fault == CandidateFault::NotACa && cert.is_issued_by(&hint.candidate) =>
            {
                Some(&hint.candidate)
            }
            Rejection::NotAuthorizedToSign(issuer) | Rejection::TooManyIntermediates(issuer) => {
                Some(issuer)
            }
            _ => None,
        }
    }
}

impl IssuerHint {
    /// The text of Go's `UnknownAuthorityError`.
    fn go_error(&self) -> String {
        let why = match &self.fault {
            CandidateFault::NotACa => {
                "x509: invalid signature: parent certificate cannot sign this kind of certificate"
            }
            CandidateFault::Weak(message)
            | CandidateFault::Signature(SignatureFault::Wrong(message)) => message,
            CandidateFault::Signature(_) => {
                "x509: cannot verify signature: algorithm unimplemented"
            }
        };
        let subject = self.candidate.subject_name();
        let name = if !subject.common_name().is_empty() {
            subject.common_name().to_string()
        } else if let Some(organization) = subject.organizations().next() {
            organization.to_string()
        } else {
            format!("serial:{}", self.candidate.serial_number())
        };
        format!(
            "x509: certificate signed by unknown authority (possibly because of {why:?} while trying to verify \
             candidate authority certificate {name:?})"
        )
    }
}

fn date_error(go: Go, now: Time, relation: &str, limit: Time) -> String {
    const MESSAGE: &str = "x509: certificate has expired or is not yet valid";
    if go.since(14) {
        format!("{MESSAGE}: current time {now} is {relation} {limit}")
    } else {
        MESSAGE.into()
    }
}
