//! The extensions that decide a handshake, decoded as Go's `processExtensions` does.

use std::collections::HashSet;
use std::fmt;
use std::net::IpAddr;

use super::constraints::NameConstraints;
use super::der::{self, Der};
use super::go::Refusals;
use super::{Go, Host};

pub(super) const SUBJECT_KEY_ID: u8 = 14;
pub(super) const KEY_USAGE: u8 = 15;
pub(super) const ALT_NAMES: u8 = 17;
pub(super) const BASIC_CONSTRAINTS: u8 = 19;
const NAME_CONSTRAINTS: u8 = 30;
pub(super) const AUTHORITY_KEY_ID: u8 = 35;
pub(super) const EXTENDED_KEY_USAGE: u8 = 37;
const DISTRIBUTION_POINTS: u8 = 31;
const POLICIES: u8 = 32;
const POLICY_MAPPINGS: u8 = 33;
const POLICY_CONSTRAINTS: u8 = 36;
const INHIBIT_ANY_POLICY: u8 = 54;
const AUTHORITY_INFO: [u8; 8] = [0x2b, 6, 1, 5, 5, 7, 1, 1];
pub(super) const DNS_NAME: u8 = 0x82;
pub(super) const IP_ADDRESS: u8 = 0x87;
const ANY_USAGE: &[u8] = &[0x55, 0x1d, EXTENDED_KEY_USAGE, 0];
const KEY_CERT_SIGN: u16 = 0x0400;

/// The part that a certificate plays in a handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Usage {
    /// `serverAuth`: it answers connections.
    Server,
    /// `clientAuth`: it makes them.
    Client,
}

impl Usage {
    pub(super) fn oid(self) -> &'static [u8] {
        match self {
            Usage::Server => &[0x2b, 6, 1, 5, 5, 7, 3, 1],
            Usage::Client => &[0x2b, 6, 1, 5, 5, 7, 3, 2],
        }
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Usage::Server { "serverAuth" } else { "clientAuth" })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Extension {
    pub oid: Vec<u8>,
    pub critical: bool,
    pub value: Vec<u8>,
}

impl Extension {
    pub fn new(number: u8, critical: bool, value: Vec<u8>) -> Self {
        Self { oid: vec![0x55, 0x1d, number], critical, value }
    }

    /// The last number of an identifier under 2.5.29.
    pub fn number(&self) -> Option<u8> {
        if let [0x55, 0x1d, number] = self.oid[..] { Some(number) } else { None }
    }

    pub fn encode(&self) -> Vec<u8> {
        let critical: &[u8] = if self.critical { &[der::BOOLEAN, 1, 0xff] } else { &[] };
        let value = der::encode(der::OCTET_STRING, &[&self.value]);
        der::encode(der::SEQUENCE, &[&der::encode(der::OID, &[&self.oid]), critical, &value])
    }
}

#[derive(Debug, Default)]
pub(super) struct Extensions {
    pub has_alt_names: bool,
    pub hosts: Vec<Host>,
    /// Alternative names that are neither host nor address, encoded.
    pub other_names: Vec<Vec<u8>>,
    key_usage: u16,
    pub usages: Vec<Vec<u8>>,
    /// `None` without basic constraints.
    pub is_ca: Option<bool>,
    pub path_length: Option<i64>,
    pub subject_key_id: Vec<u8>,
    pub authority_key_id: Vec<u8>,
    pub name_constraints: Option<NameConstraints>,
    unhandled_critical: bool,
    /// It has a critical extension about policies, which Go handles from 1.24.
    critical_policy: bool,
    /// It requires or maps policies, so that Go's verdict depends on a policy tree.
    pub restricts_policies: bool,
}

impl Extensions {
    /// Errors are in Go's words.
    pub fn add(&mut self, extension: &Extension, refusals: &mut Refusals) -> Result<(), String> {
        let mut value = Der(&extension.value);
        let invalid = |what: &str| format!("x509: invalid {what}");
        let never_critical = match extension.number() {
            Some(AUTHORITY_KEY_ID) => Some("authority key identifier"),
            Some(SUBJECT_KEY_ID) => Some("subject key identifier"),
            _ => (extension.oid == AUTHORITY_INFO).then_some("authority info access"),
        };
        if let Some(name) = never_critical.filter(|_| extension.critical) {
            refusals.add(23.., format!("x509: {name} incorrectly marked critical"));
        }
        let mut handled = true;
        match extension.number() {
            Some(KEY_USAGE) => {
                let bits = value.bits().ok_or_else(|| invalid("key usage"))?;
                let byte = |index: usize| bits.get(index).copied().unwrap_or(0);
                self.key_usage = u16::from_be_bytes([byte(0), byte(1) & 0x80]);
            }
            Some(BASIC_CONSTRAINTS) => self.basic_constraints(value, refusals).map_err(|letter| {
                refusals.add(..20, invalid(&format!("basic constraints {letter}")));
                invalid("basic constraints")
            })?,
            Some(ALT_NAMES) => handled = self.alt_names(value)?,
            Some(NAME_CONSTRAINTS) => {
                let constraints = NameConstraints::parse(value)?;
                handled = !constraints.has_unknown_kind;
                self.name_constraints = Some(constraints);
            }
            Some(EXTENDED_KEY_USAGE) => {
                let usages = list(value, |list| list.oid()).ok_or_else(|| invalid("extended key usages"))?;
                self.usages = usages.into_iter().map(<[u8]>::to_vec).collect();
            }
            Some(SUBJECT_KEY_ID) => {
                self.subject_key_id =
                    value.bytes(der::OCTET_STRING).ok_or_else(|| invalid("subject key identifier"))?.to_vec()
            }
            Some(AUTHORITY_KEY_ID) => {
                let mut fields = value.nested(der::SEQUENCE).ok_or_else(|| invalid("authority key identifier"))?;
                self.authority_key_id = fields.bytes(0x80).unwrap_or_default().to_vec();
            }
            Some(DISTRIBUTION_POINTS) => {
                value.clone().nested(der::SEQUENCE).ok_or_else(|| invalid("CRL distribution points"))?;
                let is_sound = |mut point: Der| point.nested(0xa0).is_none_or(|mut name| name.nested(0xa0).is_some());
                list(value, |list| list.nested(der::SEQUENCE).filter(|point| is_sound(*point)))
                    .ok_or_else(|| invalid("CRL distribution point"))?;
            }
            Some(POLICIES) => {
                let policies = list(value, |list| list.nested(der::SEQUENCE)?.oid())
                    .ok_or_else(|| invalid("certificate policies"))?;
                if policies.iter().collect::<HashSet<_>>().len() < policies.len() {
                    refusals.add(24.., invalid("certificate policies"));
                }
            }
            Some(number @ (POLICY_MAPPINGS | POLICY_CONSTRAINTS | INHIBIT_ANY_POLICY)) => {
                self.critical_policy |= extension.critical;
                if let Err(name) = self.policy_rule(number, value) {
                    refusals.add(24.., invalid(&format!("{name} extension")));
                }
            }
            _ if extension.oid == AUTHORITY_INFO => drop(
                list(value, |list| list.nested(der::SEQUENCE)?.oid())
                    .ok_or_else(|| invalid("authority info access"))?,
            ),
            _ => handled = false,
        }
        self.unhandled_critical |= extension.critical && !handled;
        Ok(())
    }

    pub fn has_unhandled_critical(&self, go: Go) -> bool {
        self.unhandled_critical || self.critical_policy && !go.since(24)
    }

    /// The error is the letter by which old releases tell the three faults apart.
    fn basic_constraints(&mut self, mut value: Der, refusals: &mut Refusals) -> Result<(), char> {
        let mut fields = value.nested(der::SEQUENCE).ok_or('a')?;
        self.is_ca = Some(fields.next_is(der::BOOLEAN) && fields.boolean().ok_or('b')?);
        match fields.next_is(der::INTEGER).then(|| fields.small_integer().ok_or('c')).transpose()? {
            Some(..0) => refusals.add(25.., "x509: invalid basic constraints"),
            length => self.path_length = length,
        }
        Ok(())
    }

    /// The error is the extension's name.
    fn policy_rule(&mut self, number: u8, mut value: Der) -> Result<(), &'static str> {
        match number {
            POLICY_MAPPINGS => {
                self.restricts_policies |=
                    !list(value, |list| list.nested(der::SEQUENCE)).ok_or("policy mappings")?.is_empty()
            }
            POLICY_CONSTRAINTS => {
                self.restricts_policies |= value.nested(der::SEQUENCE).ok_or("policy constraints")?.next_is(0x80)
            }
            _ => drop(value.small_integer().ok_or("inhibit any policy")?),
        }
        Ok(())
    }

    /// Whether any name is of a kind that Go knows.
    fn alt_names(&mut self, mut value: Der) -> Result<bool, String> {
        self.has_alt_names = true;
        let mut names = value.nested(der::SEQUENCE).ok_or("x509: invalid subject alternative names")?;
        let mut known = false;
        while !names.is_empty() {
            let (tag, name) = names.any().ok_or("x509: invalid subject alternative name")?;
            known |= matches!(tag, 0x81 | DNS_NAME | 0x86 | IP_ADDRESS);
            match tag {
                0x81 if !name.is_ascii() => return Err("x509: SAN rfc822Name is malformed".into()),
                DNS_NAME if !name.is_ascii() => return Err("x509: SAN dNSName is malformed".into()),
                0x86 if !name.is_ascii() => return Err("x509: SAN uniformResourceIdentifier is malformed".into()),
                DNS_NAME => self.hosts.push(Host::Dns(String::from_utf8_lossy(name).into_owned())),
                IP_ADDRESS => {
                    let ip = address(name).ok_or(format!("x509: cannot parse IP address of length {}", name.len()))?;
                    self.hosts.push(Host::Ip(ip.to_canonical()));
                }
                _ => self.other_names.push(der::encode(tag, &[name])),
            }
        }
        Ok(known)
    }

    pub fn allows(&self, usage: Usage) -> bool {
        self.usages.is_empty() || self.usages.iter().any(|oid| oid == usage.oid() || oid == ANY_USAGE)
    }

    pub fn usage_names(&self) -> Vec<String> {
        let name = |oid: &Vec<u8>| match [Usage::Server, Usage::Client].into_iter().find(|usage| usage.oid() == oid) {
            Some(usage) => usage.to_string(),
            None if oid == ANY_USAGE => "any".into(),
            None => der::dotted(oid),
        };
        self.usages.iter().map(name).collect()
    }

    pub fn key_may_sign_certificates(&self) -> bool {
        self.key_usage == 0 || self.key_usage & KEY_CERT_SIGN != 0
    }
}

/// Every item of a sequence, if `item` reads them all.
fn list<'a, T>(mut value: Der<'a>, item: impl Fn(&mut Der<'a>) -> Option<T>) -> Option<Vec<T>> {
    let mut items = value.nested(der::SEQUENCE)?;
    std::iter::from_fn(|| (!items.is_empty()).then(|| item(&mut items))).collect()
}

pub(super) fn address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}
