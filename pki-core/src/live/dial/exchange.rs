//! The record of one connection, one handshake and one request: how far they got.

use std::io::{self, ErrorKind, Read, Write};

use rustls::AlertDescription;

use super::socket::{ConnectError, SocketEnds};
use super::tls::Handshake;
use crate::x509::Rejection;

pub(crate) const MAX_REPLY_BYTES: usize = 256 << 20;
/// How much of a body [`Exchange::text`] gives.
const TEXT_BYTES: usize = 2_000;

/// Why an exchange ended without a reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ExchangeError {
    Connect(ConnectError),
    /// The server accepted the connection, and then time ran out.
    TimedOut,
    Closed,
    /// The server answered, but not in the protocol expected. Holds its first bytes.
    WrongProtocol(Vec<u8>),
    Alert(AlertDescription),
    /// This end gave up. Holds why.
    Incompatible(String),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Exchange {
    pub ends: Option<SocketEnds>,
    pub tls_version: Option<&'static str>,
    pub handshake: Handshake,
    /// What Go would hold against the server's certificate.
    pub rejections: Vec<Rejection>,
    pub is_handshake_complete: bool,
    pub error: Option<ExchangeError>,
    /// The HTTP status, or 0 if there was no reply.
    pub status: u16,
    pub body: Vec<u8>,
}

impl Exchange {
    /// Sends `request`, and takes all that follows as the reply.
    pub(super) fn send(
        &mut self,
        stream: &mut (impl Read + Write),
        request: &[u8],
    ) -> io::Result<()> {
        stream.write_all(request)?;
        let mut reply = Vec::new();
        let read = stream.take(MAX_REPLY_BYTES as u64).read_to_end(&mut reply);
        // A reply counts even if the connection then broke: many servers close without ending TLS.
        if let Some(status) = status_code(&reply)
            && let Some(end_of_head) = memchr::memmem::find(&reply, b"\r\n\r\n")
        {
            self.status = status;
            self.body = reply.split_off(end_of_head + 4);
            return Ok(());
        }
        if reply.len() >= 5 && !reply.starts_with(b"HTTP/") {
            return Err(ErrorKind::InvalidData.into());
        }
        read?;
        Err(ErrorKind::UnexpectedEof.into())
    }

    /// The start of the body.
    pub fn text(&self) -> String {
        let length = self.body.len().min(TEXT_BYTES);
        String::from_utf8_lossy(&self.body[..length]).into_owned()
    }

    /// Null if the body is not JSON.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Whether a server is there and speaks, whatever it thinks of this client.
    pub fn was_answered(&self) -> bool {
        self.status != 0
            || !self.handshake.chain.is_empty()
            || matches!(
                self.error,
                Some(ExchangeError::Alert(_) | ExchangeError::WrongProtocol(_))
            )
    }

    /// Whether the server turned this client away.
    pub fn was_refused(&self) -> bool {
        let has_hung_up = matches!(
            self.error,
            Some(ExchangeError::Alert(_) | ExchangeError::Closed)
        );
        self.status == 401 || (has_hung_up && !self.handshake.chain.is_empty())
    }

    /// Whether both ends accepted each other.
    pub fn works(&self) -> bool {
        self.error.is_none()
            && self.rejections.is_empty()
            && self.status != 401
            && !self.text().contains("HTTP request to an HTTPS server")
    }
}

/// The code in a status line such as `HTTP/1.1 200 OK`.
fn status_code(reply: &[u8]) -> Option<u16> {
    let digits = reply.strip_prefix(b"HTTP/1.")?.get(2..5)?;
    str::from_utf8(digits).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Drops the request, and reads as these bytes.
    struct CannedReply(&'static [u8]);

    impl Read for CannedReply {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(buffer)
        }
    }

    impl Write for CannedReply {
        fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
            Ok(buffer.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    fn receive(reply: &'static str) -> Result<Exchange, ErrorKind> {
        let mut exchange = Exchange::default();
        match exchange.send(&mut CannedReply(reply.as_bytes()), b"") {
            Ok(()) => Ok(exchange),
            Err(error) => Err(error.kind()),
        }
    }

    #[test]
    fn a_reply_gives_its_status_and_body() {
        let exchange = receive("HTTP/1.0 200 OK\r\nA: b\r\n\r\n{\"health\":\"true\"}").unwrap();
        assert_eq!(exchange.status, 200);
        assert_eq!(exchange.json()["health"], "true");
        assert!(exchange.works());
    }

    #[test]
    fn another_protocol_is_told_from_a_reply_that_is_cut_short() {
        assert_eq!(receive("SSH-2.0-x\r\n").err(), Some(ErrorKind::InvalidData));
        for cut in ["", "HTT", "HTTP/1.1 200 OK\r\n"] {
            assert_eq!(receive(cut).err(), Some(ErrorKind::UnexpectedEof));
        }
    }

    #[test]
    fn only_401_is_a_refusal_of_the_certificate() {
        let unauthorized = receive("HTTP/1.1 401 Unauthorized\r\n\r\n").unwrap();
        assert!(unauthorized.was_refused() && !unauthorized.works());
        let forbidden = receive("HTTP/1.1 403 Forbidden\r\n\r\n").unwrap();
        assert!(!forbidden.was_refused() && forbidden.works());
    }

    #[test]
    fn gos_answer_to_plain_text_on_a_tls_port_does_not_work() {
        let reply =
            "HTTP/1.0 400 Bad Request\r\n\r\nClient sent an HTTP request to an HTTPS server.";
        let exchange = receive(reply).unwrap();
        assert!(exchange.was_answered() && !exchange.works());
    }
}
