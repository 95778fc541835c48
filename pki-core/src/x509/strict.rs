//! What OpenSSL demands of a chain in its strict mode, and Go does not.

use super::cert::Certificate;
use super::oid;

/// The messages are OpenSSL's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(crate) enum StrictFault {
    #[strum(to_string = "invalid CA certificate")]
    NoBasicConstraints,
    #[strum(to_string = "Basic Constraints of CA cert not marked critical")]
    ConstraintsNotCritical,
    #[strum(to_string = "CA cert does not include key usage extension")]
    NoKeyUsage,
    #[strum(to_string = "Missing Authority Key Identifier")]
    NoAuthorityKeyId,
    #[strum(to_string = "Missing Subject Key Identifier")]
    NoSubjectKeyId,
}

/// `chain` runs from the leaf to the root. A CA's fault comes first, since a leaf cannot name a CA that has no identifier.
pub(crate) fn strict_fault(chain: &[Certificate]) -> Option<(&Certificate, StrictFault)> {
    let (leaf, cas) = chain.split_first()?;
    let root = cas.last()?;
    for ca in cas.iter().rev() {
        if let Some(fault) = ca.strict_fault_as_ca() {
            return Some((ca, fault));
        }
        if ca != root && ca.authority_key_id().is_empty() {
            return Some((ca, StrictFault::NoAuthorityKeyId));
        }
    }
    let lacks_key_id = leaf.version() == 3 && leaf.authority_key_id().is_empty();
    lacks_key_id.then_some((leaf, StrictFault::NoAuthorityKeyId))
}

impl Certificate {
    pub(crate) fn strict_fault_as_ca(&self) -> Option<StrictFault> {
        let find = |wanted: &[u8]| {
            self.encoded_extensions()
                .iter()
                .find(|extension| extension.oid == wanted)
        };
        match find(oid::BASIC_CONSTRAINTS) {
            None => Some(StrictFault::NoBasicConstraints),
            Some(constraints) if !constraints.critical => Some(StrictFault::ConstraintsNotCritical),
            Some(_) if find(oid::KEY_USAGE).is_none() => Some(StrictFault::NoKeyUsage),
            Some(_) if find(oid::SUBJECT_KEY_ID).is_none() => Some(StrictFault::NoSubjectKeyId),
            Some(_) => None,
        }
    }
}
