//! Hides secrets in the lines of a log that are about to be quoted.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

pub(crate) const MASK: &str = "REDACTED";
/// How far around an excerpt the name of a secret, or the `@` after a password, is looked for.
const SURROUNDINGS: usize = 400;
/// A flag, variable or key whose name suggests that its value is a secret.
const SECRET_NAME: &str = r"[a-z0-9_.-]*(?:token|passw|[_.-]pass(?:[_.-]|(?-u:\b))|[_.-]pwd|passphrase|secret|credential|access.?key|api.?key|certificate.?key|key-data|ETCDCTL_USER)[a-z0-9_.-]*";
/// What parts two arguments: a space, or the comma or dash of a list in JSON, Python or YAML.
const NEXT_ARGUMENT: &str = r#"(?:["'] ?, ?|,? - |,? |,)"#;

/// The ways in which a quoted value starts in a shell, in JSON and in Python.
const QUOTE_OPENINGS: [&str; 7] = ["\"", "'", "u\"", "u'", "b'", "[\"", "['"];

/// Compiles a regular expression that is a constant of the program.
pub(crate) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("patterns are constants, and tests compile each")
}

/// What announces a secret. The secret starts where the match ends.
static ANNOUNCEMENT: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        // A name and a value under separate keys, as in a pod's `env`.
        format!(r#"{SECRET_NAME}["']?,? ["']?value["']? ?: ?|{SECRET_NAME}["'],["']value["']:"#),
        // An assignment, a key of a map, or an HTTP header.
        format!(r#"{SECRET_NAME}["']? ?(?:=>|[=:]) ?(?:(?:Bearer|Basic) )?"#),
        // A flag.
        format!(
            r#"(?:^|[ "'\[,])-(?:{SECRET_NAME}|-?user(?:name)?|-proxy-user|passin|passout)(?:=|{NEXT_ARGUMENT})"#
        ),
        format!(r"sshpass{NEXT_ARGUMENT}u?.?-p{NEXT_ARGUMENT}?"),
        // Words of keepalived, haproxy, HTTP, OpenSSL and Docker.
        r#"(?-u:\b)(?:(?:auth_pass|stats auth|password|Bearer|Basic) |pass[=:]|"auth": ?)"#.into(),
    ];
    pattern(&format!("(?i){}", forms.join("|")))
});
/// A password before an `@`, with or without a scheme, and curl's `-u user:password`.
static USER_INFO: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r#"://([^\s"]+)@|[A-Za-z0-9_ =]:(/?[^\s"/][^\s"]*)@|[ "']-[uU]{NEXT_ARGUMENT}?(?:u?"[^\s":]+:([^"]+)|u?'[^\s':]+:([^']+)|[^\s:]+:(\S+))"#
    ))
});
/// JSON web tokens, bootstrap and k3s tokens, and anything long enough to be part of a key.
static BY_SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"eyJ[A-Za-z0-9_.-]{20,}|(?-u:\b)[a-z0-9]{6}\.[a-z0-9]{16}(?-u:\b)|K10[0-9a-f]{20,}\S*|BEGIN [A-Z ]*PRIVATE KEY[^:]*|[A-Za-z0-9+/]{48,}=*",
    )
});
/// A comment ends with its line, or with the string of JSON that holds it. `#12` is a number, not a comment.
static TRAILING_COMMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#" #[^0-9"](?:[^"]|"[^,}\]])*"#));

/// A whole line without its secrets.
pub(crate) fn log_line(text: &str) -> String {
    excerpt(text, 0..text.len(), Vec::new())
}

/// The comments within `line`, to be hidden because people note old passwords there. A comment ends where the
/// failure's message starts, at the offset `failure`.
pub(crate) fn comments(text: &str, line: Range<usize>, failure: usize) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for part in [line.start..failure, failure..line.end] {
        for comment in TRAILING_COMMENT.find_iter(&text[part.clone()]) {
            let start = part.start + comment.start();
            found.push(start + " #".len()..start + comment.as_str().trim_end().len());
        }
    }
    found
}

/// A part of `text` without its secrets, also those that only the text around the part gives away.
/// The ranges in `hidden` are masked too.
pub(crate) fn excerpt(text: &str, part: Range<usize>, mut hidden: Vec<Range<usize>>) -> String {
    let start = text.floor_char_boundary(part.start.saturating_sub(SURROUNDINGS));
    let end = text.ceil_char_boundary(part.end + SURROUNDINGS);
    for secret in secrets(&text[start..end]) {
        hidden.push(start + secret.start..start + secret.end);
    }
    hidden.sort_by_key(|secret| secret.start);
    let mut out = String::new();
    let mut position = part.start;
    for secret in hidden {
        if secret.is_empty() || secret.end <= position || secret.start >= part.end {
            continue;
        }
        out += &text[position..secret.start.max(position)];
        if !out.ends_with(MASK) {
            out += MASK;
        }
        position = secret.end.min(part.end);
    }
    out + &text[position..part.end]
}

/// The places of the secrets in `text`. They may overlap.
fn secrets(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut position = 0;
    while let Some(announcement) = ANNOUNCEMENT.find_at(text, position) {
        found.extend(announced_value(text, announcement.range()));
        // The space that ends one announcement may start the next.
        position = text.floor_char_boundary(announcement.end() - 1);
    }
    for captures in USER_INFO.captures_iter(text) {
        let Some(password) = captures.iter().skip(1).flatten().next() else {
            continue;
        };
        let is_image = text[password.end()..].starts_with("@sha256:");
        if !is_image {
            found.push(password.range());
        }
    }
    for shape in BY_SHAPE.find_iter(text) {
        if !is_long_path(shape.as_str()) {
            found.push(shape.range());
        }
    }
    found
}

/// A long path is made of the same characters as base64, but has many slashes and few capitals.
fn is_long_path(text: &str) -> bool {
    text.matches('/').count() > 3
        && !text.contains(['+', '='])
        && text.bytes().filter(u8::is_ascii_uppercase).count() < 8
}

/// The value that follows `announcement`, unless it is plainly no secret.
fn announced_value(text: &str, announcement: Range<usize>) -> Option<Range<usize>> {
    let before = &text[..announcement.start];
    let name = text[announcement.clone()].to_ascii_lowercase();
    let after = &text[announcement.end..];
    // In "invalid bearer token: reason", what follows is prose.
    let is_bearer_token = (name == "bearer " && after.starts_with("token"))
        || (before.ends_with("bearer ") && name.starts_with("token"));
    if is_bearer_token {
        return None;
    }
    let mut start = announcement.end;
    let mut quote = None;
    if let Some(opening) = QUOTE_OPENINGS
        .iter()
        .find(|opening| after.starts_with(**opening))
    {
        start += opening.len();
        quote = opening.chars().last();
    } else if name.ends_with('=') {
        quote = quote_before_name(before, &name);
    }
    let value = leading_value(&text[start..], quote);
    if is_harmless(&name, value) {
        return None;
    }
    Some(start..start + value.len())
}

/// The quote that opens a whole assignment, as in `"NAME=two words"`. The announcement may or may not include it.
fn quote_before_name(before: &str, announcement: &str) -> Option<char> {
    let is_quote = |c: &char| matches!(c, '"' | '\'');
    let included = announcement.chars().next().filter(is_quote);
    included.or(before.chars().last().filter(is_quote))
}

/// The text up to the closing `quote`, or else the first word.
fn leading_value(text: &str, quote: Option<char>) -> &str {
    if let Some(quote) = quote {
        for (index, _) in text.match_indices(quote) {
            // Backslashes are gone from a cleaned line, so a quote counts only where a value can end.
            let next = text[index + 1..].chars().next();
            if next.is_none_or(|next| " ,:;]})\"'".contains(next)) {
                return &text[..index];
            }
        }
    }
    let word = text.split(' ').next().unwrap_or(text);
    word.trim_end_matches(['"', '\'', ','])
}

fn is_harmless(name: &str, value: &str) -> bool {
    let names_a_file = ["file", "path", "dir", "config"]
        .iter()
        .any(|word| name.contains(word));
    let is_file = names_a_file && value.starts_with('/');
    let is_next_flag = value.starts_with("--") && !name.ends_with('=');
    let is_syntax = matches!(value, "" | "{" | "[" | "{}" | "[]");
    is_file || is_next_flag || is_syntax
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_however_they_are_passed() {
        for line in [
            "etcdctl --password HIDDEN get",
            "etcdctl -password=HIDDEN get",
            "etcdctl --user root:HIDDEN get",
            "etcdctl --user=root:HIDDEN get",
            "etcdctl --password 'two HIDDEN' get",
            r#"etcdctl --password "quote"HIDDEN" get"#,
            r#"["etcdctl", "--user", "root:HIDDEN", "--password", "two HIDDEN", "get"]"#,
            r#"["--password=two HIDDEN","--token","HIDDEN"]"#,
            "[u'--password', u'HIDDEN']",
            "[etcdctl, --password, HIDDEN]",
            "args: - --oidc-client-secret - HIDDEN - --v=2",
            "--password --token HIDDEN",
            r#"{"name": "DB_PASSWORD", "value": "HIDDEN"}"#,
            r#"{"name":"DB_PASSWORD","value":"HIDDEN"}"#,
            "- name: DB_PASSWORD value: HIDDEN",
            r#"Environment="DB_PASSWORD=two HIDDEN""#,
            r#"{"ansible_become_pass": "HIDDEN"}"#,
            r#"Get "https://bob:p@HIDDEN@192.0.2.1:6443": EOF"#,
            "https://bob:a/HIDDEN,b@proxy:3128",
            "https://HIDDEN@git.example/x",
            "HTTPS_PROXY=bob:HIDDEN@proxy:3128",
            "curl -u root:HIDDEN https://e1:2379",
            r#"["curl", "-u", "root:two HIDDEN"]"#,
            "sshpass -p HIDDEN ssh n1",
            "openssl rsa -passin pass:HIDDEN",
            "Authorization: Bearer HIDDEN",
            "X-Auth-Token: Bearer HIDDEN",
        ] {
            let masked = log_line(line);
            assert!(
                masked.contains(MASK) && !masked.contains("HIDDEN"),
                "{masked}"
            );
        }
    }

    #[test]
    fn evidence_stays() {
        for line in [
            r#"Get "https://192.0.2.1:6443/api?limit=1": x509: certificate signed by unknown authority"#,
            "invalid bearer token: square/go-jose: error in cryptographic primitive",
            "--token-auth-file=/etc/kubernetes/tokens.csv",
            r#"User "system:node:n1" cannot pull registry.example:5000/etcd@sha256:0a"#,
            "open /var/lib/kubelet/pods/volumes/kubernetes/projected/serviceaccount/ca: no such file",
        ] {
            assert_eq!(log_line(line), line);
        }
    }

    #[test]
    fn a_comment_ends_where_its_string_does_or_the_failure_starts() {
        for (line, expected) in [
            ("EOF --a=1 # was \"x\" once", "EOF --a=1 #REDACTED"),
            (
                r#"{"cmd": "a #old", "msg": "EOF"}"#,
                r#"{"cmd": "a #REDACTED", "msg": "EOF"}"#,
            ),
            (
                "open /a.pem # old: EOF, see #12",
                "open /a.pem #REDACTED EOF, see #12",
            ),
        ] {
            let hidden = comments(line, 0..line.len(), line.find("EOF").unwrap());
            assert_eq!(excerpt(line, 0..line.len(), hidden), expected);
        }
    }

    #[test]
    fn an_excerpt_is_masked_by_what_stands_outside_it() {
        let line = r#""--password", "two words", https://bob:other@n1"#;
        assert_eq!(
            excerpt(line, 19..43, Vec::new()),
            r#"REDACTED", https://REDACTED"#
        );
    }
}
