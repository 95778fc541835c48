//! Undoes what terminals, web pages and layers of JSON did to a line.

use std::sync::LazyLock;

use regex::Regex;

use crate::mask::pattern;

/// Colour codes, backslash escapes however often they were escaped again, and HTML entities.
static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
    let colour = r"(?:\x1b|\\+u001[bB]|\\+x1b|\\+033|\^\[|\x{FFFD}|␛)\[[0-9;]*[A-Za-z]";
    pattern(&format!(
        r#"{colour}|\\+u00[0-7][0-9a-fA-F]|\\+[nrt]|\\+|&(?:amp;)*(?:quot|apos|lt|gt|amp|nbsp|#x?[0-9a-fA-F]{{1,4}});"#
    ))
});
/// `ssh -vvv` chatters about broken pipes on connections that work.
static SSH_DEBUG: LazyLock<Regex> = LazyLock::new(|| pattern(r"debug[123]: [^\\]*"));

/// Plain text, with single spaces between its words.
pub(super) fn line(raw: &str) -> String {
    let without_chatter = if raw.contains("debug") {
        SSH_DEBUG.replace_all(raw, "")
    } else {
        raw.into()
    };
    let unescaped = ESCAPES.replace_all(&without_chatter, |escape: &regex::Captures| {
        unescape(&escape[0]).map(String::from).unwrap_or_default()
    });
    let mut cleaned = String::with_capacity(unescaped.len());
    for c in unescaped.chars() {
        match c {
            '“' | '”' | '„' | '″' => cleaned.push('"'),
            '‘' | '’' => cleaned.push('\''),
            // The borders of boxes, and characters that show as nothing.
            '─'..='╿' | '\u{feff}' | '\0' => {}
            _ if c.is_whitespace() || c.is_control() => {
                if !cleaned.is_empty() && !cleaned.ends_with(' ') {
                    cleaned.push(' ');
                }
            }
            _ => cleaned.push(c),
        }
    }
    cleaned.truncate(cleaned.trim_end().len());
    cleaned
}

/// The character that a match of [`ESCAPES`] stands for. Colour codes and bare backslashes stand for none.
fn unescape(escape: &str) -> Option<char> {
    if let Some(entity) = escape.strip_prefix('&') {
        // An entity that was escaped again reads `&amp;quot;`.
        let name = entity.trim_end_matches(';').rsplit(';').next()?;
        return html_entity(name);
    }
    let code = escape.trim_start_matches('\\');
    if matches!(code, "n" | "r" | "t") {
        return Some(' ');
    }
    from_hex(code.strip_prefix('u')?)
}

fn html_entity(name: &str) -> Option<char> {
    match name {
        "quot" => Some('"'),
        "apos" => Some('\''),
        "lt" => Some('<'),
        "gt" => Some('>'),
        "amp" => Some('&'),
        "nbsp" => Some(' '),
        _ => match name.strip_prefix("#x") {
            Some(digits) => from_hex(digits),
            None => char::from_u32(name.strip_prefix('#')?.parse().ok()?),
        },
    }
}

fn from_hex(digits: &str) -> Option<char> {
    char::from_u32(u32::from_str_radix(digits, 16).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_mangling_is_undone() {
        for (raw, expected) in [
            ("\x1b[31mred\x1b[0m \\u001b[1mbold", "red bold"),
            (r#"\\\"a\\nb\u003ec\""#, "\"a b>c\""),
            ("&amp;quot;a&#39;&#x3c;&nbsp;b", "\"a'< b"),
            ("│  “a”\t‘b’  │\r", "\"a\" 'b'"),
            (r"up\ndebug1: Broken pipe\ndown", "up down"),
        ] {
            assert_eq!(line(raw), expected);
        }
    }
}
