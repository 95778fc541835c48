//! How each kind of component is asked for its health.

use super::observation::Observation;
use crate::live::dial::dialler::Dialler;
use crate::live::dial::etcd;
use crate::live::dial::exchange::Exchange;
use crate::live::dial::tls::ClientCert;
use crate::plan::schedule::Health;
use crate::text::some_of;

/// `/health` says no under an alarm, and is absent from a gRPC-only port, so the member's own status decides.
pub(super) fn ask_etcd(
    client_port: &Dialler,
    peer_port: Option<&Dialler>,
    certs: &[ClientCert],
) -> Observation {
    for dialler in with_each(client_port, certs) {
        let exchange = dialler.get_version();
        if !exchange.was_answered() {
            // A member opens its peer port at once, and serves its client port only after it has joined a quorum.
            let has_started = peer_port.is_some_and(|port| port.get("/version").was_answered());
            let silence = Observation::of_silence(&dialler, &exchange);
            if has_started && silence.is_reachable {
                return Observation::new(Health::NotServing, "has not joined a quorum");
            }
            return silence;
        }
        if !exchange.works() {
            continue;
        }
        if let Ok(status) = etcd::status(&dialler) {
            return Observation::of_status(status, dialler.cert);
        }
        // With authentication on, the status may be closed to this client.
        if dialler.get("/health").json()["health"] == "true" {
            return Observation::new(Health::Serving, "is healthy");
        }
    }
    Observation::new(Health::Unknown, "admits none of the certificates at hand")
}

pub(super) fn ask_api_server(server: &Dialler, path: &str, certs: &[ClientCert]) -> Observation {
    let mut last_status = 0;
    for dialler in with_each(server, certs) {
        let exchange = dialler.get(path);
        match exchange.status {
            200 => return Observation::new(Health::Serving, "is ready"),
            500.. => return failing(path, &exchange),
            _ if !exchange.was_answered() => return Observation::of_silence(&dialler, &exchange),
            status => last_status = status,
        }
    }
    Observation::new(
        Health::Unknown,
        format!("admits none of the certificates at hand to {path} (status {last_status})"),
    )
}

/// The other components need an API server to judge a certificate, so any answer short of an error shows that they run.
pub(super) fn ask_healthz(dialler: &Dialler) -> Observation {
    let exchange = dialler.get("/healthz");
    if exchange.status >= 500 {
        failing("/healthz", &exchange)
    } else if exchange.was_answered() {
        Observation::new(Health::Serving, "answers")
    } else {
        Observation::of_silence(dialler, &exchange)
    }
}

/// One dialler for each certificate. A client without any is tried only if there is none to present.
fn with_each<'a>(dialler: &Dialler<'a>, certs: &[ClientCert]) -> Vec<Dialler<'a>> {
    if certs.is_empty() {
        return vec![dialler.presenting(None)];
    }
    certs
        .iter()
        .map(|cert| dialler.presenting(Some(cert.clone())))
        .collect()
}

/// Kubernetes lists each check that failed as `[-]name failed: reason`.
fn failing(path: &str, exchange: &Exchange) -> Observation {
    let body = exchange.text();
    let checks: Vec<&str> = body
        .lines()
        .filter_map(|line| line.strip_prefix("[-]")?.split(' ').next())
        .collect();
    let mut description = format!("answers {path} with {}", exchange.status);
    if !checks.is_empty() {
        description += &format!(", for {}", some_of(checks));
    }
    Observation::new(Health::NotServing, description)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failing_server_is_described_by_its_failed_checks() {
        let describe = |body: &str| {
            let exchange = Exchange {
                status: 500,
                body: body.into(),
                ..Exchange::default()
            };
            failing("/readyz", &exchange).description
        };
        assert_eq!(
            describe("[+]ping ok\n[-]etcd failed: reason withheld\n[-]shutdown failed\n"),
            "answers /readyz with 500, for etcd, shutdown"
        );
        assert_eq!(describe("oops"), "answers /readyz with 500");
    }
}
