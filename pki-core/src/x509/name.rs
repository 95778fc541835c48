//! Distinguished names. They are compared and reissued as bytes, as Go compares them.

use std::fmt;

use super::der::{self, Der};
use super::go::Refusals;

const COMMON_NAME: u8 = 3;
const ORGANIZATION: u8 = 10;
/// The attributes under 2.5.4 that Go names, in the order in which it prints them.
const LABELS: [(u8, &str); 9] = [
    (5, "SERIALNUMBER"),
    (COMMON_NAME, "CN"),
    (11, "OU"),
    (ORGANIZATION, "O"),
    (17, "POSTALCODE"),
    (9, "STREET"),
    (7, "L"),
    (8, "ST"),
    (6, "C"),
];
const UTF8: u8 = 12;
const PRINTABLE: u8 = 19;
const BMP: u8 = 30;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name {
    der: Vec<u8>,
    attributes: Vec<(Vec<u8>, String)>,
}

impl Name {
    pub fn parse(encoded: &[u8]) -> Result<Name, String> {
        Name::decode(encoded, &mut Refusals::default())
    }

    /// Errors are in Go's words.
    pub(super) fn decode(encoded: &[u8], refusals: &mut Refusals) -> Result<Name, String> {
        let invalid = |what: &str| format!("x509: invalid RDNSequence{what}");
        let mut attributes = Vec::new();
        let mut names = Der(encoded).nested(der::SEQUENCE).ok_or_else(|| invalid(""))?;
        while !names.is_empty() {
            let mut set = names.nested(der::SET).ok_or_else(|| invalid(""))?;
            while !set.is_empty() {
                let mut pair = set.nested(der::SEQUENCE).ok_or_else(|| invalid(": invalid attribute"))?;
                let kind = pair.oid().ok_or_else(|| invalid(": invalid attribute type"))?;
                let (tag, value) = pair.any().ok_or_else(|| invalid(": invalid attribute value"))?;
                let is_reserved = |pair: &[u8]| matches!(u16::from_be_bytes([pair[0], pair[1]]), 0xd800..=0xdfff | 0xfdd0..=0xfdef | 0xfffe..);
                if tag == BMP && value.chunks_exact(2).any(is_reserved) {
                    refusals.add(25.., invalid(": invalid attribute value: invalid BMPString"));
                }
                let value = string(tag, value).map_err(|why| invalid(&format!(": invalid attribute value: {why}")))?;
                attributes.push((kind.to_vec(), value));
            }
        }
        Ok(Name { der: encoded.to_vec(), attributes })
    }

    /// A Kubernetes identity: the user is the common name, each group an organization.
    pub fn new(common_name: &str, organizations: &[impl AsRef<str>]) -> Name {
        let organizations = organizations.iter().map(|name| (ORGANIZATION, name.as_ref()));
        let parts: Vec<_> = organizations.chain([(COMMON_NAME, common_name)]).filter(|(_, v)| !v.is_empty()).collect();
        let sets = parts.iter().flat_map(|(kind, value)| {
            let value =
                der::encode(if value.bytes().all(is_printable) { PRINTABLE } else { UTF8 }, &[value.as_bytes()]);
            der::encode(der::SET, &[&der::encode(der::SEQUENCE, &[&[der::OID, 3, 0x55, 4, *kind], &value])])
        });
        Name {
            der: der::encode(der::SEQUENCE, &[&sets.collect::<Vec<_>>()]),
            attributes: parts.iter().map(|(kind, value)| (vec![0x55, 4, *kind], value.to_string())).collect(),
        }
    }

    /// The same name with another common name; every other attribute keeps its bytes.
    pub fn with_common_name(&self, common_name: &str) -> Name {
        let own = Name::new(common_name, &[""; 0]);
        let mut sets = Vec::new();
        let mut names = Der(&self.der).nested(der::SEQUENCE).unwrap_or(Der(&[]));
        while let Some(set) = names.element() {
            if Name::parse(&der::encode(der::SEQUENCE, &[set])).is_ok_and(|one| one.values(COMMON_NAME).count() == 0) {
                sets.push(set);
            }
        }
        sets.extend(Der(&own.der).bytes(der::SEQUENCE));
        Name::parse(&der::encode(der::SEQUENCE, &sets)).unwrap_or_else(|_| own.clone())
    }

    pub fn der(&self) -> &[u8] {
        &self.der
    }

    /// Go keeps the last of several.
    pub fn common_name(&self) -> &str {
        self.values(COMMON_NAME).last().unwrap_or("")
    }

    pub fn organizations(&self) -> impl Iterator<Item = &str> {
        self.values(ORGANIZATION)
    }

    /// The values of the attribute with this label, such as `OU`.
    pub fn labelled(&self, label: &str) -> impl Iterator<Item = &str> {
        LABELS.iter().filter(move |(_, known)| *known == label).flat_map(|(kind, _)| self.values(*kind))
    }

    fn values(&self, kind: u8) -> impl Iterator<Item = &str> {
        self.attributes.iter().filter(move |(oid, _)| *oid == [0x55, 4, kind]).map(|(_, value)| value.as_str())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = LABELS.iter().flat_map(|(kind, label)| self.values(*kind).map(move |v| format!("{label}={v}")));
        let is_known = |oid: &[u8]| LABELS.iter().any(|(kind, _)| oid == [0x55, 4, *kind]);
        let others = self.attributes.iter().filter(|(oid, _)| !is_known(oid));
        let text = crate::text::join(known.chain(others.map(|(oid, v)| format!("{}={v}", der::dotted(oid)))), ",");
        f.pad(if text.is_empty() { "(empty name)" } else { &text })
    }
}

fn is_printable(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"'()+,-./ :=?".contains(&byte)
}

fn string(tag: u8, value: &[u8]) -> Result<String, String> {
    let latin1 = || value.iter().map(|byte| char::from(*byte)).collect::<String>();
    let only = |allowed: fn(u8) -> bool, kind: &str| {
        if value.iter().all(|byte| allowed(*byte)) { Ok(latin1()) } else { Err(format!("invalid {kind}")) }
    };
    match tag {
        UTF8 => String::from_utf8(value.to_vec()).map_err(|_| "invalid UTF-8 string".into()),
        18 => only(|byte| byte.is_ascii_digit() || byte == b' ', "NumericString"),
        PRINTABLE => only(|byte| is_printable(byte) || byte == b'*' || byte == b'&', "PrintableString"),
        20 => Ok(latin1()),
        22 => only(|byte| byte.is_ascii(), "IA5String"),
        BMP if value.len() % 2 == 1 => Err("invalid BMPString".into()),
        BMP => {
            let units = value.strip_suffix(&[0, 0]).unwrap_or(value).chunks_exact(2);
            Ok(String::from_utf16_lossy(&units.map(|pair| u16::from_be_bytes([pair[0], pair[1]])).collect::<Vec<_>>()))
        }
        _ => Err(format!("unsupported string type: {tag}")),
    }
}
