//! The parts of a service-account token that need no key to read.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

use crate::x509::{PublicKey, sha256};

/// The `kid` that Kubernetes writes into the header of each token that this key signs.
pub(crate) fn key_id(key: &PublicKey) -> String {
    URL_SAFE_NO_PAD.encode(sha256(key.der()))
}

/// Tokens from before Kubernetes 1.16 have none.
pub(crate) fn key_id_in(token: &str) -> Option<String> {
    let header = segment(token, 0);
    header["kid"]
        .as_str()
        .filter(|id| !id.is_empty())
        .map(String::from)
}

/// The header is segment 0, and the claims are segment 1. Null unless it is JSON in base64.
pub(crate) fn segment(token: &str, index: usize) -> Value {
    let bytes = URL_SAFE_NO_PAD.decode(token.split('.').nth(index).unwrap_or(""));
    serde_json::from_slice(&bytes.unwrap_or_default()).unwrap_or_default()
}
