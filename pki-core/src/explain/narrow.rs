//! Narrows the causes of a message by who dialled whom.

use super::clients::LoggedClient;
use super::clues;
use super::event::LogEvent;
use super::servers::LoggedServer;
use super::signatures::{CLIENT_FAULTS, LogSignature, Reading, SERVER_FAULTS, UNAUTHORIZED};
use crate::check::Rule::{self, *};

/// Why either end may have been refused.
const FAULTS_OF_EITHER: &[Rule] = &[
    UnknownAuthority,
    Expired,
    SanMissing,
    NoClientCert,
    EkuMissing,
    CnOnly,
    NotYetValid,
    NameNotAllowed,
];
/// Why a client that signs in with a token may get 401.
const TOKEN_FAULTS: &[Rule] = &[TokenRejected, SaKeyMismatch, NotYetValid];

/// `None` if the message is only a side effect of another on its line.
pub(super) fn narrow(event: &mut LogEvent, signature: &LogSignature) -> Option<()> {
    match signature.causes {
        // A server that is refused is refused by a client.
        CLIENT_FAULTS if event.by_server => event.causes = SERVER_FAULTS.into(),
        CLIENT_FAULTS if !shows_a_client(event) => {
            event.by_either = true;
            event.causes = FAULTS_OF_EITHER.into();
        }
        UNAUTHORIZED => narrow_unauthorized(event),
        // The API server tries its service-account keys on every token, also on an identity provider's.
        [SaKeyMismatch]
            if event.server == Some(LoggedServer::OidcIssuer) || event.line.contains("oidc:") =>
        {
            if !event.line.contains("id token signature") {
                return None;
            }
            event.causes = vec![TokenRejected];
        }
        // Only a kubelet waits for a request to be approved. Any other server simply has no certificate.
        [CsrPending, CsrMissing] if event.server.is_some_and(|server| !server.is_on_node()) => {
            event.causes = vec![FileMissing, SanMissing];
        }
        [Unreachable] if signature.reading == Reading::BareForbidden => {
            event.server = Some(LoggedServer::Proxy);
        }
        _ => {}
    }
    Some(())
}

fn shows_a_client(event: &LogEvent) -> bool {
    event.endpoint.is_some() || event.client.is_some() || clues::CLIENT_SIDE.is_match(&event.line)
}

fn narrow_unauthorized(event: &mut LogEvent) {
    use LoggedClient::{NetworkPlugin, Pod, Prometheus};
    let causes: &[Rule] = match (event.server, event.client) {
        (Some(LoggedServer::Supervisor), _) if event.line.contains("/cacerts") => &[NotPki],
        (Some(LoggedServer::Supervisor), _) => &[BootstrapToken, UnknownAuthority, Expired],
        (Some(LoggedServer::OidcIssuer), _) => &[TokenRejected],
        (Some(LoggedServer::Registry | LoggedServer::Repository), _) => &[NotPki],
        (Some(LoggedServer::AggregatedApi), _) => {
            &[NoClientCert, UnknownAuthority, Expired, NameNotAllowed]
        }
        (Some(LoggedServer::ManagedApiServer), _) | (_, Some(NetworkPlugin | Pod | Prometheus)) => {
            TOKEN_FAULTS
        }
        _ => UNAUTHORIZED,
    };
    event.causes = causes.into();
    // etcd never answers so, and kubelets are known by their port.
    if event.client != Some(Prometheus) {
        event.server.get_or_insert(LoggedServer::ApiServer);
    }
}
