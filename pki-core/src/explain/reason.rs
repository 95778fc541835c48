//! From sightings to causes: the specific line wins over the vague one, a cause over its consequence.

use std::collections::BTreeSet;

use super::LoggedFailure;
use super::clues::Surroundings;
use super::scan::Sighting;
use super::signatures::{Direction, Tier};
use crate::config::path::file_name;
use crate::text::{shell_word, some_of};
use crate::x509::Host;
use crate::{Fact, Rule, Usage};

/// The failures that remain once each has absorbed what it explains, likeliest cause first.
pub(super) fn rank(sightings: &[Sighting], around: &Surroundings) -> Vec<Sighting> {
    let mut all = sightings.to_vec();
    all.iter_mut().for_each(|sighting| narrow(sighting, around));
    let is_unrecognised = |sighting: &Sighting| sighting.causes == [Rule::Unrecognised];
    // "Unknown authority" is vague only on a line that says more; alone, it is as good as any reason.
    let tier = |sighting: &Sighting| {
        if sighting.tier == Tier::Outer && sighting.direction == Direction::Refusing {
            Tier::Specific
        } else {
            sighting.tier
        }
    };
    all.sort_by_key(|sighting| {
        std::cmp::Reverse((
            tier(sighting),
            sighting.causes.len() == 1,
            is_unrecognised(sighting),
            sighting.count.ilog(4),
        ))
    });
    let mut kept: Vec<Sighting> = Vec::new();
    for sighting in all {
        match kept.iter_mut().find(|better| explains(better, &sighting)) {
            Some(better) => {
                better.count += sighting.count;
                better.endpoint = better.endpoint.take().or(sighting.endpoint.filter(|_| sighting.tier >= Tier::Vague));
                better.quotes.extend(
                    sighting
                        .quotes
                        .into_iter()
                        .take(usize::from(better.quotes.len() < 4 && sighting.tier >= Tier::Vague)),
                );
            }
            None => kept.push(sighting),
        }
    }
    // Noise is worth telling only where nothing else went wrong.
    kept.sort_by_key(|sighting| {
        sighting.tier == Tier::Noise
            && sightings
                .iter()
                .any(|other| other.tier == Tier::Unknown && other.quotes[0].text.to_lowercase().contains("fatal"))
    });
    kept
}

fn explains(better: &Sighting, other: &Sighting) -> bool {
    let is_allowed = |rule: &Rule| {
        other.causes.contains(rule) || *rule == Rule::WeakAlgorithm && other.causes.contains(&Rule::UnknownAuthority)
    };
    match other.tier {
        Tier::Vague => {
            better.causes.len() < other.causes.len() && better.causes.iter().all(is_allowed)
                || better.causes == other.causes
        }
        Tier::Wrapper => better.tier > Tier::Wrapper,
        Tier::Outer | Tier::Specific => {
            better.path == other.path
                && better.causes.iter().all(is_allowed)
                && (better.causes.len() < other.causes.len() || better.direction != other.direction)
        }
        Tier::Transport | Tier::Noise => better.causes == other.causes,
        Tier::Elsewhere | Tier::Unknown => better.causes == other.causes && other.tier == Tier::Unknown,
    }
}

/// Uses what the rest of the log holds: the client's flags, and embedded certificates.
fn narrow(sighting: &mut Sighting, around: &Surroundings) {
    if sighting.causes.len() < 2 || sighting.tier < Tier::Vague {
        return;
    }
    if around.cert.is_some() && !sighting.by_server {
        sighting.causes.sort_by_key(|rule| *rule == Rule::NoClientCert);
    }
    let (then, certificates) = (sighting.time.or(around.time), &around.certificates);
    let is_estranged = |leaf: &crate::Certificate| {
        let mut namesakes =
            certificates.iter().filter(|ca| ca.is_ca() && ca.subject_name() == leaf.issuer_name()).peekable();
        namesakes.peek().is_some() && namesakes.all(|ca| !leaf.is_issued_by(ca))
    };
    let shown = certificates.iter().find_map(|cert| match then {
        Some(then) if cert.not_after() < then => Some((Rule::Expired, cert)),
        Some(then) if cert.not_before() > then.plus_days(1) => Some((Rule::NotYetValid, cert)),
        _ => is_estranged(cert).then_some((Rule::UnknownAuthority, cert)),
    });
    if let Some((rule, cert)) = shown.filter(|(rule, _)| sighting.causes.contains(rule)) {
        sighting.causes = vec![rule];
        sighting.facts.push(Fact::new(
            "in the log",
            format!("{} from {}, valid {} to {}", cert.subject(), cert.issuer(), cert.not_before(), cert.not_after()),
        ));
    }
}

impl Sighting {
    /// The part that the certificate at fault plays, if one was refused.
    pub fn faulty_side(&self) -> Option<Usage> {
        match (self.direction, self.by_server) {
            (Direction::Own, _) => None,
            (Direction::Refusing, true) | (Direction::Refused, false) => Some(Usage::Client),
            _ => Some(Usage::Server),
        }
    }

    fn server(&self) -> String {
        let Some(url) = &self.endpoint else { return "the server".into() };
        let name = match url.port {
            2379 | 2380 | 4001 => "etcd",
            6443 | 6444 | 8443 | 16443 => "the API server",
            10250 => "the kubelet",
            _ => "the server",
        };
        format!("{name} at {}", url.address())
    }

    pub fn describe(&self, around: &Surroundings) -> LoggedFailure {
        let mut facts = self.facts.clone();
        let (server, rule) = (self.server(), self.causes[0]);
        let client = self.source.as_ref().map_or("a client".into(), |source| format!("the client at {source}"));
        let presented = around.cert.as_ref().map_or("the client's certificate".into(), |path| {
            format!("the certificate that the client presented, {}", file_name(path))
        });
        let summary = match (rule, self.faulty_side(), self.by_server) {
            (Rule::NoClientCert, Some(_), _) if self.causes.len() == 1 => {
                format!("{server} demands a client certificate, and got none")
            }
            (_, Some(Usage::Client), false) => format!("{server} refused {presented}"),
            (_, Some(Usage::Client), true) => format!("this server refused the certificate of {client}"),
            (_, Some(_), false) => format!("the client refused the certificate of {server}"),
            (_, Some(_), true) => format!("{client} refused this server's certificate"),
            (Rule::ConnectionClosed, _, true) => {
                format!("{client} closed the connection without a handshake, as a health check does")
            }
            (Rule::ConnectionClosed, ..) => format!("the connection to {server} was cut, with no certificate error"),
            (Rule::Unreachable, ..) => format!("{server} did not answer"),
            (Rule::NotPki, ..) => "something failed that has nothing to do with certificates".into(),
            (Rule::CsrMissing, ..) => "some nodes never submitted a certificate request".into(),
            _ => rule.meaning().split(". ").next().unwrap_or("").trim_end_matches('.').into(),
        };
        facts.extend(self.path.iter().map(|path| Fact::new("file", path)));
        if self.source.as_ref().is_some_and(Host::is_loopback)
            && matches!(rule, Rule::EkuMissing | Rule::UnknownAuthority | Rule::Expired)
        {
            facts.push(Fact::new("from loopback", "in etcd's log this is often its own gRPC gateway, which dials with the server certificate (--cert-file)"));
        }
        if rule == Rule::CsrMissing {
            let decoded =
                around.requests.iter().map(|request| request.subject.common_name().trim_start_matches("system:node:"));
            facts.push(Fact::new(
                "requests by",
                some_of(decoded.chain(around.requesters.iter().map(String::as_str)).collect::<BTreeSet<_>>()),
            ));
            facts.extend((!around.certificates.is_empty()).then(|| {
                Fact::new(
                    "signed by",
                    some_of(around.certificates.iter().map(|cert| cert.issuer()).collect::<BTreeSet<_>>()),
                )
            }));
        }
        if rule == Rule::ConnectionClosed && !self.by_server {
            facts.push(Fact::new("look at", "any balancer at that address: does it pass TCP through, and are its backends up? A bad certificate would have given an x509 error or a 401"));
        }
        if self.causes.len() > 1 && self.direction == Direction::Refused {
            facts.push(Fact::new(
                "who knows",
                format!(
                    "only the refuser logs the reason: add the log of {}",
                    if self.by_server { &client } else { &server }
                ),
            ));
        }
        let known_from = Some(self.known_from.to_string()).filter(|source| !source.is_empty());
        LoggedFailure {
            summary,
            count: self.count,
            quotes: self.quotes.clone(),
            facts,
            known_from,
            next: self.next_command(around),
        }
    }

    fn next_command(&self, around: &Surroundings) -> Option<String> {
        let is_of_etcd = self.endpoint.as_ref().is_some_and(|url| matches!(url.port, 2379 | 2380));
        let files = match is_of_etcd {
            true => vec![("--cacert", &around.cacert), ("--cert", &around.cert), ("--key", &around.key)],
            false => vec![("--kubeconfig", &around.kubeconfig)],
        };
        let flags: String = files
            .into_iter()
            .filter_map(|(flag, path)| Some(format!(" {flag} {}", shell_word(path.as_ref()?))))
            .collect();
        Some(match (self.causes[0], &self.endpoint) {
            (Rule::NotPki | Rule::ClockSkew, _) => return None,
            (Rule::ConnectionClosed, _) if self.by_server => return None,
            (Rule::BootstrapToken, _) => "kubeadm token list".into(),
            (Rule::CsrPending, _) => "kubepki csr".into(),
            (Rule::CsrMissing, _) => {
                let absent = self
                    .facts
                    .iter()
                    .find(|fact| fact.label == "no request from")
                    .map(|fact| fact.value.replace(' ', ""));
                format!(
                    "kubepki csr{}",
                    absent.map(|nodes| format!(" --expect {}", shell_word(&nodes))).unwrap_or_default()
                )
            }
            (_, Some(url)) if self.path.is_none() => format!("kubepki probe {}{flags}", shell_word(&url.to_string())),
            _ => "kubepki check".into(),
        })
    }
}
