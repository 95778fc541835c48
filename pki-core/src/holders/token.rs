//! Which key signed a service-account token, and when the kubelet replaces one.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

use super::pod::Pod;
use crate::time::DAY;
use crate::x509::sha256;
use crate::{PublicKey, Time};

/// The kubelet looks at a pod's volumes about once a minute, and client-go reads its token again as often.
const DELAY: i64 = 3 * 60;

/// The `kid` that Kubernetes writes into the header of each token that this key signs.
pub(super) fn key_id(key: &PublicKey) -> String {
    URL_SAFE_NO_PAD.encode(sha256(key.der()))
}

/// Null if the token has no such part.
fn part(token: &str, index: usize) -> Value {
    let decoded = token.split('.').nth(index).and_then(|part| URL_SAFE_NO_PAD.decode(part).ok());
    serde_json::from_slice(&decoded.unwrap_or_default()).unwrap_or_default()
}

/// The token's header is enough.
pub(crate) fn is_signed_by(token: &str, key: &PublicKey) -> bool {
    part(token, 0)["kid"] == key_id(key)
}

/// Whether the token works today, and would not without `key`.
pub(super) fn needs_key(token: &str, key: &PublicKey, now: Time) -> bool {
    is_signed_by(token, key) && part(token, 1)["exp"].as_i64().is_none_or(|end| end > now.unix())
}

/// Whether `pod` may still hold a token from before `switched`, when every API server began to sign with `new`.
///
/// `header` gives the header of a token by its path below the kubelet's `pods` folder, if the node showed it.
pub(crate) fn may_be_old<'a>(
    pod: &Pod,
    header: impl Fn(&str) -> Option<&'a str>,
    new: &PublicKey,
    switched: Time,
    now: Time,
) -> bool {
    pod.tokens.iter().any(|token| match header(&token.path) {
        Some(header) => !is_signed_by(header, new),
        None if pod.scheduled.is_none_or(|scheduled| scheduled > switched) => false,
        None => {
            // The kubelet replaces a token after four fifths of its life, or after a day.
            let replaced_after = (token.seconds / 5 * 4).min(DAY);
            now < switched.plus_seconds(replaced_after + DELAY)
        }
    })
}
