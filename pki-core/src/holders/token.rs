//! Which key signed a service-account token, and when the kubelet replaces one.

use super::pod::{Pod, ProjectedToken};
use crate::config::token::{key_id, key_id_in, segment};
use crate::time::{DAY, Time};
use crate::x509::PublicKey;

/// The kubelet looks at a pod's volumes about once a minute, and client-go reads its token again as often.
const DELAY_SECONDS: i64 = 3 * 60;

/// By the key that its header names. The signature is not checked, so the header alone will do.
pub(crate) fn is_signed_by(token: &str, key: &PublicKey) -> bool {
    key_id_in(token) == Some(key_id(key))
}

/// Whether the token works today, and would not without `key`.
pub(super) fn needs_key(token: &str, key: &PublicKey, now: Time) -> bool {
    is_signed_by(token, key)
        && segment(token, 1)["exp"]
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
