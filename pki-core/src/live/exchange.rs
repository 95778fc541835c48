//! One connection, one handshake, one request, and a record of how far it got.

use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use rustls::{AlertDescription, ClientConnection, StreamOwned};

use super::etcd;
use super::socket::{NoConnection, Socket, Via};
use super::tls::{self, Pair, Recorder, Seen};
use crate::Time;
use crate::config::url::Url;
use crate::x509::{Certificate, Go, Host, Rejection, Usage, Verifier};

const MAX_REPLY_BYTES: u64 = 256 << 20;

/// How to reach a server, and as whom.
#[derive(Clone)]
pub(super) struct Dialler<'a> {
    pub via: Via<'a>,
    pub url: Url,
    /// The name to ask for and to verify.
    pub name: Host,
    /// `None` accepts any server.
    pub roots: Option<Vec<Certificate>>,
    pub pair: Option<Pair>,
    /// The value of an `Authorization` header.
    pub authorization: Option<String>,
    pub go: Go,
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    NoConnection(NoConnection),
    Silent,
    Closed,
    /// It answered, but not in the protocol expected. Holds its first bytes.
    Foreign(Vec<u8>),
    Alert(AlertDescription),
    /// This end gave up. Holds why.
    Incompatible(String),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Exchange {
    pub addresses: Option<(IpAddr, SocketAddr)>,
    pub version: Option<&'static str>,
    pub seen: Seen,
    /// What Go would hold against the server's certificate.
    pub rejections: Vec<Rejection>,
    pub has_shaken_hands: bool,
    pub stop: Option<Stop>,
    pub status: u16,
    pub body: Vec<u8>,
}

impl<'a> Dialler<'a> {
    pub fn new(via: Via<'a>, url: Url, timeout: Duration) -> Dialler<'a> {
        Dialler {
            via,
            name: url.host.clone(),
            url,
            roots: None,
            pair: None,
            authorization: None,
            go: Go::ASSUMED,
            timeout,
        }
    }

    pub fn get(&self, path: &str) -> Exchange {
        self.request("GET", path, "", b"")
    }

    /// Asks for the server's version, over gRPC if the port speaks nothing else.
    pub fn greet(&self) -> Exchange {
        let exchange = self.get("/version");
        let is_admitted = exchange.has_shaken_hands || !self.url.tls;
        if !is_admitted || !matches!(exchange.stop, Some(Stop::Closed | Stop::Foreign(_))) {
            return exchange;
        }
        // The certificate has been judged already.
        match etcd::status(&Dialler { roots: None, ..self.clone() }) {
            Ok(status) => {
                let body = serde_json::json!({ "etcdserver": status.version }).to_string().into_bytes();
                Exchange { stop: None, status: 200, body, ..exchange }
            }
            Err(_) => exchange,
        }
    }

    /// `headers` are whole lines. HTTP/1.0 spares the reader chunked replies.
    pub fn request(&self, method: &str, path: &str, headers: &str, body: &[u8]) -> Exchange {
        let mut exchange = Exchange::default();
        let mut socket = match Socket::open(self.via, &self.url.host, self.url.port, Instant::now() + self.timeout) {
            Ok(socket) => socket,
            Err(why) => return Exchange { stop: Some(Stop::NoConnection(why)), ..exchange },
        };
        exchange.addresses = socket.addresses();
        let message = |may_sign_in: bool| {
            let secret = self
                .authorization
                .as_ref()
                .filter(|value| may_sign_in && !value.contains(['\r', '\n']))
                .map(|value| format!("Authorization: {value}\r\n"));
            let host = self.name.with_port(self.url.port);
            let head = format!(
                "{method} {path} HTTP/1.0\r\nHost: {host}\r\nUser-Agent: kubepki\r\n{}{headers}Content-Length: {}\r\n\r\n",
                secret.unwrap_or_default(),
                body.len()
            );
            [head.as_bytes(), body].concat()
        };
        let outcome = if self.url.tls {
            self.over_tls(&mut socket, &mut exchange, message)
        } else {
            exchange.converse(&mut socket, &message(false))
        };
        exchange.stop =
            outcome.err().map(|why| match why.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
                Some(rustls::Error::AlertReceived(alert)) => Stop::Alert(*alert),
                Some(rustls::Error::InvalidMessage(_) | rustls::Error::InappropriateMessage { .. }) => {
                    Stop::Foreign(socket.head.clone())
                }
                Some(other) => Stop::Incompatible(other.to_string()),
                None if why.kind() == io::ErrorKind::InvalidInput => Stop::Incompatible(why.to_string()),
                None if why.kind() == io::ErrorKind::InvalidData => Stop::Foreign(socket.head.clone()),
                None if why.kind() == io::ErrorKind::TimedOut => Stop::Silent,
                None if socket.tunnel_failed() => {
                    Stop::NoConnection(NoConnection::Refused("refused, or ssh forwarding is off".into()))
                }
                None => Stop::Closed,
            });
        exchange
    }

    fn over_tls(
        &self,
        socket: &mut Socket,
        exchange: &mut Exchange,
        message: impl Fn(bool) -> Vec<u8>,
    ) -> io::Result<()> {
        let (recorder, config) =
            Recorder::client(self.pair.as_ref()).map_err(|why| io::Error::new(io::ErrorKind::InvalidInput, why))?;
        let mut stream = StreamOwned::new(
            ClientConnection::new(config.into(), tls::server_name(&self.name)).map_err(io::Error::other)?,
            socket,
        );
        let mut outcome = Ok(());
        while stream.conn.is_handshaking() && outcome.is_ok() {
            outcome = stream.conn.complete_io(&mut stream.sock).map(drop);
        }
        exchange.seen = recorder.seen();
        exchange.version = stream
            .conn
            .protocol_version()
            .map(|version| if version == rustls::ProtocolVersion::TLSv1_3 { "1.3" } else { "1.2" });
        exchange.rejections = self.judge(&exchange.seen.chain);
        outcome?;
        exchange.has_shaken_hands = true;
        // Under TLS 1.3 a refusal arrives only now, on the first read.
        let is_verified = self.roots.is_some() && exchange.rejections.is_empty() && exchange.seen.is_proven;
        exchange.converse(&mut stream, &message(is_verified))
    }

    pub fn judge(&self, chain: &[Certificate]) -> Vec<Rejection> {
        let verify = |roots: &Vec<_>| {
            Verifier { roots, usage: Usage::Server, host: Some(&self.name), now: Time::now(), go: self.go }
                .verify(chain)
                .err()
        };
        self.roots.as_ref().and_then(verify).unwrap_or_default()
    }
}

impl Exchange {
    fn converse(&mut self, stream: &mut (impl Read + Write), message: &[u8]) -> io::Result<()> {
        stream.write_all(message)?;
        let mut reply = Vec::new();
        let outcome = stream.take(MAX_REPLY_BYTES).read_to_end(&mut reply);
        let status = reply.strip_prefix(b"HTTP/1.").and_then(|rest| str::from_utf8(rest.get(2..5)?).ok()?.parse().ok());
        match (status, memchr::memmem::find(&reply, b"\r\n\r\n")) {
            (Some(status), Some(end)) => (self.status, self.body) = (status, reply.split_off(end + 4)),
            (None, _) if reply.len() >= 5 && !reply.starts_with(b"HTTP/") => {
                return Err(io::ErrorKind::InvalidData.into());
            }
            _ => return Err(outcome.err().unwrap_or(io::ErrorKind::UnexpectedEof.into())),
        }
        Ok(())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body[..self.body.len().min(2_000)]).into_owned()
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Whether a server is there and speaks, whatever it thinks of this client.
    pub fn was_answered(&self) -> bool {
        self.status != 0 || !self.seen.chain.is_empty() || matches!(self.stop, Some(Stop::Alert(_) | Stop::Foreign(_)))
    }

    /// Whether it turned this client away.
    pub fn was_refused(&self) -> bool {
        self.status == 401 || !self.seen.chain.is_empty() && matches!(self.stop, Some(Stop::Alert(_) | Stop::Closed))
    }

    pub fn works(&self) -> bool {
        self.stop.is_none()
            && self.rejections.is_empty()
            && self.status != 401
            && !self.text().contains("HTTP request to an HTTPS server")
    }
}
