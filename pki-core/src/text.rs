//! Small helpers for text: wording that reports share, and reading a file's bytes as text.

use std::borrow::Cow;
use std::fmt::{Display, Write};

use encoding_rs::{Encoding, UTF_8};

/// The byte-order mark of UTF-8.
pub(crate) const BOM: &[u8] = b"\xef\xbb\xbf";

/// "1 node", "3 nodes".
pub fn count(number: usize, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

pub(crate) fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(separator)
}

/// The first few items, or "none".
pub(crate) fn some_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let text = first_of(items, 6);
    if text.is_empty() { "none".into() } else { text }
}

/// The first `most` items, then how many more there are.
pub fn first_of<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let first = join(items.by_ref().take(most), ", ");
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

pub(crate) fn hex(bytes: &[u8], separator: &str) -> String {
    let mut text = String::with_capacity(bytes.len() * 3);
    for byte in bytes {
        if !text.is_empty() {
            text += separator;
        }
        let _ = write!(text, "{byte:02x}");
    }
    text
}

/// One word of a POSIX shell command, whatever the text holds.
pub(crate) fn shell_word(text: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:,@+=".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.into();
    }
    format!("'{}'", text.replace('\0', "").replace('\'', r"'\''")).into()
}

/// A line up to its first `#`.
pub(crate) fn without_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or(line)
}

/// A file's text: UTF-8, unless a byte-order mark says otherwise. The mark is dropped, and invalid bytes are replaced.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let (text, _encoding, _had_errors) = UTF_8.decode(bytes);
    text
}

/// Whether the file starts with a byte-order mark of UTF-16.
pub(crate) fn is_utf16(bytes: &[u8]) -> bool {
    Encoding::for_bom(bytes).is_some_and(|(encoding, _)| encoding != UTF_8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_cut_and_counted() {
        assert_eq!(some_of(1..=8), "1, 2, 3, 4, 5, 6 and 2 more");
        assert_eq!(some_of(1..=2), "1, 2");
        assert_eq!(some_of([""; 0]), "none");
    }

    #[test]
    fn a_shell_word_is_quoted_only_if_it_must_be() {
        assert_eq!(shell_word("/etc/a.pem"), "/etc/a.pem");
        assert_eq!(shell_word(""), "''");
        assert_eq!(shell_word("it's $(x)"), r"'it'\''s $(x)'");
    }

    #[test]
    fn a_byte_order_mark_selects_the_encoding_and_is_dropped() {
        assert_eq!(decode(b"\xff\xfe\xe9\0"), "é");
        assert_eq!(decode(b"\xfe\xff\0\xe9"), "é");
        assert_eq!(decode(b"\xef\xbb\xbf\xc3\xa9"), "é");
        assert_eq!(decode(b"a\xff"), "a\u{fffd}");
        assert!(is_utf16(b"\xfe\xff") && !is_utf16(BOM));
    }
}
