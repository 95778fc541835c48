//! Small pieces of wording that every report shares.

use std::borrow::Cow;
use std::fmt::{Display, Write};

/// "1 node", "3 nodes".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// The first few items, or "none".
pub(crate) fn some_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    Some(first_of(items, 6)).filter(|text| !text.is_empty()).unwrap_or_else(|| "none".into())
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
    let mut out = String::with_capacity(bytes.len() * 3);
    for (index, byte) in bytes.iter().enumerate() {
        let _ = write!(out, "{}{byte:02x}", if index == 0 { "" } else { separator });
    }
    out
}

/// One word of a POSIX shell command, whatever the text holds.
pub(crate) fn shell_word(text: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./:,@+=".contains(c);
    if !text.is_empty() && text.chars().all(plain) {
        return text.into();
    }
    format!("'{}'", text.replace('\0', "").replace('\'', r"'\''")).into()
}

/// A file's text without a byte-order mark. Invalid UTF-8 is replaced, not refused.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    match utf16(bytes) {
        Some(text) => text.into(),
        None => String::from_utf8_lossy(bytes.strip_prefix(BOM).unwrap_or(bytes)),
    }
}

pub(crate) const BOM: &[u8] = b"\xef\xbb\xbf";

/// The text of a file that starts with a UTF-16 byte-order mark.
pub(crate) fn utf16(bytes: &[u8]) -> Option<String> {
    let unit = match bytes.get(..2)? {
        b"\xff\xfe" => u16::from_le_bytes,
        b"\xfe\xff" => u16::from_be_bytes,
        _ => return None,
    };
    Some(String::from_utf16_lossy(&bytes[2..].chunks_exact(2).map(|pair| unit([pair[0], pair[1]])).collect::<Vec<_>>()))
}
