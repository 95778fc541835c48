//! The part of a URL that decides where a connection goes.

use std::fmt;

use crate::x509::Host;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Url {
    pub tls: bool,
    pub host: Host,
    pub port: u16,
}

impl Url {
    pub fn https(host: Host, port: u16) -> Url {
        Url { tls: true, host, port }
    }

    /// Text without a scheme means TLS. Other schemes, such as `unix`, give `None`.
    pub fn parse(text: &str) -> Option<Url> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("https", text.trim()));
        let tls = match scheme.to_ascii_lowercase().as_str() {
            "https" => true,
            "http" => false,
            _ => return None,
        };
        let (host, port) = host_and_port(rest.split(['/', '?', '#']).next()?.rsplit('@').next()?)?;
        Some(Url { tls, host, port: port.unwrap_or(if tls { 443 } else { 80 }) })
    }

    pub fn address(&self) -> String {
        self.host.with_port(self.port)
    }
}

/// `host`, `host:port`, `[v6]:port` or a bare IPv6 address. An empty host, or `*`, means every address.
pub(crate) fn host_and_port(text: &str) -> Option<(Host, Option<u16>)> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if Host::parse(text).ip().is_none() => (host, Some(port.parse().ok()?)),
        _ => (text, None),
    };
    if text.is_empty() || host.contains(char::is_whitespace) {
        return None;
    }
    Some((Host::parse(if matches!(host, "" | "*") { "0.0.0.0" } else { host }), port))
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.tls { "https" } else { "http" }, self.address())
    }
}
