//! Makes one request on a new connection, and records each step of it.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use rustls::{ClientConnection, ProtocolVersion, StreamOwned};

use super::exchange::{Exchange, ExchangeError};
use super::socket::{ConnectError, Socket, Via};
use super::tls::{self, ClientCert, Recorder};
use crate::config::url::Url;
use crate::time::Time;
use crate::x509::{Certificate, Go, Host, Rejection, Usage, Verifier};

/// How to reach a server, and as whom.
#[derive(Clone)]
pub(crate) struct Dialler<'a> {
    pub via: Via<'a>,
    pub url: Url,
    /// The name to ask for and to verify.
    pub server_name: Host,
    /// `None` accepts any server.
    pub roots: Option<Vec<Certificate>>,
    pub cert: Option<ClientCert>,
    /// The value of an `Authorization` header. Only a verified server gets it.
    pub authorization: Option<String>,
    pub go: Go,
    pub timeout: Duration,
}

struct HttpRequest<'a> {
    method: &'a str,
    path: &'a str,
    /// Whole lines.
    headers: &'a str,
    body: &'a [u8],
}

impl<'a> Dialler<'a> {
    /// It presents nothing and verifies nothing.
    pub fn new(via: Via<'a>, url: Url, timeout: Duration) -> Dialler<'a> {
        Dialler {
            via,
            server_name: url.host.clone(),
            url,
            roots: None,
            cert: None,
            authorization: None,
            go: Go::ASSUMED,
            timeout,
        }
    }

    pub fn presenting(&self, cert: Option<ClientCert>) -> Dialler<'a> {
        Dialler {
            cert,
            ..self.clone()
        }
    }

    pub fn with_timeout(&self, timeout: Duration) -> Dialler<'a> {
        Dialler {
            timeout,
            ..self.clone()
        }
    }

    pub fn get(&self, path: &str) -> Exchange {
        self.exchange(&HttpRequest {
            method: "GET",
            path,
            headers: "",
            body: b"",
        })
    }

    /// `headers` are whole lines.
    pub fn post(&self, path: &str, headers: &str, body: &[u8]) -> Exchange {
        self.exchange(&HttpRequest {
            method: "POST",
            path,
            headers,
            body,
        })
    }

    pub fn open_socket(&self) -> Result<Socket, ConnectError> {
        let deadline = Instant::now() + self.timeout;
        Socket::open(self.via, &self.url.host, self.url.port, deadline)
    }

    /// What Go would hold against a server that presents `chain`.
    pub fn verify(&self, chain: &[Certificate]) -> Vec<Rejection> {
        let Some(roots) = &self.roots else {
            return Vec::new();
        };
        let verifier = Verifier {
            roots,
            usage: Usage::Server,
            host: Some(&self.server_name),
            now: Time::now(),
            go: self.go,
        };
        verifier.verify(chain).err().unwrap_or_default()
    }

    fn exchange(&self, request: &HttpRequest) -> Exchange {
        let mut exchange = Exchange::default();
        let mut socket = match self.open_socket() {
            Ok(socket) => socket,
            Err(why) => {
                exchange.error = Some(ExchangeError::Connect(why));
                return exchange;
            }
        };
        exchange.ends = socket.ends();
        let outcome = if self.url.tls {
            self.send_over_tls(request, &mut socket, &mut exchange)
        } else {
            exchange.send(&mut socket, &self.encode(request, None))
        };
        if let Err(error) = outcome {
            exchange.error = Some(classify(&error, &mut socket));
        }
        exchange
    }

    fn send_over_tls(
        &self,
        request: &HttpRequest,
        socket: &mut Socket,
        exchange: &mut Exchange,
    ) -> io::Result<()> {
        let (recorder, config) = Recorder::with_config(self.cert.as_ref())
            .map_err(|why| io::Error::new(ErrorKind::InvalidInput, why))?;
        let connection = ClientConnection::new(config.into(), tls::server_name(&self.server_name))
            .map_err(io::Error::other)?;
        let mut stream = StreamOwned::new(connection, socket);
        let outcome = finish_handshake(&mut stream.conn, stream.sock);
        // A handshake that failed may still have shown the server's certificate.
        exchange.handshake = recorder.handshake();
        exchange.tls_version = match stream.conn.protocol_version() {
            Some(ProtocolVersion::TLSv1_3) => Some("1.3"),
            Some(_) => Some("1.2"),
            None => None,
        };
        exchange.rejections = self.verify(&exchange.handshake.chain);
        outcome?;
        exchange.is_handshake_complete = true;

        let is_verified = self.roots.is_some()
            && exchange.rejections.is_empty()
            && exchange.handshake.is_key_proven;
        let authorization = if is_verified {
            self.authorization.as_deref()
        } else {
            None
        };
        // Under TLS 1.3 a refusal arrives only now, on the first read.
        exchange.send(&mut stream, &self.encode(request, authorization))
    }

    /// In HTTP/1.0, so that the reply is not chunked.
    fn encode(&self, request: &HttpRequest, authorization: Option<&str>) -> Vec<u8> {
        let HttpRequest {
            method,
            path,
            headers,
            body,
        } = request;
        let host = self.server_name.with_port(self.url.port);
        let mut head =
            format!("{method} {path} HTTP/1.0\r\nHost: {host}\r\nUser-Agent: kubepki\r\n");
        if let Some(value) = authorization
            && !value.contains(['\r', '\n'])
        {
            head += &format!("Authorization: {value}\r\n");
        }
        head += &format!("{headers}Content-Length: {}\r\n\r\n", body.len());
        [head.as_bytes(), body].concat()
    }
}

fn finish_handshake(connection: &mut ClientConnection, socket: &mut Socket) -> io::Result<()> {
    while connection.is_handshaking() {
        connection.complete_io(socket)?;
    }
    Ok(())
}

fn classify(error: &io::Error, socket: &mut Socket) -> ExchangeError {
    if let Some(inner) = error.get_ref()
        && let Some(tls_error) = inner.downcast_ref::<rustls::Error>()
    {
        return match tls_error {
            rustls::Error::AlertReceived(alert) => ExchangeError::Alert(*alert),
            rustls::Error::InvalidMessage(_) | rustls::Error::InappropriateMessage { .. } => {
                ExchangeError::WrongProtocol(socket.first_bytes.clone())
            }
            other => ExchangeError::Incompatible(other.to_string()),
        };
    }
    match error.kind() {
        ErrorKind::InvalidInput => ExchangeError::Incompatible(error.to_string()),
        ErrorKind::InvalidData => ExchangeError::WrongProtocol(socket.first_bytes.clone()),
        ErrorKind::TimedOut => ExchangeError::TimedOut,
        _ if socket.tunnel_failed() => {
            let why = "refused, or ssh forwarding is off";
            ExchangeError::Connect(ConnectError::Refused(why.into()))
        }
        _ => ExchangeError::Closed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(authorization: &str) -> String {
        let url = Url::parse("https://api.test:6443").unwrap();
        let dialler = Dialler::new(Via::Here, url, Duration::ZERO);
        let request = HttpRequest {
            method: "POST",
            path: "/p",
            headers: "A: b\r\n",
            body: b"{}",
        };
        String::from_utf8(dialler.encode(&request, Some(authorization))).unwrap()
    }

    #[test]
    fn a_request_is_written_in_http_1_0() {
        assert_eq!(
            encoded("Bearer t"),
            "POST /p HTTP/1.0\r\nHost: api.test:6443\r\nUser-Agent: kubepki\r\n\
             Authorization: Bearer t\r\nA: b\r\nContent-Length: 2\r\n\r\n{}"
        );
    }

    #[test]
    fn a_token_with_a_line_break_is_left_out() {
        assert!(!encoded("Bearer t\nX: y").contains("Bearer"));
    }
}
