//! Turns the record of one exchange into steps that passed or failed, and into causes.

use rustls::AlertDescription as Alert;

use super::exchange::{Dialler, Exchange, Stop};
use super::probe::ProbeStep;
use super::socket::NoConnection;
use crate::Rule::{self, *};
use crate::Time;
use crate::text::some_of;
use crate::x509::{Host, Usage, Verifier};

#[derive(Default)]
pub(super) struct Diagnosis {
    pub steps: Vec<ProbeStep>,
    /// Likeliest first.
    pub causes: Vec<Rule>,
    /// The first cause is settled.
    pub decided: bool,
}

impl Diagnosis {
    pub fn pass(&mut self, name: &str, text: impl Into<String>) {
        self.steps.push(ProbeStep { name: name.into(), passed: true, text: text.into() });
    }

    /// With one cause, the step settles it.
    pub fn fail(&mut self, name: &str, text: impl Into<String>, causes: &[Rule]) {
        self.steps.push(ProbeStep { name: name.into(), passed: false, text: text.into() });
        self.decided |= self.causes.is_empty() && causes.len() == 1;
        self.causes.extend(causes.iter().filter(|rule| !self.causes.contains(rule)).collect::<Vec<_>>());
    }

    /// `speaks_tls` asks whether a server that was dialled in plain text answers a handshake.
    pub fn of(&mut self, dialler: &Dialler, exchange: &Exchange, speaks_tls: impl FnOnce() -> bool) {
        if !self.connection(dialler, exchange) {
            return;
        }
        if !dialler.url.tls {
            return match exchange.works() {
                true => self.pass("request", format!("status {} over plain HTTP", exchange.status)),
                false if exchange.stop != Some(Stop::Silent) && speaks_tls() => {
                    self.fail("request", "the server speaks TLS, and was dialled with http://", &[SchemeMismatch])
                }
                false => self.no_handshake(exchange, "request"),
            };
        }
        if let Some(why) = &exchange.seen.unparsable {
            return self.fail("server certificate", why, &[FileMalformed]);
        }
        if exchange.seen.chain.is_empty() {
            return self.no_handshake(exchange, "TLS");
        }
        self.pass("TLS", format!("version {}", exchange.version.unwrap_or("unknown")));
        self.server(dialler, exchange);
        self.client(dialler, exchange);
    }

    fn connection(&mut self, dialler: &Dialler, exchange: &Exchange) -> bool {
        let address = dialler.url.address();
        if let (Host::Dns(name), Some((_, peer))) = (&dialler.url.host, exchange.addresses) {
            self.pass("name lookup", format!("{name} is {}", peer.ip()));
        }
        match &exchange.stop {
            Some(Stop::NoConnection(NoConnection::Lookup(why))) => {
                self.fail("name lookup", format!("{}: {why}", dialler.url.host), &[Unreachable])
            }
            Some(Stop::NoConnection(NoConnection::Refused(why))) => self.fail(
                "TCP",
                format!("{address}: {why}; nothing listens there, or a firewall rejects it"),
                &[Unreachable],
            ),
            Some(Stop::NoConnection(NoConnection::TimedOut)) => self.fail(
                "TCP",
                format!("{address}: timed out; the host is down, or a firewall drops the packets"),
                &[Unreachable],
            ),
            _ => {
                self.pass("TCP", exchange.addresses.map_or(address, |(own, peer)| format!("{peer}, from {own}")));
                return true;
            }
        }
        false
    }

    fn no_handshake(&mut self, exchange: &Exchange, step: &str) {
        let (text, causes): (String, &[Rule]) = match &exchange.stop {
            Some(Stop::Silent) => {
                ("accepted, then silent or too slow; an etcd member without quorum does that".into(), &[Unreachable])
            }
            Some(Stop::Foreign(head)) if head.starts_with(b"HTTP/") => {
                ("the server speaks plain HTTP".into(), &[SchemeMismatch])
            }
            Some(Stop::Foreign(head)) => (
                format!("the answer is not of this protocol: \"{}\"", head.escape_ascii()),
                &[SchemeMismatch, Unrecognised],
            ),
            Some(Stop::Alert(Alert::InternalError)) => (
                "internal error: the server has no usable certificate, as a kubelet whose request is pending".into(),
                &[CsrPending, KeyMismatch, FileMissing],
            ),
            Some(Stop::Alert(Alert::UnrecognisedName)) => {
                ("the server has no certificate for this name".into(), &[SanMissing])
            }
            Some(Stop::Alert(alert)) => (
                format!(
                    "no TLS version or cipher in common ({alert:?}); kubepki offers TLS 1.2 and 1.3 with ECDHE and AEAD"
                ),
                &[TlsNegotiation],
            ),
            Some(Stop::Incompatible(why)) => (why.clone(), &[TlsNegotiation]),
            _ => ("closed at once, as by a balancer that has no backend".into(), &[ConnectionClosed]),
        };
        self.fail(step, text, causes);
    }

    fn server(&mut self, dialler: &Dialler, exchange: &Exchange) {
        let leaf = &exchange.seen.chain[0];
        for rejection in &exchange.rejections {
            let (rule, _) = rejection.rule();
            let step = if matches!(rule, SanMissing | CnOnly) { "server name" } else { "server certificate" };
            self.fail(step, format!("{}: {}", leaf.subject(), rejection.go_error(dialler.go, Time::now())), &[rule]);
        }
        if exchange.has_shaken_hands
            && !exchange.seen.is_proven
            && leaf.public_key().rsa_bits().is_none_or(|bits| bits >= 2048)
        {
            self.fail("server certificate", "the server does not hold this certificate's key", &[KeyMismatch]);
        } else if exchange.rejections.is_empty() {
            let verified = if dialler.roots.is_some() { "" } else { ", not verified" };
            self.pass(
                "server certificate",
                format!(
                    "{} from {}, expires {}{verified}",
                    leaf.subject(),
                    leaf.issuer(),
                    leaf.not_after().relative_to(Time::now())
                ),
            );
            self.pass("server name", format!("valid for {}", some_of(leaf.hosts())));
        }
    }

    fn client(&mut self, dialler: &Dialler, exchange: &Exchange) {
        let asked = exchange.seen.asked_for.as_ref();
        self.pass(
            "asks for",
            asked.map_or("no client certificate".into(), |names| {
                format!("a certificate from {}", if names.is_empty() { "any CA".into() } else { some_of(names) })
            }),
        );
        let leaf = dialler.pair.as_ref().and_then(|(chain, _)| chain.first()).filter(|_| asked.is_some());
        let reaction = match &exchange.stop {
            None if exchange.status == 401 => "401 Unauthorized".into(),
            Some(Stop::Alert(alert)) => format!("the alert {alert:?}"),
            Some(Stop::Closed) => "closing the connection after the handshake".into(),
            Some(_) => return self.no_handshake(exchange, "server's reaction"),
            None => {
                leaf.into_iter().for_each(|leaf| {
                    self.pass("client certificate", format!("{} from {}", leaf.subject(), leaf.issuer()))
                });
                return self.pass("server's reaction", "accepted");
            }
        };
        let known = self.causes.len();
        if leaf.is_some() {
            self.own_faults(dialler, exchange);
        }
        let is_unlisted = exchange
            .addresses
            .zip(leaf)
            .is_none_or(|((own, _), leaf)| !leaf.hosts().is_empty() && !leaf.hosts().contains(&Host::Ip(own)));
        let (why, causes): (&str, &[Rule]) = match (&exchange.stop, leaf) {
            _ if self.causes.len() > known => ("", &[]),
            (None, None)
                if dialler.authorization.is_some() && dialler.roots.is_some() && exchange.rejections.is_empty() =>
            {
                (": it does not accept the token", &[SaKeyMismatch, BootstrapToken, Expired])
            }
            (None, None) if dialler.authorization.is_some() => {
                (": the token was withheld, since the server is not verified", &[])
            }
            (_, None) if asked.is_some() => (": no certificate was given", &[NoClientCert]),
            (_, None) => ("", &[ConnectionClosed]),
            (Some(Stop::Closed), _) if is_unlisted && dialler.url.port != 2379 => (
                ": etcd does that to a peer whose certificate lacks its address, and to a revoked one",
                &[PeerIpNotInSan, Revoked],
            ),
            (Some(Stop::Closed), _) => {
                (": etcd does that to a certificate on its revocation list", &[Revoked, ConnectionClosed])
            }
            (Some(Stop::Alert(Alert::UnknownCA)), _) => (": it trusts another CA of the same name", &[CaMismatch]),
            (Some(Stop::Alert(Alert::CertificateExpired)), _) => {
                (": its clock, or its copy of the CA, disagrees about the dates", &[NotYetValid, Expired])
            }
            (Some(_), _) => (
                ": the certificate is sound, so its name is not allowed, or the server trusts another CA of that name",
                &[NameNotAllowed, CaMismatch, StaleCert],
            ),
            (None, _) => (
                ": it trusts another CA of that name, or takes this certificate only from its front proxy",
                &[CaMismatch, StaleCert, NameNotAllowed],
            ),
        };
        self.fail("server's reaction", format!("refused, by {reaction}{why}"), causes);
    }

    /// The server's CAs are taken to be this end's, where their names agree.
    fn own_faults(&mut self, dialler: &Dialler, exchange: &Exchange) {
        let Some((chain, _)) = &dialler.pair else { return };
        let asked = exchange.seen.asked_for.as_deref().unwrap_or_default();
        if !asked.is_empty()
            && !chain.iter().any(|cert| asked.contains(cert.issuer_name()) || asked.contains(cert.subject_name()))
        {
            self.fail(
                "client certificate",
                format!("it is from {}, which the server does not ask for", chain[0].issuer()),
                &[UnknownAuthority],
            );
        }
        let is_issuer = |ca: &&crate::Certificate| chain.iter().any(|cert| cert.issuer_name() == ca.subject_name());
        let roots: Vec<_> = dialler.roots.iter().flatten().filter(is_issuer).cloned().collect();
        let verifier = Verifier {
            roots: if roots.is_empty() { &chain[..1] } else { &roots },
            usage: Usage::Client,
            host: None,
            now: Time::now(),
            go: dialler.go,
        };
        for rejection in verifier.verify(chain).err().unwrap_or_default() {
            self.fail(
                "client certificate",
                format!("{}: {}", chain[0].subject(), rejection.go_error(dialler.go, Time::now())),
                &[rejection.rule().0],
            );
        }
    }
}
