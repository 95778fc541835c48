//! The extensions that decide a handshake, decoded as Go's `processExtensions` does.

use std::fmt;
use std::net::IpAddr;

use super::Host;
use super::constraints::NameConstraints;
use super::der::{self, Der};

pub(super) const SUBJECT_KEY_ID: u8 = 14;
pub(super) const KEY_USAGE: u8 = 15;
pub(super) const ALT_NAMES: u8 = 17;
pub(super) const BASIC_CONSTRAINTS: u8 = 19;
const NAME_CONSTRAINTS: u8 = 30;
pub(super) const AUTHORITY_KEY_ID: u8 = 35;
pub(super) const EXTENDED_KEY_USAGE: u8 = 37;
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
    pub unhandled_critical: bool,
}

impl Extensions {
    /// Errors are in Go's words.
    pub fn add(&mut self, extension: &Extension) -> Result<(), String> {
        let mut value = Der(&extension.value);
        let invalid = |what: &str| format!("x509: invalid {what}");
        let mut handled = true;
        match extension.number() {
            Some(KEY_USAGE) => {
                let bits = value.bits().ok_or_else(|| invalid("key usage"))?;
                let byte = |index: usize| bits.get(index).copied().unwrap_or(0);
                self.key_usage = u16::from_be_bytes([byte(0), byte(1) & 0x80]);
            }
            Some(BASIC_CONSTRAINTS) => self.basic_constraints(value).ok_or_else(|| invalid("basic constraints"))?,
            Some(ALT_NAMES) => handled = self.alt_names(value)?,
            Some(NAME_CONSTRAINTS) => {
                let constraints = NameConstraints::parse(value)?;
                handled = !constraints.has_unknown_kind;
                self.name_constraints = Some(constraints);
            }
            Some(EXTENDED_KEY_USAGE) => {
                let mut list = value.nested(der::SEQUENCE).ok_or_else(|| invalid("extended key usages"))?;
                while !list.is_empty() {
                    self.usages.push(list.bytes(der::OID).ok_or_else(|| invalid("extended key usages"))?.to_vec());
                }
            }
            Some(SUBJECT_KEY_ID) => {
                let id = value.bytes(der::OCTET_STRING).ok_or_else(|| invalid("subject key identifier"))?;
                self.subject_key_id = id.to_vec();
            }
            Some(AUTHORITY_KEY_ID) => {
                let mut fields = value.nested(der::SEQUENCE).ok_or_else(|| invalid("authority key identifier"))?;
                self.authority_key_id = fields.bytes(0x80).unwrap_or_default().to_vec();
            }
            // CRL distribution points and policies: Go decodes them, and no handshake depends on them.
            Some(31 | 32) => {}
            _ => handled = extension.oid == [0x2b, 6, 1, 5, 5, 7, 1, 1],
        }
        self.unhandled_critical |= extension.critical && !handled;
        Ok(())
    }

    fn basic_constraints(&mut self, mut value: Der) -> Option<()> {
        let mut fields = value.nested(der::SEQUENCE)?;
        self.is_ca = Some(fields.next_is(der::BOOLEAN) && fields.boolean()?);
        if fields.next_is(der::INTEGER) {
            self.path_length = Some(fields.small_integer()?).filter(|length| *length >= 0);
        }
        Some(())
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

pub(super) fn address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}
