//! The extensions that decide a handshake, decoded as Go's `processExtensions` does. Errors are Go's.

use std::collections::HashSet;

use super::constraints::NameConstraints;
use super::der::{self, Der};
use super::go::{Go, ReleaseErrors};
use super::host::Host;
use super::usage::Usage;
use super::{general_name, oid};

const KEY_CERT_SIGN: u16 = 0x0400;

/// One extension, with its value still encoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Extension {
    pub oid: Vec<u8>,
    pub critical: bool,
    pub value: Vec<u8>,
}

impl Extension {
    pub fn new(oid: &[u8], value: Vec<u8>) -> Extension {
        Extension {
            oid: oid.to_vec(),
            critical: false,
            value,
        }
    }

    pub fn critical(oid: &[u8], value: Vec<u8>) -> Extension {
        Extension {
            critical: true,
            ..Extension::new(oid, value)
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let critical = if self.critical {
            der::ENCODED_TRUE
        } else {
            &[]
        };
        let value = der::encode(der::OCTET_STRING, &[&self.value]);
        der::encode_sequence(&[&der::encode_oid(&self.oid), critical, &value])
    }
}

/// What the extensions of one certificate say.
#[derive(Debug, Default)]
pub(super) struct Extensions {
    pub has_alt_names: bool,
    pub hosts: Vec<Host>,
    /// Alternative names that are neither host nor address, encoded.
    pub other_names: Vec<Vec<u8>>,
    /// The nine bits of the key usage, from the highest down. Zero allows everything.
    key_usage: u16,
    /// The identifiers of the extended key usages. None allows everything.
    pub usages: Vec<Vec<u8>>,
    /// `None` without basic constraints.
    pub is_ca: Option<bool>,
    pub path_length: Option<i64>,
    pub subject_key_id: Vec<u8>,
    pub authority_key_id: Vec<u8>,
    pub name_constraints: Option<NameConstraints>,
    /// It has a critical extension that no Go release handles.
    has_unknown_critical: bool,
    /// It has a critical extension about policies, which Go handles from 1.24.
    has_critical_policy: bool,
    /// It requires or maps policies, so that Go's verdict depends on a policy tree.
    pub restricts_policies: bool,
}

impl Extensions {
    pub fn add(
        &mut self,
        extension: &Extension,
        release_errors: &mut ReleaseErrors,
    ) -> Result<(), String> {
        if extension.critical
            && let Some(name) = name_if_never_critical(&extension.oid)
        {
            release_errors.add(23.., format!("x509: {name} incorrectly marked critical"));
        }
        let value = Der(&extension.value);
        let mut is_handled = true;
        match extension.oid.as_slice() {
            oid::KEY_USAGE => self.key_usage = key_usage(value)?,
            oid::BASIC_CONSTRAINTS => self.read_basic_constraints(value, release_errors)?,
            oid::ALT_NAMES => is_handled = self.read_alt_names(value)?,
            oid::NAME_CONSTRAINTS => {
                let constraints = NameConstraints::parse(value)?;
                is_handled = !constraints.has_unknown_kind;
                self.name_constraints = Some(constraints);
            }
            oid::EXTENDED_KEY_USAGE => self.usages = extended_key_usages(value)?,
            oid::SUBJECT_KEY_ID => self.subject_key_id = subject_key_id(value)?,
            oid::AUTHORITY_KEY_ID => self.authority_key_id = authority_key_id(value)?,
            oid::DISTRIBUTION_POINTS => check_distribution_points(value)?,
            oid::AUTHORITY_INFO => check_authority_info(value)?,
            oid::POLICIES => check_policies(value, release_errors)?,
            oid::POLICY_MAPPINGS | oid::POLICY_CONSTRAINTS | oid::INHIBIT_ANY_POLICY => {
                self.has_critical_policy |= extension.critical;
                match restricts_policies(&extension.oid, value) {
                    Ok(restricts) => self.restricts_policies |= restricts,
                    Err(error) => release_errors.add(24.., error),
                }
            }
            _ => is_handled = false,
        }
        if extension.critical && !is_handled {
            self.has_unknown_critical = true;
        }
        Ok(())
    }

    pub fn has_unhandled_critical(&self, go: Go) -> bool {
        self.has_unknown_critical || (self.has_critical_policy && !go.since(24))
    }

    pub fn allows(&self, usage: Usage) -> bool {
        self.usages.is_empty()
            || self
                .usages
                .iter()
                .any(|id| id == usage.oid() || id == oid::ANY_USAGE)
    }

    pub fn key_may_sign_certificates(&self) -> bool {
        self.key_usage == 0 || self.key_usage & KEY_CERT_SIGN != 0
    }

    fn read_basic_constraints(
        &mut self,
        mut value: Der,
        release_errors: &mut ReleaseErrors,
    ) -> Result<(), &'static str> {
        const INVALID: &str = "x509: invalid basic constraints";
        // Before 1.20, Go tells its three errors apart by a letter.
        let mut invalid = |letter: char| {
            release_errors.add(..20, format!("{INVALID} {letter}"));
            INVALID
        };
        let mut fields = value.sequence().ok_or_else(|| invalid('a'))?;
        self.is_ca = Some(fields.optional_boolean().ok_or_else(|| invalid('b'))?);
        let mut path_length = None;
        if fields.next_is(der::INTEGER) {
            path_length = Some(fields.small_integer().ok_or_else(|| invalid('c'))?);
        }
        match path_length {
            Some(..0) => release_errors.add(25.., INVALID),
            _ => self.path_length = path_length,
        }
        Ok(())
    }

    /// Returns whether any name is of a kind that Go knows.
    fn read_alt_names(&mut self, mut value: Der) -> Result<bool, String> {
        use general_name::{DNS, EMAIL, IP, URI};

        self.has_alt_names = true;
        let mut names = value
            .sequence()
            .ok_or("x509: invalid subject alternative names")?;
        let mut has_known_kind = false;
        while !names.is_empty() {
            let (tag, name) = names
                .any()
                .ok_or("x509: invalid subject alternative name")?;
            has_known_kind |= matches!(tag, EMAIL | DNS | URI | IP);
            match tag {
                EMAIL if !name.is_ascii() => return Err("x509: SAN rfc822Name is malformed".into()),
                DNS if !name.is_ascii() => return Err("x509: SAN dNSName is malformed".into()),
                URI if !name.is_ascii() => {
                    return Err("x509: SAN uniformResourceIdentifier is malformed".into());
                }
                DNS => {
                    let name = String::from_utf8_lossy(name).into_owned();
                    self.hosts.push(Host::Dns(name));
                }
                IP => {
                    let Some(ip) = general_name::decode_ip(name) else {
                        let length = name.len();
                        return Err(format!("x509: cannot parse IP address of length {length}"));
                    };
                    self.hosts.push(Host::Ip(ip.to_canonical()));
                }
                _ => self.other_names.push(der::encode(tag, &[name])),
            }
        }
        Ok(has_known_kind)
    }
}

fn name_if_never_critical(extension: &[u8]) -> Option<&'static str> {
    match extension {
        oid::AUTHORITY_KEY_ID => Some("authority key identifier"),
        oid::SUBJECT_KEY_ID => Some("subject key identifier"),
        oid::AUTHORITY_INFO => Some("authority info access"),
        _ => None,
    }
}

fn key_usage(mut value: Der) -> Result<u16, &'static str> {
    match *value.bits().ok_or("x509: invalid key usage")? {
        [] => Ok(0),
        [first] => Ok(u16::from_be_bytes([first, 0])),
        [first, second, ..] => Ok(u16::from_be_bytes([first, second & 0x80])),
    }
}

fn extended_key_usages(mut value: Der) -> Result<Vec<Vec<u8>>, &'static str> {
    value
        .sequence_of(|list| Some(list.oid()?.to_vec()))
        .ok_or("x509: invalid extended key usages")
}

fn subject_key_id(mut value: Der) -> Result<Vec<u8>, &'static str> {
    let key_id = value
        .bytes(der::OCTET_STRING)
        .ok_or("x509: invalid subject key identifier")?;
    Ok(key_id.to_vec())
}

fn authority_key_id(mut value: Der) -> Result<Vec<u8>, &'static str> {
    let mut fields = value
        .sequence()
        .ok_or("x509: invalid authority key identifier")?;
    Ok(fields.bytes(der::primitive(0)).unwrap_or_default().to_vec())
}

fn check_distribution_points(mut value: Der) -> Result<(), &'static str> {
    const POINT_NAME: u8 = der::constructed(0);
    const FULL_NAME: u8 = der::constructed(0);
    const INVALID_POINT: &str = "x509: invalid CRL distribution point";
    let mut points = value
        .sequence()
        .ok_or("x509: invalid CRL distribution points")?;
    while !points.is_empty() {
        let mut point = points.sequence().ok_or(INVALID_POINT)?;
        if let Some(mut name) = point.nested(POINT_NAME) {
            name.nested(FULL_NAME).ok_or(INVALID_POINT)?;
        }
    }
    Ok(())
}

fn check_authority_info(mut value: Der) -> Result<(), &'static str> {
    value
        .sequence_of(|list| list.sequence()?.oid())
        .ok_or("x509: invalid authority info access")?;
    Ok(())
}

fn check_policies(mut value: Der, release_errors: &mut ReleaseErrors) -> Result<(), &'static str> {
    const INVALID: &str = "x509: invalid certificate policies";
    let policies = value
        .sequence_of(|list| list.sequence()?.oid())
        .ok_or(INVALID)?;
    let distinct: HashSet<_> = policies.iter().collect();
    if distinct.len() < policies.len() {
        release_errors.add(24.., INVALID);
    }
    Ok(())
}

/// Whether one of the three extensions that govern policies requires or maps any.
fn restricts_policies(extension: &[u8], mut value: Der) -> Result<bool, &'static str> {
    const REQUIRE_EXPLICIT_POLICY: u8 = der::primitive(0);
    match extension {
        oid::POLICY_MAPPINGS => {
            let mappings = value
                .sequence_of(Der::sequence)
                .ok_or("x509: invalid policy mappings extension")?;
            Ok(!mappings.is_empty())
        }
        oid::POLICY_CONSTRAINTS => {
            let fields = value
                .sequence()
                .ok_or("x509: invalid policy constraints extension")?;
            Ok(fields.next_is(REQUIRE_EXPLICIT_POLICY))
        }
        _ => {
            value
                .small_integer()
                .ok_or("x509: invalid inhibit any policy extension")?;
            Ok(false)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(extension: Extension) -> Result<Extensions, String> {
        let mut extensions = Extensions::default();
        extensions.add(&extension, &mut ReleaseErrors::default())?;
        Ok(extensions)
    }

    #[test]
    fn a_usage_is_allowed_if_it_or_any_or_none_is_listed() {
        let allows_server = |usage: &[u8]| {
            let value = der::encode_sequence(&[&der::encode_oid(usage)]);
            read(Extension::new(oid::EXTENDED_KEY_USAGE, value))
                .unwrap()
                .allows(Usage::Server)
        };
        assert!(allows_server(oid::SERVER_AUTH));
        assert!(allows_server(oid::ANY_USAGE));
        assert!(!allows_server(oid::CLIENT_AUTH));
        assert!(Extensions::default().allows(Usage::Server));
    }

    #[test]
    fn a_malformed_alternative_name_gives_the_error_of_go() {
        let error = |tag, name: &[u8]| {
            let value = der::encode_sequence(&[&der::encode(tag, &[name])]);
            read(Extension::new(oid::ALT_NAMES, value)).unwrap_err()
        };
        assert_eq!(
            error(general_name::DNS, "é".as_bytes()),
            "x509: SAN dNSName is malformed"
        );
        assert_eq!(
            error(general_name::IP, &[1, 2, 3]),
            "x509: cannot parse IP address of length 3"
        );
    }

    #[test]
    fn a_critical_policy_extension_is_handled_from_go_1_24() {
        let value = vec![der::INTEGER, 1, 0];
        let extensions = read(Extension::critical(oid::INHIBIT_ANY_POLICY, value)).unwrap();
        assert!(extensions.has_unhandled_critical(Go(23)));
        assert!(!extensions.has_unhandled_critical(Go(24)));
    }
}
