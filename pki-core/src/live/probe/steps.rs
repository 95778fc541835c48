//! Walks through the record of one exchange: name lookup, TCP, TLS, and each end's certificate.

use rustls::AlertDescription as Alert;

use super::diagnosis::Diagnosis;
use super::refusal::{self, ServerRefusal};
use crate::check::Rule;
use crate::check::rules::code_of;
use crate::live::dial::dialler::Dialler;
use crate::live::dial::exchange::{Exchange, ExchangeError};
use crate::live::dial::socket::ConnectError;
use crate::text::some_of;
use crate::time::Time;
use crate::x509::{Certificate, Host};

/// `speaks_tls` asks whether a server that was dialled in plain text answers a handshake.
pub(crate) fn diagnose(
    diagnosis: &mut Diagnosis,
    dialler: &Dialler,
    exchange: &Exchange,
    speaks_tls: impl FnOnce() -> bool,
) {
    if let Some(ExchangeError::Connect(error)) = &exchange.error {
        return no_connection(diagnosis, dialler, error);
    }
    connection(diagnosis, dialler, exchange);
    if !dialler.url.tls {
        return plain_request(diagnosis, exchange, speaks_tls);
    }
    if let Some(why) = &exchange.handshake.parse_error {
        return diagnosis.fail("server certificate", why, &[Rule::FileMalformed]);
    }
    let Some(leaf) = exchange.handshake.chain.first() else {
        return no_reply(diagnosis, "TLS", exchange);
    };
    let version = exchange.tls_version.unwrap_or("unknown");
    diagnosis.pass("TLS", format!("version {version}"));
    server_certificate(diagnosis, dialler, exchange, leaf);
    certificate_request(diagnosis, exchange);
    server_reaction(diagnosis, dialler, exchange);
}

fn no_connection(diagnosis: &mut Diagnosis, dialler: &Dialler, error: &ConnectError) {
    let address = dialler.url.address();
    let (step, text) = match error {
        ConnectError::Lookup(why) => ("name lookup", format!("{}: {why}", dialler.url.host)),
        ConnectError::Refused(why) => (
            "TCP",
            format!("{address}: {why}; nothing listens there, or a firewall rejects it"),
        ),
        ConnectError::TimedOut => (
            "TCP",
            format!("{address}: timed out; the host is down, or a firewall drops the packets"),
        ),
    };
    diagnosis.fail(step, text, &[Rule::Unreachable]);
}

fn connection(diagnosis: &mut Diagnosis, dialler: &Dialler, exchange: &Exchange) {
    let Some(ends) = exchange.ends else {
        return diagnosis.pass("TCP", dialler.url.address());
    };
    if let Host::Dns(name) = &dialler.url.host {
        diagnosis.pass("name lookup", format!("{name} is {}", ends.peer.ip()));
    }
    diagnosis.pass("TCP", format!("{}, from {}", ends.peer, ends.local));
}

fn plain_request(
    diagnosis: &mut Diagnosis,
    exchange: &Exchange,
    speaks_tls: impl FnOnce() -> bool,
) {
    if exchange.works() {
        diagnosis.pass(
            "request",
            format!("status {} over plain HTTP", exchange.status),
        );
    } else if exchange.error != Some(ExchangeError::TimedOut) && speaks_tls() {
        let text = "the server speaks TLS, and was dialled with http://";
        diagnosis.fail("request", text, &[Rule::SchemeMismatch]);
    } else {
        no_reply(diagnosis, "request", exchange);
    }
}

/// Fails `step` for a reason that has nothing to do with this client's certificate.
fn no_reply(diagnosis: &mut Diagnosis, step: &str, exchange: &Exchange) {
    match &exchange.error {
        Some(ExchangeError::TimedOut) => diagnosis.fail(
            step,
            "accepted, then silent or too slow; an etcd member without quorum does that",
            &[Rule::Unreachable],
        ),
        Some(ExchangeError::WrongProtocol(start)) if start.starts_with(b"HTTP/") => {
            diagnosis.fail(step, "the server speaks plain HTTP", &[Rule::SchemeMismatch])
        }
        Some(ExchangeError::WrongProtocol(start)) => diagnosis.fail(
            step,
            format!("the answer is not of this protocol: \"{}\"", start.escape_ascii()),
            &[Rule::SchemeMismatch, Rule::Unrecognised],
        ),
        Some(ExchangeError::Alert(Alert::InternalError)) => diagnosis.fail(
            step,
            "internal error: the server has no usable certificate, as a kubelet whose request is pending",
            &[Rule::CsrPending, Rule::KeyMismatch, Rule::FileMissing],
        ),
        Some(ExchangeError::Alert(Alert::UnrecognisedName)) => diagnosis.fail(
            step,
            "the server has no certificate for this name",
            &[Rule::SanMissing],
        ),
        Some(ExchangeError::Alert(alert)) => diagnosis.fail(
            step,
            format!(
                "no TLS version or cipher in common ({alert:?}); kubepki offers TLS 1.2 and 1.3 with ECDHE and AEAD"
            ),
            &[Rule::TlsNegotiation],
        ),
        Some(ExchangeError::Incompatible(why)) => diagnosis.fail(step, why, &[Rule::TlsNegotiation]),
        Some(ExchangeError::Closed | ExchangeError::Connect(_)) | None => diagnosis.fail(
            step,
            "closed at once, as by a balancer that has no backend",
            &[Rule::ConnectionClosed],
        ),
    }
}

fn server_certificate(
    diagnosis: &mut Diagnosis,
    dialler: &Dialler,
    exchange: &Exchange,
    leaf: &Certificate,
) {
    for rejection in &exchange.rejections {
        let rule = code_of(rejection).rule();
        let step = match rule {
            Rule::SanMissing | Rule::CnOnly => "server name",
            _ => "server certificate",
        };
        let error = rejection.go_error(dialler.go, Time::now());
        diagnosis.fail(step, format!("{}: {error}", leaf.subject()), &[rule]);
    }
    // rustls verifies no signature of a shorter RSA key, good or bad.
    let can_be_proven = leaf.public_key().rsa_bits().is_none_or(|bits| bits >= 2048);
    if exchange.is_handshake_complete && can_be_proven && !exchange.handshake.is_key_proven {
        let text = "the server does not hold this certificate's key";
        diagnosis.fail("server certificate", text, &[Rule::KeyMismatch]);
    } else if exchange.rejections.is_empty() {
        let mut text = format!(
            "{} from {}, expires {}",
            leaf.subject(),
            leaf.issuer(),
            leaf.not_after().relative_to(Time::now())
        );
        if dialler.roots.is_none() {
            text += ", not verified";
        }
        diagnosis.pass("server certificate", text);
        diagnosis.pass(
            "server name",
            format!("valid for {}", some_of(leaf.hosts())),
        );
    }
}

fn certificate_request(diagnosis: &mut Diagnosis, exchange: &Exchange) {
    let text = match exchange.handshake.requested_cas.as_deref() {
        None => "no client certificate".into(),
        Some([]) => "a certificate from any CA".into(),
        Some(names) => format!("a certificate from {}", some_of(names)),
    };
    diagnosis.pass("asks for", text);
}

fn server_reaction(diagnosis: &mut Diagnosis, dialler: &Dialler, exchange: &Exchange) {
    let refusal = match &exchange.error {
        None if exchange.status == 401 => ServerRefusal::Unauthorized,
        Some(ExchangeError::Alert(alert)) => ServerRefusal::Alert(*alert),
        Some(ExchangeError::Closed) => ServerRefusal::HungUp,
        Some(_) => return no_reply(diagnosis, "server's reaction", exchange),
        None => {
            if let Some(cert) = refusal::sent_certificate(dialler, exchange) {
                let text = format!("{} from {}", cert.leaf().subject(), cert.leaf().issuer());
                diagnosis.pass("client certificate", text);
            }
            return diagnosis.pass("server's reaction", "accepted");
        }
    };
    refusal::diagnose(diagnosis, dialler, exchange, refusal);
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::config::url::Url;
    use crate::live::dial::socket::Via;

    /// The name of the last step, and the causes.
    fn outcome(url: &str, error: ExchangeError, speaks_tls: bool) -> (String, Vec<Rule>) {
        let dialler = Dialler::new(Via::Here, Url::parse(url).unwrap(), Duration::ZERO);
        let exchange = Exchange {
            error: Some(error),
            ..Exchange::default()
        };
        let mut diagnosis = Diagnosis::default();
        diagnose(&mut diagnosis, &dialler, &exchange, || speaks_tls);
        (diagnosis.steps.pop().unwrap().name, diagnosis.causes)
    }

    #[test]
    fn each_error_fails_its_own_step() {
        let lookup = ExchangeError::Connect(ConnectError::Lookup("no such host".into()));
        let http = ExchangeError::WrongProtocol(b"HTTP/1.1 400".into());
        let alert = ExchangeError::Alert(Alert::ProtocolVersion);
        for (error, step, cause) in [
            (lookup, "name lookup", Rule::Unreachable),
            (
                ExchangeError::Connect(ConnectError::TimedOut),
                "TCP",
                Rule::Unreachable,
            ),
            (http, "TLS", Rule::SchemeMismatch),
            (alert, "TLS", Rule::TlsNegotiation),
            (ExchangeError::Closed, "TLS", Rule::ConnectionClosed),
        ] {
            assert_eq!(
                outcome("https://a.test:1", error, false),
                (step.into(), vec![cause])
            );
        }
    }

    #[test]
    fn plain_text_is_blamed_only_if_the_server_speaks_tls() {
        let causes = |error, speaks_tls| outcome("http://a.test:1", error, speaks_tls).1;
        assert_eq!(causes(ExchangeError::Closed, true), [Rule::SchemeMismatch]);
        assert_eq!(
            causes(ExchangeError::Closed, false),
            [Rule::ConnectionClosed]
        );
        assert_eq!(causes(ExchangeError::TimedOut, true), [Rule::Unreachable]);
    }
}
