//! Hides secrets in text that is about to be quoted or saved.

use std::sync::LazyLock;

use regex::{Captures, Regex};

pub(crate) const MASK: &str = "REDACTED";
const SECRET_NAME: &str = r"[A-Za-z0-9_.-]*(?:token|passw|_pass|passphrase|secret|credential|access.?key|api.?key|certificate-key|key-data|ETCDCTL_USER)[A-Za-z0-9_.-]*";

pub(crate) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("patterns are constants, and tests compile each")
}

/// `name=value`, `name: value` and `--name value`.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let name = format!(
        r#"{SECRET_NAME}["']?[ \t]*[=:][ \t]*|--(?:{SECRET_NAME}|user)[ \t=]+|\b(?:auth_pass|stats auth|password|Bearer|Basic)[ \t]+"#
    );
    pattern(&format!(r#"(?i)({name})("[^"\n]*"?|'[^'\n]*'?|[^\s"']+)"#))
});
static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"(://[^/\s:@]*:)[^/\s@]+@"));
/// JSON web tokens, bootstrap and k3s tokens, and anything long enough to be part of a key.
static BY_SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"eyJ[A-Za-z0-9_.-]{20,}|\b[a-z0-9]{6}\.[a-z0-9]{16}\b|K10[0-9a-f]{20,}\S*|BEGIN [A-Z ]*PRIVATE KEY[^:]*|[A-Za-z0-9+/]{48,}=*",
    )
});

pub(crate) fn names_secret(name: &str) -> bool {
    ASSIGNMENT.is_match(&format!("{name}=x"))
}

/// Masks values whose names suggest a secret. Paths and references to variables stay.
pub(crate) fn values(text: &str) -> String {
    let masked = ASSIGNMENT.replace_all(text, |found: &Captures| {
        let (name, value) = (&found[1], &found[2]);
        let bare = value.trim_start_matches(['"', '\'']);
        let is_file = bare.starts_with('/')
            && ["file", "path", "dir", "config"].iter().any(|word| name.to_lowercase().contains(word));
        let is_syntax = matches!(bare, "" | "\\" | "|" | ">" | "|-" | ">-" | "{" | "[" | "{}" | "[]")
            || bare.starts_with("--")
            || bare.starts_with("${");
        let quote = &value[..value.len() - bare.len()];
        if is_file || is_syntax {
            found[0].to_string()
        } else {
            format!("{name}{quote}{MASK}{}", if value.ends_with(quote) { quote } else { "" })
        }
    });
    URL_PASSWORD.replace_all(&masked, format!("${{1}}{MASK}@")).into_owned()
}

/// For a line of a log, where a secret may stand without a name.
pub(crate) fn log_line(text: &str) -> String {
    let is_path = |found: &str| {
        found.matches('/').count() > 3
            && !found.contains(['+', '='])
            && found.bytes().filter(u8::is_ascii_uppercase).count() < 8
    };
    let by_shape = BY_SHAPE
        .replace_all(text, |found: &Captures| if is_path(&found[0]) { found[0].to_string() } else { MASK.into() });
    // In "invalid bearer token: reason", what follows is prose.
    values(&by_shape.replace("bearer token", "bearer\u{1}to\u{1}ken")).replace("bearer\u{1}to\u{1}ken", "bearer token")
}
