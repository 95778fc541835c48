//! Host names and addresses, and Go's `VerifyHostname`.

use std::fmt;
use std::net::IpAddr;

use super::{Certificate, Go};
use crate::text::join;

/// What a client dials, or what a certificate's alternative names hold.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Host {
    Dns(String),
    Ip(IpAddr),
}

impl Host {
    pub fn parse(text: &str) -> Host {
        let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        bare.parse::<IpAddr>().map_or_else(|_| Host::Dns(text.to_string()), |ip| Host::Ip(ip.to_canonical()))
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
            && name.trim_start_matches("*.").chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
    }

    pub fn is_unspecified(&self) -> bool {
        self.ip().is_some_and(|ip| ip.is_unspecified())
    }

    /// Whether dialling this reaches the dialler's own machine, whatever its hosts file says.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NameFault {
    Missing,
    /// The certificate has no alternative names, and its common name is the host.
    CommonNameOnly,
    /// The address is there, but as a DNS name.
    AddressAsDnsName,
}

impl Certificate {
    pub(crate) fn check_host(&self, host: &Host, go: Go) -> Result<(), NameFault> {
        let common_name = self.subject_name().common_name();
        let legacy = !self.extensions().has_alt_names;
        match host {
            Host::Ip(_) if self.hosts().contains(host) => Ok(()),
            Host::Ip(_) if legacy && Host::parse(common_name) == *host => Err(NameFault::CommonNameOnly),
            Host::Ip(_) if self.dns_names().any(|name| Host::parse(name) == *host) => Err(NameFault::AddressAsDnsName),
            Host::Dns(name) if self.dns_names().any(|pattern| covers(pattern, name, go)) => Ok(()),
            Host::Dns(name) if legacy && matches_pattern(common_name, name) => {
                if go.since(15) {
                    Err(NameFault::CommonNameOnly)
                } else {
                    Ok(())
                }
            }
            _ => Err(NameFault::Missing),
        }
    }

    /// Go's `HostnameError`.
    pub(super) fn host_error(&self, host: &Host, go: Go) -> String {
        let legacy = !self.extensions().has_alt_names;
        if legacy && go.since(15) && matches_pattern(self.subject_name().common_name(), &host.to_string()) {
            let advice = if go.since(17) {
                "instead"
            } else {
                "or temporarily enable Common Name matching with GODEBUG=x509ignoreCN=0"
            };
            return format!("x509: certificate relies on legacy Common Name field, use SANs {advice}");
        }
        let valid = join(self.hosts().iter().filter(|own| own.ip().is_some() == host.ip().is_some()), ", ");
        match host {
            _ if !valid.is_empty() => format!("x509: certificate is valid for {valid}, not {host}"),
            Host::Ip(_) => {
                format!("x509: cannot validate certificate for {host} because it doesn't contain any IP SANs")
            }
            Host::Dns(_) => format!("x509: certificate is not valid for any names, but wanted to match {host}"),
        }
    }
}

fn covers(pattern: &str, host: &str, go: Go) -> bool {
    if is_valid(host.strip_suffix('.').unwrap_or(host), false)
        && (is_valid(pattern, true) || pattern == "*" && !go.since(23))
    {
        return matches_pattern(pattern, host);
    }
    !matches!(pattern, "" | ".") && pattern.eq_ignore_ascii_case(host)
}

fn matches_pattern(pattern: &str, host: &str) -> bool {
    let host = host.strip_suffix('.').unwrap_or(host);
    if pattern.is_empty() || host.is_empty() {
        return false;
    }
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(parent), Some((_, own_parent))) => parent.eq_ignore_ascii_case(own_parent),
        _ => pattern.eq_ignore_ascii_case(host) || pattern == "*" && !host.contains('.'),
    }
}

/// Go allows underscores, which are common outside the web.
fn is_valid(name: &str, is_pattern: bool) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_')
    };
    name.strip_prefix("*.").filter(|_| is_pattern).unwrap_or(name).split('.').all(is_label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_old_go_takes_a_bare_wildcard_for_a_pattern() {
        assert_eq!([19, 26].map(|minor| covers("*", "etcd", Go(minor))), [true, false]);
    }
}
