//! Distinguished names. They are compared and reissued as bytes, as Go compares them.

use std::fmt;

use super::der::{self, Der};
use super::go::ReleaseErrors;
use super::oid;

/// The attributes that Go has a label for, in the order in which it prints them.
const LABELS: [(&[u8], &str); 9] = [
    (oid::SERIAL_NUMBER, "SERIALNUMBER"),
    (oid::COMMON_NAME, "CN"),
    (oid::ORGANIZATIONAL_UNIT, "OU"),
    (oid::ORGANIZATION, "O"),
    (oid::POSTAL_CODE, "POSTALCODE"),
    (oid::STREET, "STREET"),
    (oid::LOCALITY, "L"),
    (oid::PROVINCE, "ST"),
    (oid::COUNTRY, "C"),
];
const INVALID: &str = "x509: invalid RDNSequence";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name {
    der: Vec<u8>,
    attributes: Vec<Attribute>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Attribute {
    oid: Vec<u8>,
    value: String,
}

impl Name {
    pub fn parse(encoded: &[u8]) -> Result<Name, String> {
        Name::decode(encoded, &mut ReleaseErrors::default())
    }

    /// Go's `parseName`, with its errors.
    pub(super) fn decode(
        encoded: &[u8],
        release_errors: &mut ReleaseErrors,
    ) -> Result<Name, String> {
        let mut attributes = Vec::new();
        let mut sets = Der(encoded).sequence().ok_or(INVALID)?;
        while !sets.is_empty() {
            let mut set = sets.nested(der::SET).ok_or(INVALID)?;
            while !set.is_empty() {
                let attribute = Attribute::read(&mut set, release_errors)
                    .map_err(|why| format!("{INVALID}: {why}"))?;
                attributes.push(attribute);
            }
        }
        Ok(Name {
            der: encoded.to_vec(),
            attributes,
        })
    }

    /// A Kubernetes identity: the user is the common name, each group an organization. Empty values are left out.
    pub fn new(common_name: &str, organizations: &[impl AsRef<str>]) -> Name {
        let mut attributes = Vec::new();
        for organization in organizations {
            attributes.push(Attribute::new(oid::ORGANIZATION, organization.as_ref()));
        }
        attributes.push(Attribute::new(oid::COMMON_NAME, common_name));
        attributes.retain(|attribute| !attribute.value.is_empty());
        let sets: Vec<u8> = attributes
            .iter()
            .flat_map(Attribute::encode_as_set)
            .collect();
        Name {
            der: der::encode_sequence(&[&sets]),
            attributes,
        }
    }

    /// The same name with another common name; every other attribute keeps its bytes.
    pub fn with_common_name(&self, common_name: &str) -> Name {
        let mut kept_sets = Vec::new();
        let mut sets = Der(&self.der).sequence().unwrap_or(Der(&[]));
        while let Some(set) = sets.element() {
            if let Ok(part) = Name::parse(&der::encode_sequence(&[set]))
                && part.values(oid::COMMON_NAME).next().is_none()
            {
                kept_sets.push(set);
            }
        }
        let alone = Name::new(common_name, &[""; 0]);
        kept_sets.extend(Der(&alone.der).bytes(der::SEQUENCE));
        let combined = der::encode_sequence(&kept_sets);
        Name::parse(&combined).unwrap_or(alone)
    }

    pub fn der(&self) -> &[u8] {
        &self.der
    }

    /// Go keeps the last of several.
    pub fn common_name(&self) -> &str {
        self.values(oid::COMMON_NAME).last().unwrap_or("")
    }

    pub fn organizations(&self) -> impl Iterator<Item = &str> {
        self.values(oid::ORGANIZATION)
    }

    /// The values of the attribute with this label, such as `OU`.
    pub fn labelled(&self, label: &str) -> impl Iterator<Item = &str> {
        self.attributes
            .iter()
            .filter(move |attribute| attribute.label() == Some(label))
            .map(|attribute| attribute.value.as_str())
    }

    fn values(&self, oid: &'static [u8]) -> impl Iterator<Item = &str> {
        self.attributes
            .iter()
            .filter(move |attribute| attribute.oid == oid)
            .map(|attribute| attribute.value.as_str())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.attributes.is_empty() {
            return f.pad("(empty name)");
        }
        let mut parts = Vec::new();
        for (oid, label) in LABELS {
            for value in self.values(oid) {
                parts.push(format!("{label}={value}"));
            }
        }
        for attribute in &self.attributes {
            if attribute.label().is_none() {
                parts.push(format!(
                    "{}={}",
                    oid::dotted(&attribute.oid),
                    attribute.value
                ));
            }
        }
        f.pad(&parts.join(","))
    }
}

impl Attribute {
    fn new(oid: &[u8], value: impl Into<String>) -> Attribute {
        Attribute {
            oid: oid.to_vec(),
            value: value.into(),
        }
    }

    fn read(set: &mut Der, release_errors: &mut ReleaseErrors) -> Result<Attribute, String> {
        let mut fields = set.sequence().ok_or("invalid attribute")?;
        let oid = fields.oid().ok_or("invalid attribute type")?;
        let (tag, bytes) = fields.any().ok_or("invalid attribute value")?;
        if tag == der::BMP_STRING && has_surrogate_or_noncharacter(bytes) {
            release_errors.add(
                25..,
                format!("{INVALID}: invalid attribute value: invalid BMPString"),
            );
        }
        let value =
            decode_string(tag, bytes).map_err(|why| format!("invalid attribute value: {why}"))?;
        Ok(Attribute::new(oid, value))
    }

    fn encode_as_set(&self) -> Vec<u8> {
        let tag = if self.value.bytes().all(is_printable) {
            der::PRINTABLE_STRING
        } else {
            der::UTF8_STRING
        };
        let value = der::encode(tag, &[self.value.as_bytes()]);
        let attribute = der::encode_sequence(&[&der::encode_oid(&self.oid), &value]);
        der::encode(der::SET, &[&attribute])
    }

    fn label(&self) -> Option<&'static str> {
        let (_, label) = LABELS.iter().find(|(oid, _)| self.oid == *oid)?;
        Some(label)
    }
}

/// Whether a `PrintableString` may hold it.
fn is_printable(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"'()+,-./ :=?".contains(&byte)
}

fn has_surrogate_or_noncharacter(bmp_string: &[u8]) -> bool {
    bmp_string.chunks_exact(2).any(|pair| {
        let unit = u16::from_be_bytes([pair[0], pair[1]]);
        matches!(unit, 0xd800..=0xdfff | 0xfdd0..=0xfdef | 0xfffe..)
    })
}

/// Go's `parseASN1String`, with its errors.
fn decode_string(tag: u8, bytes: &[u8]) -> Result<String, String> {
    let is_numeric = |byte: &u8| byte.is_ascii_digit() || *byte == b' ';
    // Go also takes two characters that the standard does not.
    let go_takes_as_printable = |byte: &u8| is_printable(*byte) || b"*&".contains(byte);
    match tag {
        der::UTF8_STRING => {
            String::from_utf8(bytes.to_vec()).map_err(|_| "invalid UTF-8 string".into())
        }
        der::NUMERIC_STRING if !bytes.iter().all(is_numeric) => Err("invalid NumericString".into()),
        der::PRINTABLE_STRING if !bytes.iter().all(go_takes_as_printable) => {
            Err("invalid PrintableString".into())
        }
        der::IA5_STRING if !bytes.is_ascii() => Err("invalid IA5String".into()),
        der::NUMERIC_STRING | der::PRINTABLE_STRING | der::IA5_STRING | der::T61_STRING => {
            Ok(bytes.iter().map(|latin1| char::from(*latin1)).collect())
        }
        der::BMP_STRING if bytes.len() % 2 == 1 => Err("invalid BMPString".into()),
        der::BMP_STRING => {
            let unterminated = bytes.strip_suffix(&[0, 0]).unwrap_or(bytes);
            let (text, _) = encoding_rs::UTF_16BE.decode_without_bom_handling(unterminated);
            Ok(text.into_owned())
        }
        _ => Err(format!("unsupported string type: {tag}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode(attributes: &[(&[u8], u8, &[u8])]) -> Vec<u8> {
        let mut sets = Vec::new();
        for (oid, tag, value) in attributes {
            let attribute =
                der::encode_sequence(&[&der::encode_oid(oid), &der::encode(*tag, &[value])]);
            sets.extend(der::encode(der::SET, &[&attribute]));
        }
        der::encode_sequence(&[&sets])
    }

    #[test]
    fn every_group_survives_encoding() {
        let name = Name::new("é", &["system:masters", "", "ops"]);
        assert_eq!(name.to_string(), "CN=é,O=system:masters,O=ops");
        assert_eq!(Name::parse(name.der()), Ok(name));
        assert_eq!(Name::new("", &[""]).to_string(), "(empty name)");
    }

    #[test]
    fn attributes_print_in_the_order_of_go_and_the_last_common_name_counts() {
        let title = &[0x55, 4, 12];
        let name = Name::parse(&encode(&[
            (title, der::UTF8_STRING, b"x"),
            (oid::COUNTRY, der::PRINTABLE_STRING, b"NZ"),
            (oid::COMMON_NAME, der::T61_STRING, b"\xe9"),
            (oid::COMMON_NAME, der::BMP_STRING, b"\0c\0a\0\0"),
        ]))
        .unwrap();
        assert_eq!(name.to_string(), "CN=é,CN=ca,C=NZ,2.5.4.12=x");
        assert_eq!(name.common_name(), "ca");
        assert_eq!(name.labelled("C").collect::<Vec<_>>(), ["NZ"]);
    }

    #[test]
    fn equal_text_in_another_string_type_is_another_name() {
        let utf8 = Name::parse(&encode(&[(oid::COMMON_NAME, der::UTF8_STRING, b"ca")])).unwrap();
        let printable = Name::new("ca", &[""; 0]);
        assert_eq!(utf8.to_string(), printable.to_string());
        assert_ne!(utf8, printable);
    }

    #[test]
    fn a_new_common_name_leaves_the_other_bytes_alone() {
        let group = (oid::ORGANIZATION, der::BMP_STRING, &b"\0g"[..]);
        let old = Name::parse(&encode(&[
            (oid::COMMON_NAME, der::UTF8_STRING, b"old"),
            group,
        ]))
        .unwrap();
        let expected = encode(&[group, (oid::COMMON_NAME, der::PRINTABLE_STRING, b"new")]);
        assert_eq!(old.with_common_name("new").der(), expected);
    }

    #[test]
    fn a_printable_string_takes_a_star_and_no_underscore() {
        let parse = |value: &[u8]| {
            Name::parse(&encode(&[(oid::COMMON_NAME, der::PRINTABLE_STRING, value)]))
        };
        assert_eq!(parse(b"*.test").unwrap().common_name(), "*.test");
        assert_eq!(
            parse(b"a_b").unwrap_err(),
            "x509: invalid RDNSequence: invalid attribute value: invalid PrintableString"
        );
    }
}
