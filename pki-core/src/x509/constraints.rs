//! Name constraints (RFC 5280, 4.2.1.10) on host names and addresses.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::der::{self, Der};
use super::extensions::{DNS_NAME, IP_ADDRESS, address};
use super::{Go, Host};

#[derive(Debug)]
enum Subtree {
    Domain(String),
    Network(IpAddr, u32),
}

#[derive(Debug, Default)]
pub(super) struct NameConstraints {
    permitted: Vec<Subtree>,
    excluded: Vec<Subtree>,
    pub has_unknown_kind: bool,
    /// The tags of the constraints on e-mail addresses and URIs, which kubepki does not evaluate.
    unevaluated: BTreeSet<u8>,
}

const INVALID: &str = "x509: invalid NameConstraints extension";

impl NameConstraints {
    pub fn parse(mut value: Der) -> Result<Self, String> {
        let mut lists = value.nested(der::SEQUENCE).filter(|_| value.is_empty()).ok_or(INVALID)?;
        let (permitted, excluded) = (lists.bytes(0xa0).unwrap_or_default(), lists.bytes(0xa1).unwrap_or_default());
        if !lists.is_empty() {
            return Err(INVALID.into());
        }
        if permitted.is_empty() && excluded.is_empty() {
            return Err("x509: empty name constraints extension".into());
        }
        let mut parsed = Self::default();
        parsed.permitted = parsed.subtrees(Der(permitted))?;
        parsed.excluded = parsed.subtrees(Der(excluded))?;
        Ok(parsed)
    }

    fn subtrees(&mut self, mut list: Der) -> Result<Vec<Subtree>, String> {
        let mut found = Vec::new();
        while !list.is_empty() {
            match list.nested(der::SEQUENCE).and_then(|mut subtree| subtree.any()).ok_or(INVALID)? {
                (DNS_NAME, name) => {
                    let domain = String::from_utf8_lossy(name).into_owned();
                    if !has_sound_labels(domain.strip_prefix('.').unwrap_or(&domain)) {
                        return Err(format!("x509: failed to parse dnsName constraint {domain:?}"));
                    }
                    found.push(Subtree::Domain(domain));
                }
                (IP_ADDRESS, value) => {
                    let (base, mask) = value.split_at(value.len() / 2);
                    let base = address(base).filter(|_| base.len() == mask.len());
                    let base = base.ok_or(format!("x509: IP constraint contained value of length {}", value.len()))?;
                    let ones =
                        mask.iter().fold(0u128, |sum, byte| sum << 8 | u128::from(*byte)) << (128 - 8 * mask.len());
                    if ones.leading_ones() != ones.count_ones() {
                        return Err(format!(
                            "x509: IP constraint contained invalid mask {}",
                            crate::text::hex(mask, "")
                        ));
                    }
                    found.push(Subtree::Network(base, ones.count_ones()));
                }
                (tag @ (0x81 | 0x86), _) => drop(self.unevaluated.insert(tag)),
                _ => self.has_unknown_kind = true,
            }
        }
        Ok(found)
    }

    /// Whether one of these encoded names falls under a constraint that is not evaluated.
    pub fn leaves_open(&self, names: &[Vec<u8>]) -> bool {
        names.iter().any(|name| self.unevaluated.contains(&name[0]))
    }

    pub fn len(&self) -> usize {
        self.permitted.len() + self.excluded.len()
    }

    /// Why `host` is outside these constraints, in Go's words.
    pub fn violation(&self, host: &Host, go: Go) -> Option<String> {
        let refusal = |why: &str| {
            format!("x509: a root or intermediate certificate is not authorized to sign for this name: {why}")
        };
        let (kind, name) = (if host.ip().is_some() { "IP address" } else { "DNS name" }, host.to_string());
        if host.ip().is_none() && !has_sound_labels(&name) {
            let why = format!("x509: cannot parse dnsName {name:?}");
            return Some(if go.since(26) { refusal(&why) } else { why });
        }
        // From 1.26, a wildcard is excluded if any name that it stands for is.
        let covers = |subtree: &Subtree| match (subtree, name.split_once('.')) {
            (Subtree::Domain(domain), Some((first, parent))) if go.since(26) && first.starts_with('*') => {
                domain.split_once('.').is_some_and(|(_, own)| own.eq_ignore_ascii_case(parent))
            }
            _ => false,
        };
        let excluded =
            self.excluded.iter().find(|subtree| subtree.holds(host) == Some(true) || covers(subtree)).map(|subtree| {
                match subtree {
                    Subtree::Domain(domain) => format!("{kind} {name:?} is excluded by constraint {domain:?}"),
                    Subtree::Network(base, bits) => {
                        format!("{kind} {name:?} is excluded by constraint \"{base}/{bits}\"")
                    }
                }
            });
        let is_permitted = self.permitted.iter().filter_map(|subtree| subtree.holds(host)).max();
        let outside =
            (is_permitted == Some(false)).then(|| format!("{kind} {name:?} is not permitted by any constraint"));
        if go.since(26) { outside.or(excluded) } else { excluded.or(outside) }.map(|why| refusal(&why))
    }
}

/// Go's `domainToReverseLabels` succeeds.
fn has_sound_labels(name: &str) -> bool {
    name.is_empty()
        || name.split('.').all(|label| !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_graphic()))
}

impl Subtree {
    /// `None` if this subtree is about the other kind of name.
    fn holds(&self, host: &Host) -> Option<bool> {
        let same_prefix = |a: u128, b: u128, rest: u32| (a ^ b).checked_shr(rest).unwrap_or(0) == 0;
        Some(match (self, host) {
            (Subtree::Domain(domain), Host::Dns(name)) => {
                let (name, domain) = (name.to_ascii_lowercase(), domain.to_ascii_lowercase());
                let below = name.strip_suffix(&domain);
                below.is_some_and(|head| {
                    matches!(domain.as_bytes(), [] | [b'.', ..]) || head.is_empty() || head.ends_with('.')
                })
            }
            (Subtree::Network(IpAddr::V4(base), bits), Host::Ip(IpAddr::V4(ip))) => {
                same_prefix(base.to_bits().into(), ip.to_bits().into(), 32 - bits)
            }
            (Subtree::Network(IpAddr::V6(base), bits), Host::Ip(IpAddr::V6(ip))) => {
                same_prefix(base.to_bits(), ip.to_bits(), 128 - bits)
            }
            (Subtree::Network(..), Host::Ip(_)) => false,
            _ => return None,
        })
    }
}
