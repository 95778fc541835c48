//! Chooses what to do about one cause of a logged failure. `kubepki repair` is named only where it could mend the link.

use super::clients::LoggedClient;
use super::event::LogEvent;
use super::fixes::{FIXES, FixRow};
use super::servers::LoggedServer;
#[cfg(any(test, feature = "live"))]
use super::signatures::{Direction, Tier};
use crate::check::Rule;
#[cfg(feature = "live")]
use crate::config::url::Url;
use crate::x509::Usage;

const CHECK_IF_ON_NODES: &str = "If the files are those of etcd or Kubernetes, `kubepki check` on their nodes names the one at fault, and its fix.";
const RESTART_IF_RENEWED: &str =
    "If the file was renewed already, restart the process that still holds the old certificate.";
const TRUST_IN_GENERAL: &str =
    "Name it in the client's settings, or add it to the trust store of its machine or image.";
const TRUST_OF_ANY_RUNTIME: &str = "For containerd, name it in /etc/containerd/certs.d/{address}/hosts.toml; \
    for Docker, put it at /etc/docker/certs.d/{address}/ca.crt.";
const PRESENT_IN_GENERAL: &str = "Name them in the client's settings.";

/// For a cause that the log has settled.
pub(super) fn fix(event: &LogEvent, cause: Rule) -> String {
    match particular_fix(event, cause) {
        Some(fix) => fix,
        None => fill_in(&general_fix(event, cause), event),
    }
}

/// For a cause that `probe` found at `endpoint`.
#[cfg(feature = "live")]
pub(crate) fn fix_at(endpoint: &str, cause: Rule, refused: Option<Usage>) -> String {
    let direction = match refused {
        Some(Usage::Server) => Direction::Refusing,
        Some(Usage::Client) => Direction::Refused,
        None => Direction::Neither,
    };
    let mut event = LogEvent::new(Tier::Specific, direction, &[cause]);
    event.endpoint = Url::parse(endpoint);
    event.server = LoggedServer::dialled(endpoint, event.endpoint.as_ref());
    fix(&event, cause)
}

/// `None` if there is nothing to say but what holds for any two ends.
pub(super) fn particular_fix(event: &LogEvent, cause: Rule) -> Option<String> {
    if let Some(row) = FIXES.iter().find(|row| fits(row, event, cause)) {
        return Some(fill_in(row.fix, event));
    }
    let is_outsider = event.client.is_some_and(|client| !client.is_on_node());
    if is_outsider && matches!(cause, Rule::UnknownAuthority | Rule::NoClientCert) {
        return Some(fill_in(outside_fix(event, cause)?, event));
    }
    None
}

fn fits(row: &FixRow, event: &LogEvent, cause: Rule) -> bool {
    (row.causes.is_empty() || row.causes.contains(&cause))
        && (row.servers.is_empty()
            || event
                .server
                .is_some_and(|server| row.servers.contains(&server)))
        && (row.clients.is_empty()
            || event
                .client
                .is_some_and(|client| row.clients.contains(&client)))
        && (row.side.is_none() || row.side == event.faulty_side())
        && (row.words.is_empty() || row.words.iter().any(|word| event.line.contains(word)))
}

fn general_fix(event: &LogEvent, cause: Rule) -> String {
    let Some(outside) = outside_fix(event, cause) else {
        return cause.remedy().into();
    };
    if is_within_repair(event, cause) {
        return match cause {
            Rule::Expired => format!("{} {RESTART_IF_RENEWED}", cause.remedy()),
            _ => cause.remedy().into(),
        };
    }
    if event.leaves_the_nodes() {
        outside.into()
    } else {
        format!("{outside} {CHECK_IF_ON_NODES}")
    }
}

/// Whether the log shows that the file at fault is one that `repair` writes.
fn is_within_repair(event: &LogEvent, cause: Rule) -> bool {
    let server_is_on_node = event.server.is_some_and(LoggedServer::is_on_node);
    if event.client.is_some_and(LoggedClient::is_on_node) {
        return !event.leaves_the_nodes();
    }
    // An unknown authority may as well be the fault of the client's CA file, and a name that of what it dials.
    let is_of_certificate_alone = matches!(
        cause,
        Rule::Expired | Rule::EkuMissing | Rule::CnOnly | Rule::WeakAlgorithm
    );
    let is_of_server = event.faulty_side() == Some(Usage::Server) && is_of_certificate_alone;
    let is_etcd_dialling = cause == Rule::PeerIpNotInSan || event.is_from_loopback();
    cause == Rule::SaKeyMismatch || (server_is_on_node && (is_of_server || is_etcd_dialling))
}

/// What to do where kubepki cannot. `None` if the rule's own words hold anywhere.
fn outside_fix(event: &LogEvent, cause: Rule) -> Option<&'static str> {
    let is_of_client = event.faulty_side() == Some(Usage::Client);
    Some(match cause {
        Rule::UnknownAuthority if is_of_client => {
            "The server does not trust the CA of the client's certificate. Give {client} a certificate and key from a CA that it does. {present}"
        }
        Rule::UnknownAuthority if event.server.is_some() => "Give {client} {ca}. {trust}",
        Rule::UnknownAuthority => {
            "Give {client} the server's CA. {trust} If the server is a public one, a company's proxy signs its traffic again, and the proxy's CA is needed."
        }
        Rule::NoClientCert => "Give {client} a client certificate and its key. {present}",
        Rule::Expired if is_of_client => {
            "Renew the client's certificate, and restart the client: a process may still hold the old one."
        }
        Rule::Expired => {
            "The server's owner must renew its certificate, or the CA above it. If that was done, restart the server, which still holds the old one. Check the client's clock too."
        }
        Rule::SanMissing if event.server.is_some_and(LoggedServer::is_on_node) => {
            "Dial a name that the certificate holds, or add this one with `kubepki renew --add-san {name}`."
        }
        Rule::SanMissing => {
            "Dial a name that the certificate holds, or have it issued again with {name} as an alternative name. If its names are another site's, a proxy or a wrong DNS answer leads to another server."
        }
        Rule::FileMissing => {
            "Correct the path, or mount the file into the container; restore it if it is lost."
        }
        Rule::FileMalformed => {
            "`kubepki inspect FILE` says what is wrong with a file. Write it again as PEM."
        }
        Rule::Unrecognised => "`kubepki probe` the server from the client's machine.",
        _ => return cause.by_hand(),
    })
}

/// Each value is a host or a user, which the log's patterns keep free of anything that a shell reads.
fn fill_in(text: &str, event: &LogEvent) -> String {
    let trust = match event.client.and_then(LoggedClient::how_to_trust) {
        Some(how) => how,
        None if event.server == Some(LoggedServer::Registry) => TRUST_OF_ANY_RUNTIME,
        None => TRUST_IN_GENERAL,
    };
    let present = event.client.and_then(LoggedClient::how_to_present);
    let host = event.endpoint.as_ref().map(|url| url.host.to_string());
    let address = match &event.endpoint {
        Some(url) if url.port != 443 => Some(url.address()),
        _ => host.clone(),
    };
    let missing_name = event.missing_name.as_ref().filter(|name| name.is_valid());
    let name = missing_name.map(ToString::to_string).or(host.clone());
    text.replace("{trust}", trust)
        .replace("{present}", present.unwrap_or(PRESENT_IN_GENERAL))
        .replace(
            "{client}",
            event.client.map_or("the client", LoggedClient::name),
        )
        .replace(
            "{ca}",
            event.server.map_or("the server's CA", LoggedServer::ca),
        )
        .replace("{host}", host.as_deref().unwrap_or("HOST"))
        .replace("{address}", address.as_deref().unwrap_or("HOST"))
        .replace("{name}", name.as_deref().unwrap_or("NAME"))
        .replace("{user}", event.user.as_deref().unwrap_or("another user"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An event that fits `row`, and says no more than that.
    fn event_of(row: &FixRow) -> LogEvent {
        let direction = match row.side {
            Some(Usage::Server) => Direction::Refusing,
            Some(Usage::Client) => Direction::Refused,
            None => Direction::Neither,
        };
        let cause = row.causes.first().copied().unwrap_or(Rule::BootstrapToken);
        let mut event = LogEvent::new(Tier::Specific, direction, &[cause]);
        event.server = row.servers.first().copied();
        event.client = row.clients.first().copied();
        event.line = row.words.first().copied().unwrap_or("").into();
        event
    }

    #[test]
    fn no_row_is_hidden_by_an_earlier_one_or_keeps_a_placeholder() {
        for row in FIXES {
            let event = event_of(row);
            let fix = fix(&event, event.causes[0]);
            assert_eq!(fix, fill_in(row.fix, &event));
            assert!(!fix.contains('{'), "{fix}");
        }
    }

    #[test]
    fn repair_is_never_advised_for_a_server_whose_files_it_cannot_see() {
        for server in FIXES.iter().flat_map(|row| row.servers) {
            for rule in Rule::ALL
                .iter()
                .filter(|rule| ![Rule::SaKeyMismatch, Rule::InterruptedChange].contains(rule))
            {
                let mut event = LogEvent::new(Tier::Specific, Direction::Refusing, &[*rule]);
                event.server = Some(*server);
                event.client = Some(LoggedClient::ApiServer);
                let fix = fix(&event, *rule);
                assert!(
                    server.is_on_node() || !fix.contains("kubepki repair"),
                    "{server:?}, {rule}: {fix}"
                );
            }
        }
    }
}
