//! Host names and addresses.

use std::fmt;
use std::net::IpAddr;

/// What a client dials, or what a certificate's alternative names hold.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Host {
    Dns(String),
    Ip(IpAddr),
}

impl Host {
    pub fn parse(text: &str) -> Host {
        let in_brackets = text
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'));
        match in_brackets.unwrap_or(text).parse::<IpAddr>() {
            Ok(ip) => Host::Ip(ip.to_canonical()),
            Err(_) => Host::Dns(text.to_string()),
        }
    }

    pub fn ip(&self) -> Option<IpAddr> {
        match self {
            Host::Ip(ip) => Some(*ip),
            Host::Dns(_) => None,
        }
    }

    /// Whether a client could dial it. An unexpanded `$(POD_IP)` is no name.
    pub fn is_valid(&self) -> bool {
        let Host::Dns(name) = self else { return true };
        !name.is_empty()
            && name.len() <= 253
            && !name.starts_with(['.', '-'])
            && name
                .trim_start_matches("*.")
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
    }

    pub fn is_unspecified(&self) -> bool {
        self.ip().is_some_and(|ip| ip.is_unspecified())
    }

    /// Whether dialling this reaches the same machine, whatever its hosts file says.
    pub fn is_loopback(&self) -> bool {
        match self {
            Host::Ip(ip) => ip.is_loopback() || ip.is_unspecified(),
            Host::Dns(name) => name.eq_ignore_ascii_case("localhost"),
        }
    }

    pub fn with_port(&self, port: u16) -> String {
        match self {
            Host::Ip(IpAddr::V6(ip)) => format!("[{ip}]:{port}"),
            other => format!("{other}:{port}"),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Host::Dns(name) => f.write_str(name),
            Host::Ip(ip) => ip.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_has_one_form() {
        assert_eq!(Host::parse("[fd00:0::1]").to_string(), "fd00::1");
        assert_eq!(Host::parse("::ffff:192.0.2.1").to_string(), "192.0.2.1");
        assert_eq!(Host::parse("192.0.2.300"), Host::Dns("192.0.2.300".into()));
    }

    #[test]
    fn only_ipv6_needs_brackets_before_a_port() {
        assert_eq!(Host::parse("fd00::1").with_port(443), "[fd00::1]:443");
        assert_eq!(Host::parse("192.0.2.1").with_port(443), "192.0.2.1:443");
    }

    #[test]
    fn an_unexpanded_variable_is_no_name() {
        assert!(Host::parse("*.etcd_1.example").is_valid());
        for text in ["$(POD_IP)", "", "-a", ".a", "a b"] {
            assert!(!Host::parse(text).is_valid(), "{text}");
        }
    }

    #[test]
    fn the_unspecified_address_leads_to_loopback() {
        for text in ["LocalHost", "127.0.0.2", "::1", "0.0.0.0"] {
            assert!(Host::parse(text).is_loopback(), "{text}");
        }
        assert!(!Host::parse("localhost.example").is_loopback());
    }
}
