//! Which rule each of Go's refusals falls under.

use std::sync::Arc;

use super::Code;
use super::authority::{self, UnknownAuthority};
use super::constraints::{self, EkuMissing, NotACa, WeakAlgorithm};
use super::dates::{self, Expired, NotYetValid};
use super::files::{self, FileMalformed};
use super::names::{self, CnOnly, SanMissing};
use crate::check::context::CheckContext;
use crate::check::diagnostic::Diagnostic;
use crate::check::judge::LinkFault;
use crate::check::objects::bundles;
use crate::check::rejected::{BAD_CERTIFICATE, FlawedCertificate, RejectedChain};
use crate::cluster::{ClusterLink, FileUse};
use crate::x509::{FlawKind, NameFault, Rejection, Usage};

/// This is before the cluster is asked who is at fault.
pub(crate) fn code_of(rejection: &Rejection) -> Code {
    match rejection {
        _ if rejection.weak_certificate().is_some() => WeakAlgorithm::Signature.into(),
        _ if rejection.unfit_issuer().is_some() => NotACa::Constraints.into(),
        Rejection::Unparsable(..) => FileMalformed::Flaw(FlawKind::Corrupt).into(),
        Rejection::UnhandledCriticalExtension(_) => FileMalformed::CriticalExtension.into(),
        Rejection::Expired(cert) if cert.is_ca() => Expired::Ca.into(),
        Rejection::Expired(_) => Expired::Leaf.into(),
        Rejection::NotYetValid(cert) if cert.is_ca() => NotYetValid::Ca.into(),
        Rejection::NotYetValid(_) => NotYetValid::Leaf.into(),
        Rejection::Name(_, _, NameFault::CommonNameOnly) => CnOnly::CommonName.into(),
        Rejection::Name(_, _, NameFault::AddressAsDnsName) => SanMissing::AddressAsDnsName.into(),
        Rejection::Name(_, _, NameFault::Missing) => SanMissing::Name.into(),
        Rejection::NameConstraint(..) => NotACa::NameConstraint.into(),
        Rejection::Usage(_, Usage::Server) => EkuMissing::ServerAuth.into(),
        Rejection::Usage(_, Usage::Client) => EkuMissing::ClientAuth.into(),
        _ => UnknownAuthority::ForeignIssuer.into(),
    }
}

impl LinkFault for RejectedChain {
    fn diagnose(&self, context: &CheckContext, link: &ClusterLink) -> Vec<Diagnostic> {
        let code = code_of(&self.rejection);
        let mut found = Vec::new();
        if let (Code::UnknownAuthority(_), Some(pool)) = (code, &self.pool) {
            found = match link.kind.has_bundle() {
                true => Vec::from_iter(bundles::unchained(context, link, self, pool)),
                false => authority::unchained(context, link, self, pool),
            };
        } else if let Some(flawed) = FlawedCertificate::find(context, link, self, code) {
            found.push(describe(context, &flawed, link, code));
        }
        found
            .into_iter()
            .map(|diagnostic| with_logs(diagnostic, self, link))
            .collect()
    }

    fn suspects(&self, _: &ClusterLink) -> Vec<&Arc<FileUse>> {
        let mut files = vec![&self.credential.cert];
        // No other CA file would cure these.
        if !self.is_about_dates()
            && !matches!(self.rejection, Rejection::Name(..) | Rejection::Usage(..))
        {
            files.extend(&self.pool);
        }
        files
    }

    fn as_rejected(&self) -> Option<&RejectedChain> {
        Some(self)
    }
}

fn describe(
    context: &CheckContext,
    flawed: &FlawedCertificate,
    link: &ClusterLink,
    code: Code,
) -> Diagnostic {
    match (&flawed.rejected.rejection, code) {
        (Rejection::Expired(_), _) => dates::expired(context, flawed),
        (Rejection::NotYetValid(_), _) => dates::not_yet_valid(flawed),
        (Rejection::Name(_, host, fault), _) => names::missing_name(flawed, link, host, fault),
        (Rejection::Usage(_, usage), _) => constraints::missing_usage(flawed, *usage),
        (Rejection::NameConstraint(_, go_error), _) => {
            constraints::forbidden_name(flawed, go_error)
        }
        (_, Code::WeakAlgorithm(_)) => constraints::weak_signature(flawed),
        (_, Code::NotACa(_)) => constraints::unfit_issuer(flawed),
        _ => files::refused_certificate(flawed),
    }
}

/// The verifier logs Go's words, and the other end learns only that it was refused.
fn with_logs(diagnostic: Diagnostic, rejected: &RejectedChain, link: &ClusterLink) -> Diagnostic {
    let go_error = rejected.rejection.go_error(rejected.go, rejected.now);
    match rejected.side {
        Usage::Server => diagnostic
            .client_logs(go_error)
            .server_logs(BAD_CERTIFICATE),
        Usage::Client if link.kind.is_etcd() => {
            let alert = rejected.rejection.alert(rejected.go);
            diagnostic
                .client_logs(format!("remote error: tls: {alert}"))
                .server_logs(go_error)
        }
        Usage::Client => diagnostic.client_logs("Unauthorized").server_logs(go_error),
    }
}
