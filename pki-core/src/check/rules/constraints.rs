//! A chain that leads to the right CA, and that Go refuses for what a certificate in it may not do.

use strum::IntoStaticStr;

use super::definition::RuleDefinition;
use crate::check::diagnostic::Diagnostic;
use crate::check::rejected::FlawedCertificate;
use crate::check::remedy::Amendment;
use crate::text::some_of;
use crate::x509::{Go, Usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum NotACa {
    Constraints,
    NameConstraint,
}

impl RuleDefinition for NotACa {
    const ID: &str = "not-a-ca";
    const MEANING: &str = "An issuer is not allowed to sign: it lacks CA:TRUE or keyCertSign, or its constraints forbid this chain.";
    const LOGS: &str = "verifier: x509: invalid signature: parent certificate cannot sign this kind of certificate";
    const FIX: &str = "`kubepki repair` issues a root again as a CA, with the same key. Other constraints are the CA owner's to lift.";
    const BY_HAND: Option<&str> = Some(
        "Have the CA issued again with CA:TRUE and keyCertSign, and constraints that allow this chain.",
    );
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum WeakAlgorithm {
    Signature,
}

impl RuleDefinition for WeakAlgorithm {
    const ID: &str = "weak-algorithm";
    const MEANING: &str =
        "A certificate is signed with SHA-1 or MD5, or by a key that Go finds too small.";
    const LOGS: &str = "verifier: x509: certificate signed by unknown authority (possibly because of \"… insecure algorithm SHA1-RSA\" …)";
    const FIX: &str = "`kubepki repair` signs it again with SHA-256.";
    const BY_HAND: Option<&str> =
        Some("Have the certificate issued again with SHA-256, and a key of 2048 bits or more.");
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum EkuMissing {
    ServerAuth,
    ClientAuth,
}

impl RuleDefinition for EkuMissing {
    const ID: &str = "eku-missing";
    const MEANING: &str = "A certificate lacks serverAuth or clientAuth for a connection that it takes part in. etcd dials with both of \
        its certificates, so they need both.";
    const LOGS: &str = "verifier: x509: certificate specifies an incompatible key usage\nother end: remote error: tls: bad certificate";
    const FIX: &str = "`kubepki repair` adds the usage.";
    const BY_HAND: Option<&str> = Some(
        "Have the certificate issued again with the extended key usage for its part: serverAuth, clientAuth or both.",
    );
}

pub(super) fn unfit_issuer(flawed: &FlawedCertificate) -> Diagnostic {
    flawed
        .diagnostic("is not allowed to sign this chain")
        .fact("subject", flawed.cert.subject())
        .healed_by(flawed.renewal())
}

/// `go_error` ends with the constraint.
pub(super) fn forbidden_name(flawed: &FlawedCertificate, go_error: &str) -> Diagnostic {
    flawed
        .diagnostic("has a name that its CA may not sign")
        .fact(
            "constraint",
            go_error.rsplit(": ").next().unwrap_or(go_error),
        )
        .with_fix("remove the name, or use another CA")
}

pub(super) fn weak_signature(flawed: &FlawedCertificate) -> Diagnostic {
    let go = flawed.rejected.go;
    let what = format!(
        "is signed with {}, which {go} refuses",
        flawed.cert.signature_algorithm()
    );
    let diagnostic = flawed.diagnostic(&what).healed_by(flawed.renewal());
    if go == Go::ASSUMED {
        return diagnostic.fact(
            "assumed",
            "a current Go, where the verifier's version is not known",
        );
    }
    diagnostic
}

pub(super) fn missing_usage(flawed: &FlawedCertificate, usage: Usage) -> Diagnostic {
    let diagnostic = flawed
        .diagnostic(&format!("does not allow {usage}"))
        .fact("allows", some_of(flawed.cert.usage_names()));
    if flawed.is_leaf() {
        diagnostic.healed_by(flawed.reissue(Amendment::Usage(usage)))
    } else {
        diagnostic.with_fix("have the CA issued again with that usage")
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::*;
    use crate::x509::{Template, Usage};

    #[test]
    fn a_client_needs_client_auth() {
        let mut cluster = kubeadm(1);
        let path = pki("apiserver-etcd-client.crt");
        let server_only = Template::new("kube-apiserver-etcd-client", &[], cluster.now, 365)
            .with_usage(Usage::Server);
        cluster
            .reissue("cp1", &path, None, |_| server_only)
            .unwrap();
        assert_eq!(
            findings(&cluster),
            [format!("error[eku-missing] client-auth at cp1:{path}")]
        );
    }
}
