//! Works out why a server refused this client.

use std::fmt;

use rustls::AlertDescription as Alert;

use super::diagnosis::Diagnosis;
use crate::check::Rule;
use crate::check::rules::code_of;
use crate::live::dial::dialler::Dialler;
use crate::live::dial::exchange::Exchange;
use crate::live::dial::tls::ClientCert;
use crate::time::Time;
use crate::x509::{Certificate, Host, Usage, Verifier};

/// How a server turned a client away.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ServerRefusal {
    Unauthorized,
    Alert(Alert),
    HungUp,
}

impl fmt::Display for ServerRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ServerRefusal::Unauthorized => f.write_str("401 Unauthorized"),
            ServerRefusal::Alert(alert) => write!(f, "the alert {alert:?}"),
            ServerRefusal::HungUp => f.write_str("closing the connection after the handshake"),
        }
    }
}

#[derive(Default)]
struct RefusalReason {
    /// Empty if there is nothing to add.
    text: &'static str,
    causes: &'static [Rule],
}

/// A certificate is sent only to a server that asks for one.
pub(super) fn sent_certificate<'d>(
    dialler: &'d Dialler,
    exchange: &Exchange,
) -> Option<&'d ClientCert> {
    match exchange.handshake.requested_cas {
        Some(_) => dialler.cert.as_ref(),
        None => None,
    }
}

pub(super) fn diagnose(
    diagnosis: &mut Diagnosis,
    dialler: &Dialler,
    exchange: &Exchange,
    refusal: ServerRefusal,
) {
    let reason = match sent_certificate(dialler, exchange) {
        None => without_certificate(dialler, exchange, refusal),
        Some(cert) => {
            let known_causes = diagnosis.causes.len();
            check_requested_cas(diagnosis, exchange, cert);
            verify_as_server_would(diagnosis, dialler, cert);
            if diagnosis.causes.len() > known_causes {
                RefusalReason::default()
            } else {
                despite_sound_certificate(dialler, exchange, cert.leaf(), refusal)
            }
        }
    };
    let text = match reason.text {
        "" => format!("refused, by {refusal}"),
        why => format!("refused, by {refusal}: {why}"),
    };
    diagnosis.fail("server's reaction", text, reason.causes);
}

fn without_certificate(
    dialler: &Dialler,
    exchange: &Exchange,
    refusal: ServerRefusal,
) -> RefusalReason {
    if refusal == ServerRefusal::Unauthorized && dialler.authorization.is_some() {
        if dialler.roots.is_some() && exchange.rejections.is_empty() {
            return RefusalReason {
                text: "it does not accept the token",
                causes: &[Rule::SaKeyMismatch, Rule::BootstrapToken, Rule::Expired],
            };
        }
        return RefusalReason {
            text: "the token was withheld, since the server is not verified",
            causes: &[],
        };
    }
    match exchange.handshake.requested_cas {
        Some(_) => RefusalReason {
            text: "no certificate was given",
            causes: &[Rule::NoClientCert],
        },
        None => RefusalReason {
            text: "",
            causes: &[Rule::ConnectionClosed],
        },
    }
}

fn despite_sound_certificate(
    dialler: &Dialler,
    exchange: &Exchange,
    leaf: &Certificate,
    refusal: ServerRefusal,
) -> RefusalReason {
    match refusal {
        ServerRefusal::HungUp
            if dialler.url.port != 2379 && may_lack_source_address(leaf, exchange) =>
        {
            RefusalReason {
                text: "etcd does that to a peer whose certificate lacks its address, and to a revoked one",
                causes: &[Rule::PeerIpNotInSan, Rule::Revoked],
            }
        }
        ServerRefusal::HungUp => RefusalReason {
            text: "etcd does that to a certificate on its revocation list",
            causes: &[Rule::Revoked, Rule::ConnectionClosed],
        },
        ServerRefusal::Alert(Alert::UnknownCA) => RefusalReason {
            text: "it trusts another CA of the same name",
            causes: &[Rule::CaMismatch],
        },
        ServerRefusal::Alert(Alert::CertificateExpired) => RefusalReason {
            text: "its clock, or its copy of the CA, disagrees about the dates",
            causes: &[Rule::NotYetValid, Rule::Expired],
        },
        ServerRefusal::Alert(_) => RefusalReason {
            text: "the certificate is sound, so its name is not allowed, or the server trusts another CA of that name",
            causes: &[Rule::NameNotAllowed, Rule::CaMismatch, Rule::StaleCert],
        },
        ServerRefusal::Unauthorized => RefusalReason {
            text: "it trusts another CA of that name, or takes this certificate only from its front proxy",
            causes: &[Rule::CaMismatch, Rule::StaleCert, Rule::NameNotAllowed],
        },
    }
}

/// etcd lets a peer pass whose certificate names no host at all. Through ssh the source address is unknown.
fn may_lack_source_address(leaf: &Certificate, exchange: &Exchange) -> bool {
    let Some(ends) = exchange.ends else {
        return true;
    };
    !leaf.hosts().is_empty() && !leaf.hosts().contains(&Host::Ip(ends.local))
}

fn check_requested_cas(diagnosis: &mut Diagnosis, exchange: &Exchange, cert: &ClientCert) {
    let requested = exchange
        .handshake
        .requested_cas
        .as_deref()
        .unwrap_or_default();
    let is_requested = cert.chain.iter().any(|certificate| {
        requested.contains(certificate.issuer_name())
            || requested.contains(certificate.subject_name())
    });
    if !requested.is_empty() && !is_requested {
        let issuer = cert.leaf().issuer();
        let text = format!("it is from {issuer}, which the server does not ask for");
        diagnosis.fail("client certificate", text, &[Rule::UnknownAuthority]);
    }
}

/// The server's CAs are unknown, so this end's CAs of the issuer's name stand in for them.
fn verify_as_server_would(diagnosis: &mut Diagnosis, dialler: &Dialler, cert: &ClientCert) {
    let mut roots = dialler.roots.clone().unwrap_or_default();
    roots.retain(|ca| {
        cert.chain
            .iter()
            .any(|issued| issued.issuer_name() == ca.subject_name())
    });
    if roots.is_empty() {
        // The leaf as its own root still has its dates and usages checked.
        roots.push(cert.leaf().clone());
    }
    let verifier = Verifier {
        roots: &roots,
        usage: Usage::Client,
        host: None,
        now: Time::now(),
        go: dialler.go,
    };
    for rejection in verifier.verify(&cert.chain).err().unwrap_or_default() {
        let rule = code_of(&rejection).rule();
        let error = rejection.go_error(dialler.go, Time::now());
        let text = format!("{}: {error}", cert.leaf().subject());
        diagnosis.fail("client certificate", text, &[rule]);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::config::url::Url;
    use crate::live::dial::socket::Via;

    #[test]
    fn a_401_is_blamed_on_a_token_only_if_the_token_was_sent() {
        let url = Url::parse("https://api.test:6443").unwrap();
        let mut dialler = Dialler::new(Via::Here, url, Duration::ZERO);
        let mut exchange = Exchange::default();
        exchange.handshake.requested_cas = Some(Vec::new());
        let causes = |dialler: &Dialler| {
            let mut diagnosis = Diagnosis::default();
            diagnose(
                &mut diagnosis,
                dialler,
                &exchange,
                ServerRefusal::Unauthorized,
            );
            diagnosis.causes
        };
        assert_eq!(causes(&dialler), [Rule::NoClientCert]);
        dialler.authorization = Some("Bearer t".into());
        assert_eq!(causes(&dialler), []);
        dialler.roots = Some(Vec::new());
        assert_eq!(
            causes(&dialler),
            [Rule::SaKeyMismatch, Rule::BootstrapToken, Rule::Expired]
        );
    }
}
