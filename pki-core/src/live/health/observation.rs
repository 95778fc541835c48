//! What one look at a component showed.

use crate::live::dial::dialler::Dialler;
use crate::live::dial::etcd::MemberStatus;
use crate::live::dial::exchange::{Exchange, ExchangeError};
use crate::live::dial::socket::{ConnectError, Via};
use crate::live::dial::tls::ClientCert;
use crate::plan::schedule::Health;

pub(crate) struct Observation {
    pub health: Health,
    /// What was seen, in words that follow "it".
    pub description: String,
    /// False if nothing leads from here to its port.
    pub is_reachable: bool,
    /// What an etcd member said.
    pub status: Option<MemberStatus>,
    /// The certificate to which it said that.
    pub admitted_cert: Option<ClientCert>,
}

impl Observation {
    pub fn new(health: Health, description: impl Into<String>) -> Observation {
        Observation {
            health,
            description: description.into(),
            is_reachable: true,
            status: None,
            admitted_cert: None,
        }
    }

    pub fn unreachable() -> Observation {
        Observation {
            is_reachable: false,
            ..Observation::new(Health::Unknown, "cannot be reached from here")
        }
    }

    /// Only a port that is closed to its own node proves a server down. From here, it may be a firewall.
    pub fn of_silence(dialler: &Dialler, exchange: &Exchange) -> Observation {
        let port = dialler.url.port;
        match (dialler.via, &exchange.error) {
            (Via::Node(_), Some(ExchangeError::Connect(ConnectError::Refused(_)))) => {
                Observation::new(Health::Down, format!("does not listen on port {port}"))
            }
            (Via::Here, Some(ExchangeError::Connect(_))) => Observation::unreachable(),
            _ => Observation::new(Health::Unknown, format!("does not answer on port {port}")),
        }
    }

    pub fn of_status(status: MemberStatus, admitted_cert: Option<ClientCert>) -> Observation {
        let observation = if status.has_leader() {
            Observation::new(Health::Serving, "has a leader")
        } else {
            Observation::new(Health::NotServing, "has no leader")
        };
        Observation {
            status: Some(status),
            admitted_cert,
            ..observation
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::config::url::Url;

    #[test]
    fn silence_seen_from_another_machine_never_means_down() {
        let dialler = Dialler::new(
            Via::Here,
            Url::parse("a.test:2379").unwrap(),
            Duration::ZERO,
        );
        let observe = |error| {
            let exchange = Exchange {
                error: Some(error),
                ..Exchange::default()
            };
            let observation = Observation::of_silence(&dialler, &exchange);
            (observation.health, observation.is_reachable)
        };
        let refused = ExchangeError::Connect(ConnectError::Refused("refused".into()));
        assert_eq!(observe(refused), (Health::Unknown, false));
        assert_eq!(observe(ExchangeError::TimedOut), (Health::Unknown, true));
    }
}
