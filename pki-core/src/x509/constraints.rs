//! Name constraints (RFC 5280, 4.2.1.10) on host names and addresses.

use std::net::IpAddr;

use super::Host;
use super::der::{self, Der};
use super::extensions::{DNS_NAME, IP_ADDRESS, address};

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
                (DNS_NAME, name) => found.push(Subtree::Domain(String::from_utf8_lossy(name).into_owned())),
                (IP_ADDRESS, value) => {
                    let (base, mask) = value.split_at(value.len() / 2);
                    let base = address(base).filter(|_| base.len() == mask.len());
                    let base = base.ok_or(format!("x509: IP constraint contained value of length {}", value.len()))?;
                    found.push(Subtree::Network(base, mask.iter().map(|byte| byte.count_ones()).sum()));
                }
                (0x81 | 0x86, _) => {}
                _ => self.has_unknown_kind = true,
            }
        }
        Ok(found)
    }

    /// Why `host` is outside these constraints, in Go's words.
    pub fn violation(&self, host: &Host) -> Option<String> {
        let kind = if host.ip().is_some() { "IP address" } else { "DNS name" };
        if let Some(subtree) = self.excluded.iter().find(|subtree| subtree.holds(host) == Some(true)) {
            let constraint = match subtree {
                Subtree::Domain(domain) => domain.clone(),
                Subtree::Network(base, bits) => format!("{base}/{bits}"),
            };
            return Some(format!("{kind} \"{host}\" is excluded by constraint \"{constraint}\""));
        }
        let permitted = self.permitted.iter().filter_map(|subtree| subtree.holds(host)).max();
        (permitted == Some(false)).then(|| format!("{kind} \"{host}\" is not permitted by any constraint"))
    }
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
