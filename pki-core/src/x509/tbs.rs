//! A certificate's fields, read in Go's order and refused with Go's errors.

use std::collections::HashSet;

use super::der::{self, Der};
use super::extensions::{Extension, Extensions};
use super::go::ReleaseErrors;
use super::name::Name;
use super::public_key::PublicKey;
use super::{oid, validity};
use crate::time::Time;

const VERSION: u8 = der::constructed(0);
const ISSUER_UNIQUE_ID: u8 = der::primitive(1);
const SUBJECT_UNIQUE_ID: u8 = der::primitive(2);
const EXTENSIONS: u8 = der::constructed(3);

/// The part of a certificate that is "to be signed" (RFC 5280, 4.1.2).
pub(super) struct TbsCertificate {
    /// From 1 to 3.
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

impl TbsCertificate {
    /// Go's `parseCertificate`, on a whole certificate. What only some releases refuse goes to `release_errors`.
    pub fn parse(
        encoded: &[u8],
        release_errors: &mut ReleaseErrors,
    ) -> Result<TbsCertificate, String> {
        let mut input = Der(encoded);
        let mut outer = input.sequence().ok_or("x509: malformed certificate")?;
        let mut fields = outer.sequence().ok_or("x509: malformed tbs certificate")?;

        let version = read_version(&mut fields)?;
        let serial = fields.integer().ok_or("x509: malformed serial number")?;
        if der::is_negative(serial) {
            release_errors.add(23.., "x509: negative serial number");
        }
        check_signature_algorithms(&mut fields, &mut outer)?;
        let issuer = read_name(&mut fields, release_errors)?;
        let mut dates = fields.sequence().ok_or("x509: malformed validity")?;
        let not_before = validity::read_time(&mut dates)?;
        let not_after = validity::read_time(&mut dates)?;
        let subject = read_name(&mut fields, release_errors)?;
        let encoded_key = fields.element().ok_or("x509: malformed spki")?;
        let key = PublicKey::decode(encoded_key, release_errors)?;

        let mut encoded_extensions = Vec::new();
        if version == 3 {
            encoded_extensions = read_extensions(fields, release_errors)?;
        }
        let mut extensions = Extensions::default();
        for extension in &encoded_extensions {
            extensions.add(extension, release_errors)?;
        }

        outer.bits().ok_or("x509: malformed signature")?;
        if !input.is_empty() {
            return Err("x509: trailing data".into());
        }
        Ok(TbsCertificate {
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

fn read_version(fields: &mut Der) -> Result<u32, &'static str> {
    if !fields.next_is(VERSION) {
        return Ok(1);
    }
    let from_zero = fields
        .nested(VERSION)
        .and_then(|mut field| field.small_integer());
    match from_zero {
        Some(number @ 0..3) => Ok(number as u32 + 1),
        Some(3..) => Err("x509: invalid version"),
        _ => Err("x509: malformed version"),
    }
}

/// The algorithm is named twice: inside the signed part, and after it.
fn check_signature_algorithms(fields: &mut Der, outer: &mut Der) -> Result<(), &'static str> {
    let mut inside = fields
        .sequence()
        .ok_or("x509: malformed signature algorithm identifier")?;
    let after = outer
        .sequence()
        .ok_or("x509: malformed algorithm identifier")?;
    if inside.0 != after.0 {
        return Err("x509: inner and outer signature algorithm identifiers don't match");
    }
    inside.oid().ok_or("x509: malformed OID")?;
    Ok(())
}

fn read_name(fields: &mut Der, release_errors: &mut ReleaseErrors) -> Result<Name, String> {
    if fields.next_is(der::SEQUENCE)
        && let Some(encoded) = fields.element()
    {
        return Name::decode(encoded, release_errors);
    }
    // Go says "issuer" of the subject too.
    Err("x509: malformed issuer".into())
}

fn read_extensions(
    mut fields: Der,
    release_errors: &mut ReleaseErrors,
) -> Result<Vec<Extension>, &'static str> {
    fields.bytes(ISSUER_UNIQUE_ID);
    fields.bytes(SUBJECT_UNIQUE_ID);
    if !fields.next_is(EXTENSIONS) {
        return Ok(Vec::new());
    }
    let mut list = fields
        .nested(EXTENSIONS)
        .and_then(|mut field| field.sequence())
        .ok_or("x509: malformed extensions")?;
    let mut extensions = Vec::new();
    let mut seen = HashSet::new();
    while !list.is_empty() {
        let mut parts = list.sequence().ok_or("x509: malformed extension")?;
        let id = parts.oid().ok_or("x509: malformed extension OID field")?;
        let critical = parts
            .optional_boolean()
            .ok_or("x509: malformed extension critical field")?;
        let value = parts
            .bytes(der::OCTET_STRING)
            .ok_or("x509: malformed extension value field")?;
        if !seen.insert(id) {
            let dotted = oid::dotted(id);
            release_errors.add(19..23, "x509: certificate contains duplicate extensions");
            release_errors.add(
                23..,
                format!("x509: certificate contains duplicate extension with OID \"{dotted}\""),
            );
        }
        extensions.push(Extension {
            oid: id.to_vec(),
            critical,
            value: value.to_vec(),
        });
    }
    Ok(extensions)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::{Go, fixtures};

    fn error_of(encoded: &[u8]) -> Option<String> {
        TbsCertificate::parse(encoded, &mut ReleaseErrors::default()).err()
    }

    #[test]
    fn a_certificate_must_be_whole_and_alone() {
        let encoded = fixtures::root("ca").certificate().der().to_vec();
        assert_eq!(error_of(&encoded), None);
        assert_eq!(
            error_of(&encoded[..encoded.len() - 1]).unwrap(),
            "x509: malformed certificate"
        );
        assert_eq!(
            error_of(&[&encoded[..], &[0]].concat()).unwrap(),
            "x509: trailing data"
        );
    }

    #[test]
    fn a_negative_serial_number_is_refused_from_go_1_23() {
        let ca = fixtures::root("ca");
        let mut encoded = ca.certificate().der().to_vec();
        let serial_start = memchr::memmem::find(&encoded, ca.certificate().serial()).unwrap();
        encoded[serial_start] = 0x80;
        let mut errors = ReleaseErrors::default();
        assert!(TbsCertificate::parse(&encoded, &mut errors).is_ok());
        assert_eq!(errors.first_in(Go(22)), None);
        assert_eq!(
            errors.first_in(Go(23)),
            Some("x509: negative serial number")
        );
    }
}
