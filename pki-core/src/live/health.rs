//! Asks a component whether it serves. A refusal of kubepki's certificate proves nothing either way.

use super::etcd;
use super::exchange::{Dialler, Exchange, Stop};
use super::reach::Reach;
use super::socket::{NoConnection, Via};
use super::tls::Pair;
use crate::cluster::{Program, Server};
use crate::layout::Kind;
use crate::plan::schedule::Health;

pub(super) struct Sighting {
    pub health: Health,
    /// What was seen, in words that follow "it".
    pub words: String,
    /// False if nothing leads from here to its port.
    pub can_be_asked: bool,
    /// What an etcd member said, and the pair that it admitted.
    pub status: Option<(etcd::Status, Option<Pair>)>,
}

impl Sighting {
    fn new(health: Health, words: impl Into<String>) -> Sighting {
        Sighting { health, words: words.into(), can_be_asked: true, status: None }
    }

    fn out_of_reach() -> Sighting {
        Sighting { can_be_asked: false, ..Sighting::new(Health::Unknown, "cannot be reached from here") }
    }

    /// From another machine, a closed port may be a firewall.
    fn of_silence(dialler: &Dialler, exchange: &Exchange) -> Sighting {
        let port = dialler.url.port;
        match (dialler.via, &exchange.stop) {
            (Via::Node(_), Some(Stop::NoConnection(NoConnection::Refused(_)))) => {
                Sighting::new(Health::Down, format!("does not listen on port {port}"))
            }
            (Via::Here, Some(Stop::NoConnection(_))) => Sighting::out_of_reach(),
            _ => Sighting::new(Health::Unknown, format!("does not answer on port {port}")),
        }
    }
}

/// Asks with the certificates from after a change, and from before it, which a process may want until it restarts.
pub(super) struct Observer<'a> {
    pub reach: Reach<'a>,
    pub earlier: Reach<'a>,
}

impl Observer<'_> {
    pub fn sight(&self, node: usize, program: &Program) -> Sighting {
        let machine = &self.reach.cluster.machines[node];
        let port = |default| program.settings.text("secure-port").and_then(|port| port.parse().ok()).unwrap_or(default);
        let member = machine.etcd.iter().find(|member| std::ptr::eq(&*member.clients.program, program));
        let sighting = match (program.kind, member) {
            (Kind::Etcd, Some(member)) => self.reach.server(&member.clients).map(|clients| {
                sight_member(&clients, self.reach.server(&member.peers).as_ref(), &self.pairs_for(&member.clients))
            }),
            (Kind::ApiServer, _) => machine.api.as_ref().and_then(|api| self.api_server(&api.server)),
            (Kind::Kubelet, _) => {
                machine.kubelet.as_ref().and_then(|kubelet| self.reach.server(&kubelet.server)).map(answers)
            }
            (Kind::ControllerManager, _) => self.reach.local_port(node, port(10257)).map(answers),
            (Kind::Scheduler, _) => self.reach.local_port(node, port(10259)).map(answers),
            _ => None,
        };
        sighting.unwrap_or_else(Sighting::out_of_reach)
    }

    pub fn pairs_for(&self, server: &Server) -> Vec<Pair> {
        let mut pairs = self.reach.pairs_for(server);
        for pair in self.earlier.pairs_for(server) {
            if pairs.iter().all(|(chain, _)| *chain != pair.0) {
                pairs.push(pair);
            }
        }
        pairs
    }

    fn api_server(&self, server: &Server) -> Option<Sighting> {
        let dialler = self.reach.server(server)?;
        let path = if server.program.is_at_least((1, 16, 0)) { "/readyz" } else { "/healthz" };
        let mut status = 0;
        for pair in with_anonymous(&self.pairs_for(server)) {
            let exchange = Dialler { pair, ..dialler.clone() }.get(path);
            status = exchange.status;
            match status {
                200 => return Some(Sighting::new(Health::Serving, "is ready")),
                500.. => {
                    return Some(Sighting::new(
                        Health::NotServing,
                        format!("answers {path} with {status}{}", failed_checks(&exchange)),
                    ));
                }
                _ if !exchange.was_answered() => return Some(Sighting::of_silence(&dialler, &exchange)),
                _ => {}
            }
        }
        Some(Sighting::new(
            Health::Unknown,
            format!("admits none of the certificates at hand to {path} (status {status})"),
        ))
    }
}

/// A client without a certificate is tried only if there is none to present.
fn with_anonymous(pairs: &[Pair]) -> Vec<Option<Pair>> {
    if pairs.is_empty() { vec![None] } else { pairs.iter().cloned().map(Some).collect() }
}

fn failed_checks(exchange: &Exchange) -> String {
    let text = exchange.text();
    let failed: Vec<&str> = text.lines().filter_map(|line| line.strip_prefix("[-]")?.split(' ').next()).collect();
    if failed.is_empty() { String::new() } else { format!(", for {}", crate::text::some_of(failed)) }
}

/// These need an API server to judge a certificate, so any answer short of an error shows that they run.
fn answers(dialler: Dialler) -> Sighting {
    let exchange = dialler.get("/healthz");
    match exchange.status {
        500.. => Sighting::new(
            Health::NotServing,
            format!("answers /healthz with {}{}", exchange.status, failed_checks(&exchange)),
        ),
        _ if exchange.was_answered() => Sighting::new(Health::Serving, "answers"),
        _ => Sighting::of_silence(&dialler, &exchange),
    }
}

/// `/health` says no under an alarm, and is absent from a gRPC-only port, so the member's own status decides.
pub(super) fn sight_member(clients: &Dialler, peers: Option<&Dialler>, pairs: &[Pair]) -> Sighting {
    for pair in with_anonymous(pairs) {
        let dialler = Dialler { pair, ..clients.clone() };
        let exchange = dialler.greet();
        if !exchange.was_answered() {
            // A member opens its peer port at once, and serves its client port only after it has joined a quorum.
            let has_started = peers.is_some_and(|peers| peers.get("/version").was_answered());
            let silence = Sighting::of_silence(&dialler, &exchange);
            return if has_started && silence.can_be_asked {
                Sighting::new(Health::NotServing, "has not joined a quorum")
            } else {
                silence
            };
        }
        if !exchange.works() {
            continue;
        }
        match etcd::status(&dialler) {
            Ok(status) if status.leader == 0 => {
                return Sighting {
                    status: Some((status, dialler.pair)),
                    ..Sighting::new(Health::NotServing, "has no leader")
                };
            }
            Ok(status) => {
                return Sighting {
                    status: Some((status, dialler.pair)),
                    ..Sighting::new(Health::Serving, "has a leader")
                };
            }
            // With authentication on, the status may be closed to this client.
            Err(_) if dialler.get("/health").json()["health"] == "true" => {
                return Sighting::new(Health::Serving, "is healthy");
            }
            Err(_) => {}
        }
    }
    Sighting::new(Health::Unknown, "admits none of the certificates at hand")
}
