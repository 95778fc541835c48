//! Undoes what terminals, web pages and layers of JSON did to a line.

use std::sync::LazyLock;

use regex::Regex;

use crate::mask::pattern;

static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
    let colour = r"(?:\x1b|\\+u001[bB]|\\+x1b|\\+033|\^\[|\x{FFFD}|␛)\[[0-9;]*[A-Za-z]";
    pattern(&format!(
        r#"{colour}|\\+u00[0-7][0-9a-fA-F]|\\+[nrt]|\\+|&(?:amp;)*(?:quot|apos|lt|gt|amp|nbsp|#x?[0-9a-fA-F]{{1,4}});"#
    ))
});
/// `ssh -vvv` chatters about broken pipes on connections that work.
static SSH_DEBUG: LazyLock<Regex> = LazyLock::new(|| pattern(r"debug[123]: [^\\]*"));

pub(super) fn line(raw: &str) -> String {
    let quiet = if raw.contains("debug") { SSH_DEBUG.replace_all(raw, "") } else { raw.into() };
    let plain = ESCAPES
        .replace_all(&quiet, |found: &regex::Captures| unescape(&found[0]).map(String::from).unwrap_or_default());
    let mut out = String::with_capacity(plain.len());
    for c in plain.chars() {
        match c {
            '“' | '”' | '„' | '″' => out.push('"'),
            '‘' | '’' => out.push('\''),
            '─'..='╿' | '\u{feff}' | '\0' => {}
            _ if c.is_whitespace() || c.is_control() => {
                out.extend((!out.is_empty() && !out.ends_with(' ')).then_some(' '))
            }
            _ => out.push(c),
        }
    }
    out.truncate(out.trim_end().len());
    out
}

fn unescape(escape: &str) -> Option<char> {
    if let Some(entity) = escape.strip_prefix('&') {
        let name = entity.trim_end_matches(';').rsplit(';').next()?;
        let named = [("quot", '"'), ("apos", '\''), ("lt", '<'), ("gt", '>'), ("amp", '&'), ("nbsp", ' ')];
        let numbered = || {
            name.strip_prefix("#x")
                .map_or_else(|| name.get(1..)?.parse().ok(), |digits| u32::from_str_radix(digits, 16).ok())
        };
        return named.iter().find(|(own, _)| *own == name).map(|(_, c)| *c).or_else(|| char::from_u32(numbered()?));
    }
    match escape.trim_start_matches('\\') {
        "n" | "r" | "t" => Some(' '),
        code if code.len() == 5 => char::from_u32(u32::from_str_radix(code.strip_prefix('u')?, 16).ok()?),
        _ => None,
    }
}
