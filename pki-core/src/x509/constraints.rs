//! Name constraints (RFC 5280, 4.2.1.10) on host names and addresses. Errors are Go's.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use super::der::{self, Der};
use super::general_name;
use super::go::Go;
use super::host::Host;
use crate::text;

const INVALID: &str = "x509: invalid NameConstraints extension";
const NOT_AUTHORIZED: &str =
    "x509: a root or intermediate certificate is not authorized to sign for this name";

#[derive(Debug, Default)]
pub(super) struct NameConstraints {
    permitted: Vec<Subtree>,
    excluded: Vec<Subtree>,
    /// One constraint is on a kind of name that Go does not know.
    pub has_unknown_kind: bool,
    /// The tags of the constraints on e-mail addresses and URIs, which kubepki does not evaluate.
    unevaluated_tags: BTreeSet<u8>,
}

#[derive(Debug)]
enum Subtree {
    /// With a leading dot, only the names below the domain.
    Domain(String),
    Network {
        base: IpAddr,
        prefix_length: u32,
    },
}

impl NameConstraints {
    pub fn parse(mut value: Der) -> Result<Self, String> {
        let mut lists = value.sequence().ok_or(INVALID)?;
        let permitted = lists.bytes(der::constructed(0)).unwrap_or_default();
        let excluded = lists.bytes(der::constructed(1)).unwrap_or_default();
        if !value.is_empty() || !lists.is_empty() {
            return Err(INVALID.into());
        }
        if permitted.is_empty() && excluded.is_empty() {
            return Err("x509: empty name constraints extension".into());
        }
        let mut constraints = Self::default();
        constraints.permitted = constraints.read_subtrees(Der(permitted))?;
        constraints.excluded = constraints.read_subtrees(Der(excluded))?;
        Ok(constraints)
    }

    /// Returns the domains and networks, and notes which other kinds there are.
    fn read_subtrees(&mut self, mut list: Der) -> Result<Vec<Subtree>, String> {
        let mut subtrees = Vec::new();
        while !list.is_empty() {
            let mut subtree = list.sequence().ok_or(INVALID)?;
            let (tag, value) = subtree.any().ok_or(INVALID)?;
            match tag {
                general_name::DNS => subtrees.push(Subtree::parse_domain(value)?),
                general_name::IP => subtrees.push(Subtree::parse_network(value)?),
                general_name::EMAIL | general_name::URI => {
                    self.unevaluated_tags.insert(tag);
                }
                _ => self.has_unknown_kind = true,
            }
        }
        Ok(subtrees)
    }

    /// Whether one of these encoded names falls under a constraint that kubepki does not evaluate.
    pub fn cannot_judge(&self, names: &[Vec<u8>]) -> bool {
        names
            .iter()
            .any(|name| self.unevaluated_tags.contains(&name[0]))
    }

    pub fn len(&self) -> usize {
        self.permitted.len() + self.excluded.len()
    }

    /// Go's error if `host` is outside these constraints.
    pub fn violation(&self, host: &Host, go: Go) -> Option<String> {
        if let Host::Dns(name) = host
            && !has_sound_labels(name)
        {
            let error = format!("x509: cannot parse dnsName {name:?}");
            if go.since(26) {
                return Some(format!("{NOT_AUTHORIZED}: {error}"));
            }
            return Some(error);
        }
        let excluded = self.exclusion(host, go);
        let not_permitted = self.lack_of_permission(host);
        let reason = if go.since(26) {
            not_permitted.or(excluded)?
        } else {
            excluded.or(not_permitted)?
        };
        let kind = match host {
            Host::Dns(_) => "DNS name",
            Host::Ip(_) => "IP address",
        };
        Some(format!(
            "{NOT_AUTHORIZED}: {kind} {:?} {reason}",
            host.to_string()
        ))
    }

    fn exclusion(&self, host: &Host, go: Go) -> Option<String> {
        for subtree in &self.excluded {
            // From 1.26, a wildcard is excluded if any name that it stands for is.
            if subtree.contains(host) || (go.since(26) && subtree.overlaps_wildcard(host)) {
                return Some(format!(
                    "is excluded by constraint {:?}",
                    subtree.to_string()
                ));
            }
        }
        None
    }

    /// A kind of name for which nothing is permitted is not constrained at all.
    fn lack_of_permission(&self, host: &Host) -> Option<String> {
        let is_constrained = self
            .permitted
            .iter()
            .any(|subtree| subtree.is_of_kind(host));
        if !is_constrained || self.permitted.iter().any(|subtree| subtree.contains(host)) {
            return None;
        }
        Some("is not permitted by any constraint".into())
    }
}

impl Subtree {
    fn parse_domain(value: &[u8]) -> Result<Subtree, String> {
        let domain = String::from_utf8_lossy(value).into_owned();
        if !has_sound_labels(domain.strip_prefix('.').unwrap_or(&domain)) {
            return Err(format!(
                "x509: failed to parse dnsName constraint {domain:?}"
            ));
        }
        Ok(Subtree::Domain(domain))
    }

    /// An address, then a mask of the same length.
    fn parse_network(value: &[u8]) -> Result<Subtree, String> {
        let (address, mask) = value.split_at(value.len() / 2);
        let base = match general_name::decode_ip(address) {
            Some(base) if address.len() == mask.len() => base,
            _ => {
                let length = value.len();
                return Err(format!(
                    "x509: IP constraint contained value of length {length}"
                ));
            }
        };
        let mut padded_mask = [0; 16];
        padded_mask[..mask.len()].copy_from_slice(mask);
        let mask_bits = u128::from_be_bytes(padded_mask);
        let prefix_length = mask_bits.leading_ones();
        if prefix_length != mask_bits.count_ones() {
            let mask = text::hex(mask, "");
            return Err(format!("x509: IP constraint contained invalid mask {mask}"));
        }
        Ok(Subtree::Network {
            base,
            prefix_length,
        })
    }

    fn is_of_kind(&self, host: &Host) -> bool {
        matches!(
            (self, host),
            (Subtree::Domain(_), Host::Dns(_)) | (Subtree::Network { .. }, Host::Ip(_))
        )
    }

    fn contains(&self, host: &Host) -> bool {
        match (self, host) {
            (Subtree::Domain(domain), Host::Dns(name)) => is_in_domain(name, domain),
            (
                Subtree::Network {
                    base,
                    prefix_length,
                },
                Host::Ip(ip),
            ) => is_in_network(*ip, *base, *prefix_length),
            _ => false,
        }
    }

    /// Whether `host` is a wildcard that stands for this domain, among others.
    fn overlaps_wildcard(&self, host: &Host) -> bool {
        if let (Subtree::Domain(domain), Host::Dns(name)) = (self, host)
            && name.starts_with('*')
            && let Some((_, wildcard_parent)) = name.split_once('.')
            && let Some((_, domain_parent)) = domain.split_once('.')
        {
            return wildcard_parent.eq_ignore_ascii_case(domain_parent);
        }
        false
    }
}

impl fmt::Display for Subtree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Subtree::Domain(domain) => f.write_str(domain),
            Subtree::Network {
                base,
                prefix_length,
            } => write!(f, "{base}/{prefix_length}"),
        }
    }
}

fn is_in_domain(name: &str, domain: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let Some(head) = name.strip_suffix(&domain.to_ascii_lowercase()) else {
        return false;
    };
    domain.is_empty() || domain.starts_with('.') || head.is_empty() || head.ends_with('.')
}

fn is_in_network(ip: IpAddr, base: IpAddr, prefix_length: u32) -> bool {
    let shared_bits = match (ip, base) {
        (IpAddr::V4(ip), IpAddr::V4(base)) => (ip.to_bits() ^ base.to_bits()).leading_zeros(),
        (IpAddr::V6(ip), IpAddr::V6(base)) => (ip.to_bits() ^ base.to_bits()).leading_zeros(),
        _ => return false,
    };
    shared_bits >= prefix_length
}

/// Whether Go's `domainToReverseLabels` succeeds.
fn has_sound_labels(name: &str) -> bool {
    let is_sound =
        |label: &str| !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_graphic());
    name.is_empty() || name.split('.').all(is_sound)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERMITTED: u8 = der::constructed(0);
    const EXCLUDED: u8 = der::constructed(1);

    fn one_constraint(list: u8, kind: u8, value: &[u8]) -> Result<NameConstraints, String> {
        let subtree = der::encode_sequence(&[&der::encode(kind, &[value])]);
        NameConstraints::parse(Der(&der::encode_sequence(&[&der::encode(
            list,
            &[&subtree],
        )])))
    }

    fn allows(constraints: &NameConstraints, host: &str, go: Go) -> bool {
        constraints.violation(&Host::parse(host), go).is_none()
    }

    #[test]
    fn a_domain_permits_itself_and_whole_labels_below_it() {
        let constraints = one_constraint(PERMITTED, general_name::DNS, b"k8s.test").unwrap();
        assert!(allows(&constraints, "k8s.test", Go(24)));
        assert!(allows(&constraints, "cp1.K8S.test", Go(24)));
        assert!(allows(&constraints, "192.0.2.1", Go(24)));
        assert_eq!(
            constraints
                .violation(&Host::parse("myk8s.test"), Go(24))
                .unwrap(),
            format!("{NOT_AUTHORIZED}: DNS name \"myk8s.test\" is not permitted by any constraint")
        );
    }

    #[test]
    fn a_network_excludes_its_addresses() {
        let network = [192, 0, 2, 0, 255, 255, 255, 128];
        let constraints = one_constraint(EXCLUDED, general_name::IP, &network).unwrap();
        assert!(allows(&constraints, "192.0.2.128", Go(24)));
        assert_eq!(
            constraints
                .violation(&Host::parse("192.0.2.127"), Go(24))
                .unwrap(),
            format!(
                "{NOT_AUTHORIZED}: IP address \"192.0.2.127\" is excluded by constraint \"192.0.2.0/25\""
            )
        );
    }

    #[test]
    fn a_mask_has_no_holes() {
        let network = [192, 0, 2, 0, 255, 0, 255, 0];
        assert_eq!(
            one_constraint(PERMITTED, general_name::IP, &network).unwrap_err(),
            "x509: IP constraint contained invalid mask ff00ff00"
        );
    }

    #[test]
    fn one_excluded_name_excludes_its_wildcard_from_go_1_26() {
        let constraints = one_constraint(EXCLUDED, general_name::DNS, b"cp1.k8s.test").unwrap();
        assert!(allows(&constraints, "*.k8s.test", Go(25)));
        assert!(!allows(&constraints, "*.k8s.test", Go(26)));
    }
}
