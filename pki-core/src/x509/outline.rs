//! A certificate's fields, read in Go's order and refused in Go's words.

use std::collections::HashSet;

use jiff::civil::DateTime;

use super::der::{self, Der};
use super::extensions::{Extension, Extensions};
use super::go::Refusals;
use super::{Name, PublicKey};
use crate::Time;

pub(super) struct Outline {
    pub version: u32,
    pub serial: Vec<u8>,
    pub subject: Name,
    pub issuer: Name,
    pub not_before: Time,
    pub not_after: Time,
    pub key: PublicKey,
    pub encoded_extensions: Vec<Extension>,
    pub extensions: Extensions,
}

fn malformed(what: &str) -> String {
    format!("x509: malformed {what}")
}

impl Outline {
    /// Go's `parseCertificate`. What only some releases refuse goes to `refusals`.
    pub fn parse(encoded: &[u8], refusals: &mut Refusals) -> Result<Outline, String> {
        let mut rest = Der(encoded);
        let mut outer = rest.nested(der::SEQUENCE).ok_or_else(|| malformed("certificate"))?;
        let mut fields = outer.nested(der::SEQUENCE).ok_or_else(|| malformed("tbs certificate"))?;
        let version = version(&mut fields)?;
        let serial = fields
            .bytes(der::INTEGER)
            .filter(|digits| der::is_minimal(digits))
            .ok_or_else(|| malformed("serial number"))?;
        if serial[0] >= 0x80 {
            refusals.add(23.., "x509: negative serial number");
        }
        let algorithm = fields.bytes(der::SEQUENCE).ok_or_else(|| malformed("signature algorithm identifier"))?;
        if outer.bytes(der::SEQUENCE).ok_or_else(|| malformed("algorithm identifier"))? != algorithm {
            return Err("x509: inner and outer signature algorithm identifiers don't match".into());
        }
        Der(algorithm).oid().ok_or_else(|| malformed("OID"))?;
        let issuer = name(&mut fields, refusals)?;
        let mut validity = fields.nested(der::SEQUENCE).ok_or_else(|| malformed("validity"))?;
        let (not_before, not_after) = (time(&mut validity)?, time(&mut validity)?);
        let subject = name(&mut fields, refusals)?;
        let key = PublicKey::decode(fields.element().ok_or_else(|| malformed("spki"))?, refusals)?;
        let encoded_extensions = if version == 3 { extension_list(fields, refusals)? } else { Vec::new() };
        let mut extensions = Extensions::default();
        encoded_extensions.iter().try_for_each(|extension| extensions.add(extension, refusals))?;
        outer.bits().ok_or_else(|| malformed("signature"))?;
        if !rest.is_empty() {
            return Err("x509: trailing data".into());
        }
        Ok(Outline {
            version,
            serial: serial.to_vec(),
            subject,
            issuer,
            not_before,
            not_after,
            key,
            encoded_extensions,
            extensions,
        })
    }
}

fn version(fields: &mut Der) -> Result<u32, String> {
    match if fields.next_is(0xa0) { fields.nested(0xa0).and_then(|mut inner| inner.small_integer()) } else { Some(0) } {
        Some(number @ 0..3) => Ok(number as u32 + 1),
        Some(3..) => Err("x509: invalid version".into()),
        _ => Err(malformed("version")),
    }
}

fn name(fields: &mut Der, refusals: &mut Refusals) -> Result<Name, String> {
    // Go says "issuer" of the subject too.
    let encoded =
        fields.next_is(der::SEQUENCE).then(|| fields.element()).flatten().ok_or_else(|| malformed("issuer"))?;
    Name::decode(encoded, refusals)
}

fn time(validity: &mut Der) -> Result<Time, String> {
    let (century, kind, text) = match validity.any() {
        Some((23, text)) => (if text.first() >= Some(&b'5') { "19" } else { "20" }, "UTCTime", text),
        Some((24, text)) => ("", "GeneralizedTime", text),
        _ => return Err("x509: unsupported time format".into()),
    };
    let text = format!("{century}{}", String::from_utf8_lossy(text));
    let read = || {
        let (digits, zone) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        // Only UTCTime may leave out its seconds.
        let digits = if digits.len() == 12 && !century.is_empty() { format!("{digits}00") } else { digits.into() };
        let civil = DateTime::strptime(
            "%Y%m%d%H%M%S",
            Some(&digits).filter(|digits| digits.len() == 14 && &digits[12..] < "60")?,
        )
        .ok()?;
        let offset =
            if zone == "Z" { 0 } else { zone.parse::<i64>().ok().filter(|offset| zone.len() == 5 && *offset != 0)? };
        Some(Time::from_civil(civil).plus_seconds(-(offset / 100 * 3_600 + offset % 100 * 60)))
    };
    read().ok_or_else(|| malformed(kind))
}

fn extension_list(mut fields: Der, refusals: &mut Refusals) -> Result<Vec<Extension>, String> {
    // The unique identifiers of version 2.
    let _ = (fields.bytes(0x81), fields.bytes(0x82));
    if !fields.next_is(0xa3) {
        return Ok(Vec::new());
    }
    let mut list =
        fields.nested(0xa3).and_then(|mut inner| inner.nested(der::SEQUENCE)).ok_or_else(|| malformed("extensions"))?;
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    while !list.is_empty() {
        let mut parts = list.nested(der::SEQUENCE).ok_or_else(|| malformed("extension"))?;
        let oid = parts.oid().ok_or_else(|| malformed("extension OID field"))?;
        let critical =
            parts.next_is(der::BOOLEAN) && parts.boolean().ok_or_else(|| malformed("extension critical field"))?;
        let value = parts.bytes(der::OCTET_STRING).ok_or_else(|| malformed("extension value field"))?;
        if !seen.insert(oid) {
            refusals.add(19..23, "x509: certificate contains duplicate extensions");
            refusals
                .add(23.., format!("x509: certificate contains duplicate extension with OID \"{}\"", der::dotted(oid)));
        }
        found.push(Extension { oid: oid.to_vec(), critical, value: value.to_vec() });
    }
    Ok(found)
}
