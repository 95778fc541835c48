//! Checks the names that a caller gives.

use crate::error::{Error, Result};
use crate::snapshot::Snapshot;
use crate::text::some_of;
use crate::x509::Host;

const MAX_NAME_LENGTH: usize = 253;

pub(super) fn require_node(snapshot: &Snapshot, name: &str) -> Result<()> {
    if snapshot.node_names().any(|known| known == name) {
        return Ok(());
    }
    Err(Error::usage(format!(
        "there is no node {name:?} among {}",
        some_of(snapshot.node_names())
    )))
}

/// A host name, a wildcard or an address.
pub(super) fn parse_host(text: &str) -> Result<Host> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    let is_name = (1..=MAX_NAME_LENGTH).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text.trim_start_matches("*.").chars().all(is_allowed);
    let host = Host::parse(text);
    if is_name || host.ip().is_some() {
        return Ok(host);
    }
    Err(Error::usage(format!(
        "{text:?} is not a host name or an address"
    )))
}
