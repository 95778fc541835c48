//! One certificate against one verifier, with no cluster around them.

use super::rules::{Rule, code_of};
use crate::time::Time;
use crate::x509::{Certificate, Go, Host, Usage, Verifier};

/// Why Go would refuse a certificate.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{go_error}")]
#[non_exhaustive]
pub struct Refusal {
    /// The fault that Go reports, which is the first that it meets.
    pub rule: Rule,
    /// What the verifier logs.
    pub go_error: String,
    /// Further faults, which Go would report once the first is mended.
    pub others: Vec<Rule>,
}

/// Will a server that trusts `roots` accept this client? `chain` is the leaf, then any intermediates.
///
/// ```no_run
/// # let (client_pem, ca_pem) = (Vec::new(), Vec::new());
/// use pki_core::{Certificate, Time, verify_client};
///
/// let (chain, roots) = (Certificate::chain_from_pem(&client_pem)?, Certificate::chain_from_pem(&ca_pem)?);
/// if let Err(refusal) = verify_client(&chain, &roots, Time::now()) {
///     println!("{}: the server will log {refusal}", refusal.rule);
/// }
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// What a current Go would hold against the certificate at the time `at`.
pub fn verify_client(
    chain: &[Certificate],
    roots: &[Certificate],
    at: Time,
) -> Result<(), Refusal> {
    Verifier {
        roots,
        usage: Usage::Client,
        host: None,
        now: at,
        go: Go::ASSUMED,
    }
    .decide(chain)
}

/// Will a client that trusts `roots` and dials `host` accept this server?
///
/// # Errors
/// What a current Go would hold against the certificate at the time `at`.
pub fn verify_server(
    chain: &[Certificate],
    roots: &[Certificate],
    host: &str,
    at: Time,
) -> Result<(), Refusal> {
    Verifier {
        roots,
        usage: Usage::Server,
        host: Some(&Host::parse(host)),
        now: at,
        go: Go::ASSUMED,
    }
    .decide(chain)
}

impl Verifier<'_> {
    pub(crate) fn decide(&self, chain: &[Certificate]) -> Result<(), Refusal> {
        let Err(rejections) = self.verify(chain) else {
            return Ok(());
        };
        let Some((first, others)) = rejections.split_first() else {
            return Err(Refusal {
                rule: Rule::NoClientCert,
                go_error: "tls: no certificate was provided".into(),
                others: Vec::new(),
            });
        };
        Err(Refusal {
            rule: code_of(first).rule(),
            go_error: first.go_error(self.go, self.now),
            others: others.iter().map(|other| code_of(other).rule()).collect(),
        })
    }
}
