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
        Url {
            tls: true,
            host,
            port,
        }
    }

    /// Text without a scheme means TLS. Other schemes, such as `unix`, give `None`.
    pub fn parse(text: &str) -> Option<Url> {
        let text = text.trim();
        let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
        let tls = match scheme.to_ascii_lowercase().as_str() {
            "https" => true,
            "http" => false,
            _ => return None,
        };
        let authority = rest.split(['/', '?', '#']).next()?;
        let without_user = authority.rsplit('@').next()?;
        let (host, port) = host_and_port(without_user)?;
        let default_port = if tls { 443 } else { 80 };
        Some(Url {
            tls,
            host,
            port: port.unwrap_or(default_port),
        })
    }

    /// `host:port`.
    pub fn address(&self) -> String {
        self.host.with_port(self.port)
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "https" } else { "http" };
        write!(f, "{scheme}://{}", self.address())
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
    let host = match host {
        "" | "*" => Host::parse("0.0.0.0"),
        _ => Host::parse(host),
    };
    Some((host, port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_scheme_host_and_port_are_kept() {
        for (text, expected) in [
            (" HTTP://e1/path?a=b:1 ", "http://e1:80"),
            ("e1", "https://e1:443"),
            ("https://bob:p@ss@e1:2379#top", "https://e1:2379"),
            ("https://[fd00::1]:2379", "https://[fd00::1]:2379"),
            ("fd00::1", "https://[fd00::1]:443"),
            (":2379", "https://0.0.0.0:2379"),
        ] {
            assert_eq!(Url::parse(text).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn what_is_no_tcp_address_is_refused() {
        for text in [
            "",
            "https://",
            "unix://etcd:2379",
            "e1:port",
            "e1:65536",
            "e 1:2379",
        ] {
            assert_eq!(Url::parse(text), None, "{text}");
        }
    }
}
