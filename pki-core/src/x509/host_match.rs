//! Whether a certificate is valid for a host: Go's `VerifyHostname`.

use super::cert::Certificate;
use super::go::Go;
use super::host::Host;
use crate::text;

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
        match host {
            Host::Ip(_) => self.check_address(host),
            Host::Dns(name) => self.check_dns_name(name, go),
        }
    }

    fn check_address(&self, address: &Host) -> Result<(), NameFault> {
        if self.hosts().contains(address) {
            return Ok(());
        }
        let spells_address = |name: &str| Host::parse(name) == *address;
        if self.legacy_common_name().is_some_and(spells_address) {
            Err(NameFault::CommonNameOnly)
        } else if self.dns_names().any(spells_address) {
            Err(NameFault::AddressAsDnsName)
        } else {
            Err(NameFault::Missing)
        }
    }

    fn check_dns_name(&self, name: &str, go: Go) -> Result<(), NameFault> {
        if self.dns_names().any(|pattern| covers(pattern, name, go)) {
            Ok(())
        } else if !self.legacy_common_name_matches(name) {
            Err(NameFault::Missing)
        } else if go.since(15) {
            Err(NameFault::CommonNameOnly)
        } else {
            Ok(())
        }
    }

    /// Before 1.15, Go takes the common name for a host name if there are no alternative names.
    fn legacy_common_name(&self) -> Option<&str> {
        if self.extensions().has_alt_names {
            return None;
        }
        Some(self.subject_name().common_name())
    }

    fn legacy_common_name_matches(&self, host: &str) -> bool {
        self.legacy_common_name()
            .is_some_and(|pattern| matches_pattern(pattern, host))
    }

    /// The text of Go's `HostnameError`.
    pub(super) fn host_error(&self, host: &Host, go: Go) -> String {
        if go.since(15) && self.legacy_common_name_matches(&host.to_string()) {
            let advice = if go.since(17) {
                "instead"
            } else {
                "or temporarily enable Common Name matching with GODEBUG=x509ignoreCN=0"
            };
            return format!(
                "x509: certificate relies on legacy Common Name field, use SANs {advice}"
            );
        }
        let is_same_kind = |other: &&Host| other.ip().is_some() == host.ip().is_some();
        let valid = text::join(self.hosts().iter().filter(is_same_kind), ", ");
        if !valid.is_empty() {
            return format!("x509: certificate is valid for {valid}, not {host}");
        }
        match host {
            Host::Ip(_) => format!(
                "x509: cannot validate certificate for {host} because it doesn't contain any IP SANs"
            ),
            Host::Dns(_) => {
                format!("x509: certificate is not valid for any names, but wanted to match {host}")
            }
        }
    }
}

/// Wildcards and a final dot count only between well-formed names. Other text must be equal but for case.
fn covers(pattern: &str, host: &str, go: Go) -> bool {
    let is_valid_host = has_valid_labels(host.strip_suffix('.').unwrap_or(host));
    let is_valid_pattern = match pattern {
        "*" => !go.since(23),
        _ => has_valid_labels(pattern.strip_prefix("*.").unwrap_or(pattern)),
    };
    if is_valid_host && is_valid_pattern {
        matches_pattern(pattern, host)
    } else {
        !matches!(pattern, "" | ".") && pattern.eq_ignore_ascii_case(host)
    }
}

/// Go's `matchHostnames`: a `*` stands for the whole first label, and for nothing else.
fn matches_pattern(pattern: &str, host: &str) -> bool {
    let host = host.strip_suffix('.').unwrap_or(host);
    if pattern.is_empty() || host.is_empty() {
        return false;
    }
    if pattern == "*" {
        return !host.contains('.');
    }
    if let Some(pattern_parent) = pattern.strip_prefix("*.")
        && let Some((_, host_parent)) = host.split_once('.')
    {
        return pattern_parent.eq_ignore_ascii_case(host_parent);
    }
    pattern.eq_ignore_ascii_case(host)
}

/// Go allows underscores, which are common outside the web.
fn has_valid_labels(name: &str) -> bool {
    name.as_bytes().split(|byte| *byte == b'.').all(|label| {
        !label.is_empty()
            && !label.starts_with(b"-")
            && label
                .iter()
                .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::{Template, fixtures};

    #[test]
    fn a_wildcard_stands_for_one_whole_label() {
        assert!(covers("*.k8s.test", "CP1.k8s.test.", Go(24)));
        assert!(!covers("*.k8s.test", "k8s.test", Go(24)));
        assert!(!covers("*.k8s.test", "a.cp1.k8s.test", Go(24)));
        assert!(!covers("cp*.k8s.test", "cp1.k8s.test", Go(24)));
    }

    #[test]
    fn only_an_old_go_takes_a_bare_wildcard_for_a_pattern() {
        assert!(covers("*", "etcd", Go(22)));
        assert!(!covers("*", "etcd", Go(23)));
    }

    #[test]
    fn the_common_name_counts_only_before_go_1_15_and_without_other_names() {
        let ca = fixtures::root("ca");
        let host = Host::parse("server");
        let bare = fixtures::server(&ca, &[]);
        assert_eq!(bare.check_host(&host, Go(14)), Ok(()));
        assert_eq!(
            bare.check_host(&host, Go(15)),
            Err(NameFault::CommonNameOnly)
        );
        let named = fixtures::server(&ca, &["cp1"]);
        assert_eq!(named.check_host(&host, Go(14)), Err(NameFault::Missing));
    }

    #[test]
    fn an_address_among_the_dns_names_does_not_count() {
        let mut template = Template::new("server", &[], fixtures::now(), 1);
        template.add_host(&Host::Dns("192.0.2.1".into()));
        let cert = fixtures::issue(&fixtures::root("ca"), &template);
        let address = Host::parse("192.0.2.1");
        assert_eq!(
            cert.check_host(&address, Go(24)),
            Err(NameFault::AddressAsDnsName)
        );
        assert_eq!(
            cert.host_error(&address, Go(24)),
            "x509: cannot validate certificate for 192.0.2.1 because it doesn't contain any IP SANs"
        );
    }

    #[test]
    fn the_error_lists_only_names_of_the_kind_that_was_dialled() {
        let cert = fixtures::server(&fixtures::root("ca"), &["cp1", "192.0.2.1", "localhost"]);
        assert_eq!(
            cert.host_error(&Host::parse("cp2"), Go(24)),
            "x509: certificate is valid for cp1, localhost, not cp2"
        );
    }
}
