//! Which key signed a service-account token, and when the kubelet replaces one.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

use super::pod::{Pod, ProjectedToken};
use crate::time::{DAY, Time};
use crate::x509::{PublicKey, sha256};

/// The kubelet looks at a pod's volumes about once a minute, and client-go reads its token again as often.
const DELAY_SECONDS: i64 = 3 * 60;

/// The `kid` that Kubernetes writes into the header of each token that this key signs.
pub(super) fn key_id(key: &PublicKey) -> String {
    URL_SAFE_NO_PAD.encode(sha256(key.der()))
}

fn header(token: &str) -> Value {
    decode(token.split('.').next().unwrap_or(""))
}

fn claims(token: &str) -> Value {
    decode(token.split('.').nth(1).unwrap_or(""))
}

/// Null unless the segment is JSON in base64.
fn decode(segment: &str) -> Value {
    let bytes = URL_SAFE_NO_PAD.decode(segment).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}

/// By the key that its header names. The signature is not checked, so the header alone will do.
pub(crate) fn is_signed_by(token: &str, key: &PublicKey) -> bool {
    header(token)["kid"] == key_id(key)
}

/// Whether the token works today, and would not without `key`.
pub(super) fn needs_key(token: &str, key: &PublicKey, now: Time) -> bool {
    is_signed_by(token, key)
        && claims(token)["exp"]
            .as_i64()
            .is_none_or(|end| end > now.unix())
}

/// Whether `pod` may still hold a token from before `switched`, when every API server began to sign with `new_key`.
///
/// `header_at` gives the header of a token by its path below the kubelet's `pods` folder, if the node showed it.
pub(crate) fn may_be_old<'a>(
    pod: &Pod,
    header_at: impl Fn(&str) -> Option<&'a str>,
    new_key: &PublicKey,
    switched: Time,
    now: Time,
) -> bool {
    let ran_before_switch = pod.scheduled.is_some_and(|scheduled| scheduled <= switched);
    pod.tokens.iter().any(|token| match header_at(&token.path) {
        Some(header) => !is_signed_by(header, new_key),
        None => ran_before_switch && now < replaced_by(token, switched),
    })
}

/// The kubelet replaces a token after four fifths of its life, or after a day.
fn replaced_by(token: &ProjectedToken, issued: Time) -> Time {
    let age = (token.lifetime_seconds / 5 * 4).min(DAY);
    issued.plus_seconds(age + DELAY_SECONDS)
}
