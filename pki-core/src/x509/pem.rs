//! PEM as Go's `encoding/pem` reads it: a marker counts only at the start of a line, text between
//! blocks is ignored, and a damaged block is skipped in silence.

use std::ops::Range;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use zeroize::Zeroizing;

pub(crate) const BEGIN: &[u8] = b"-----BEGIN ";
/// Like Go's decoder, this one does not mind stray bits in the last character.
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));

pub(crate) struct Block {
    pub label: String,
    pub encrypted: bool,
    pub der: Zeroizing<Vec<u8>>,
    /// From the first marker to the end of the last marker's line.
    pub span: Range<usize>,
}

pub(crate) fn blocks(data: &[u8]) -> Vec<Block> {
    let mut found = Vec::new();
    let mut open: Option<(usize, &[u8], usize)> = None;
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', data).map(|newline| newline + 1).chain([data.len()]) {
        let line = &data[start..end];
        if let Some(label) = marker(line, BEGIN) {
            open = Some((start, label, end));
        } else if line.starts_with(b"-----END ")
            && let Some((first, label, body)) = open.take()
            && marker(line, b"-----END ") == Some(label)
        {
            found.extend(block(label, &data[body..start], first..end));
        }
        start = end;
    }
    found
}

fn marker<'a>(line: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    line.strip_prefix(prefix)?.trim_ascii_end().strip_suffix(b"-----")
}

fn block(label: &[u8], body: &[u8], span: Range<usize>) -> Option<Block> {
    let headers: usize =
        body.split_inclusive(|byte| *byte == b'\n').take_while(|line| line.contains(&b':')).map(<[u8]>::len).sum();
    Some(Block {
        label: String::from_utf8_lossy(label).into_owned(),
        encrypted: label.starts_with(b"ENCRYPTED") || memchr::memmem::find(&body[..headers], b"ENCRYPTED").is_some(),
        der: from_base64(&body[headers..])?,
        span,
    })
}

/// White space is ignored.
pub(crate) fn from_base64(text: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let mut compact = Zeroizing::new(Vec::with_capacity(text.len()));
    text.split(u8::is_ascii_whitespace).for_each(|run| compact.extend_from_slice(run));
    BASE64.decode(&*compact).ok().map(Zeroizing::new)
}

pub(crate) fn to_base64(bytes: &[u8]) -> String {
    BASE64.encode(bytes)
}

pub(crate) fn encode(label: &str, der: &[u8]) -> String {
    let mut out = String::with_capacity(der.len() * 2 + 128);
    out.extend(["-----BEGIN ", label, "-----\n"]);
    for line in der.chunks(48) {
        BASE64.encode_string(line, &mut out);
        out.push('\n');
    }
    out.extend(["-----END ", label, "-----\n"]);
    out
}
