//! PEM as Go's `encoding/pem` reads it: a marker counts only at the start of a line, text between
//! blocks is ignored, and a damaged block is skipped in silence.

use std::ops::Range;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use memchr::memmem;
use zeroize::Zeroizing;

pub(crate) const BEGIN: &[u8] = b"-----BEGIN ";
pub(super) const END: &[u8] = b"-----END ";
pub(super) const DASHES: &[u8] = b"-----";
/// They make 64 characters of base64.
const BYTES_PER_LINE: usize = 48;
/// Like Go's decoder, this one does not mind stray bits in the last character.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

pub(crate) struct Block {
    pub label: String,
    pub encrypted: bool,
    pub der: Zeroizing<Vec<u8>>,
    /// From the first marker to the end of the last marker's line.
    pub span: Range<usize>,
}

struct BeginLine<'a> {
    label: &'a [u8],
    span: Range<usize>,
}

pub(crate) fn blocks(data: &[u8]) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut last_begin = None;
    let mut start = 0;
    while start < data.len() {
        let end = match memchr::memchr(b'\n', &data[start..]) {
            Some(newline) => start + newline + 1,
            None => data.len(),
        };
        let line = &data[start..end];
        if let Some(label) = label_after(BEGIN, line) {
            last_begin = Some(BeginLine {
                label,
                span: start..end,
            });
        } else if line.starts_with(END)
            && let Some(begin) = last_begin.take()
            && label_after(END, line) == Some(begin.label)
        {
            let body = &data[begin.span.end..start];
            blocks.extend(decode_block(begin.label, body, begin.span.start..end));
        }
        start = end;
    }
    blocks
}

fn label_after<'a>(marker: &[u8], line: &'a [u8]) -> Option<&'a [u8]> {
    line.strip_prefix(marker)?
        .trim_ascii_end()
        .strip_suffix(DASHES)
}

fn decode_block(label: &[u8], body: &[u8], span: Range<usize>) -> Option<Block> {
    let mut headers_length = 0;
    for line in body.split_inclusive(|byte| *byte == b'\n') {
        if !line.contains(&b':') {
            break;
        }
        headers_length += line.len();
    }
    let (headers, base64) = body.split_at(headers_length);
    Some(Block {
        label: String::from_utf8_lossy(label).into_owned(),
        encrypted: label.starts_with(b"ENCRYPTED") || memmem::find(headers, b"ENCRYPTED").is_some(),
        der: from_base64(base64)?,
        span,
    })
}

/// White space is ignored.
pub(crate) fn from_base64(text: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let mut compact = Zeroizing::new(Vec::with_capacity(text.len()));
    let mut start = 0;
    for end in memchr::memchr2_iter(b'\n', b'\r', text).chain([text.len()]) {
        compact.extend_from_slice(&text[start..end]);
        start = end + 1;
    }
    // Line ends are nearly always the only white space, and far quicker to find.
    if memchr::memchr3(b' ', b'\t', b'\x0c', &compact).is_some() {
        compact.retain(|byte| !byte.is_ascii_whitespace());
    }
    BASE64.decode(&*compact).ok().map(Zeroizing::new)
}

pub(crate) fn to_base64(bytes: &[u8]) -> String {
    BASE64.encode(bytes)
}

pub(crate) fn encode(label: &str, der: &[u8]) -> String {
    // With room for all of it, the text never moves and leaves no copy of a key behind.
    let mut text = String::with_capacity(der.len() * 2 + 128);
    text.extend(["-----BEGIN ", label, "-----\n"]);
    for line in der.chunks(BYTES_PER_LINE) {
        BASE64.encode_string(line, &mut text);
        text.push('\n');
    }
    text.extend(["-----END ", label, "-----\n"]);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = "-----BEGIN GOOD-----\nAQID\n-----END GOOD-----\n";

    fn labels(text: &str) -> Vec<String> {
        blocks(text.as_bytes())
            .into_iter()
            .map(|block| block.label)
            .collect()
    }

    #[test]
    fn text_around_a_block_is_ignored() {
        let text = format!("before\n{GOOD}after");
        let found = blocks(text.as_bytes());
        assert_eq!(*found[0].der, [1, 2, 3]);
        assert_eq!(&text[found[0].span.clone()], GOOD);
    }

    #[test]
    fn line_ends_may_be_crlf_and_the_last_may_be_missing() {
        assert_eq!(labels(&GOOD.replace('\n', "\r\n")), ["GOOD"]);
        assert_eq!(labels(GOOD.trim_end()), ["GOOD"]);
    }

    #[test]
    fn base64_may_hold_any_white_space() {
        for text in ["AQID", "\nAQ\r\nID\n", " A\tQ\n I\x0cD"] {
            assert_eq!(
                *from_base64(text.as_bytes()).unwrap(),
                [1, 2, 3],
                "{text:?}"
            );
        }
    }

    #[test]
    fn a_damaged_block_hides_only_itself() {
        for damaged in [
            " -----BEGIN A-----\nAQID\n-----END A-----\n",
            "-----BEGIN A-----\nAQID\n-----END B-----\n",
            "-----BEGIN A-----\nAQ!D\n-----END A-----\n",
            "-----BEGIN A-----\nAQID\n",
        ] {
            assert_eq!(labels(&format!("{damaged}{GOOD}")), ["GOOD"], "{damaged}");
        }
    }

    #[test]
    fn a_header_marks_a_key_as_encrypted() {
        let text = "-----BEGIN K-----\nProc-Type: 4,ENCRYPTED\n\nAQID\n-----END K-----\n";
        assert!(blocks(text.as_bytes())[0].encrypted);
        assert!(!blocks(GOOD.as_bytes())[0].encrypted);
    }

    #[test]
    fn lines_are_64_characters_long() {
        let full_line = "A".repeat(64);
        assert_eq!(
            encode("X", &[0; 49]),
            format!("-----BEGIN X-----\n{full_line}\nAA==\n-----END X-----\n")
        );
    }
}
