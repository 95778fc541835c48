//! Which values of an object are kept. A Secret's passwords and tokens are not.

use memchr::memmem;

use super::system;
use crate::model::{ObjectKind, ObjectName};

const PEM_START: &[u8] = b"-----BEGIN ";
const PEM_ENDINGS: [&str; 6] = [".crt", ".pem", ".key", ".pub", ".cer", ".cert"];
const PEM_NAMES: [&str; 3] = ["ca", "cert", "key"];
/// Go finds as little in this as in the value that it stands for.
const STAND_IN: &[u8] = b"(no PEM)\n";

/// What a snapshot holds of a value. `None` if that is nothing, or if the value was redacted before.
pub(crate) fn as_kept<'v>(object: &ObjectName, key: &str, value: &'v [u8]) -> Option<&'v [u8]> {
    if is_redacted(value) {
        return None;
    }
    if ObjectKind::CALLERS.contains(&object.kind) || system::is_read_whole(object, key) {
        return Some(value);
    }
    let is_named_so =
        PEM_NAMES.contains(&key) || PEM_ENDINGS.iter().any(|ending| key.ends_with(ending));
    let has_pem =
        memmem::find(value, PEM_START).is_some() && memmem::find(value, b"OPENSSH").is_none();
    if has_pem && (is_named_so || value.trim_ascii_start().starts_with(PEM_START)) {
        Some(value)
    } else if is_named_so {
        Some(if value.is_empty() { value } else { STAND_IN })
    } else {
        None
    }
}

/// As must-gather, kubectl and people hide a value.
fn is_redacted(value: &[u8]) -> bool {
    let length = value.strip_suffix(b" bytes long");
    let has_mark = |mark: &[u8]| memmem::find(&value.to_ascii_lowercase(), mark).is_some();
    length.is_some_and(|digits| digits.iter().all(u8::is_ascii_digit))
        || value.len() < 32 && (has_mark(b"redacted") || has_mark(b"omitted") || has_mark(b"***"))
}

/// Whether a ConfigMap's value may set etcd up. It is needed only until the pods' programs are known.
pub(super) fn may_configure_etcd(key: &str, value: &[u8]) -> bool {
    key.starts_with("ETCD_") || memmem::find(value, b"listen-client-urls").is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_certificates_and_their_keys_are_kept() {
        let secret = ObjectName::new(ObjectKind::Secret, "shop", "a");
        let pem = &b"-----BEGIN CERTIFICATE-----"[..];
        for (key, value, kept) in [
            ("server", pem, Some(pem)),
            ("password", b"hush", None),
            ("api.key", b"hush", Some(STAND_IN)),
            (
                "account.json",
                br#"{"token": "hush", "key": "-----BEGIN PRIVATE KEY"}"#,
                None,
            ),
            ("id", b"-----BEGIN OPENSSH PRIVATE KEY-----", None),
            ("tls.key", b"1675 bytes long", None),
            ("tls.key", b"<REDACTED>", None),
            ("tls.key", b"", Some(b"")),
        ] {
            assert_eq!(as_kept(&secret, key, value), kept, "{key}");
        }
    }
}
