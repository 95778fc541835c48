//! Reads a log of any size in bounded memory, block by block.

use std::io::{self, Cursor, Read};

use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;

use super::scan::LogScanner;
use super::skim::Skimmer;

/// This much, which is all of anything that a person pastes, is scanned in full. The rest is skimmed.
const FULLY_SCANNED_BYTES: u64 = 2 << 20;
const BLOCK_BYTES: usize = 256 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum InputKind {
    Text,
    /// Nothing but white space.
    Empty,
    Binary,
}

pub(super) fn read(log: impl Read, scanner: &mut LogScanner) -> io::Result<InputKind> {
    let mut input = DecodeReaderBytes::new(decompressed(log)?);
    let mut skimmer = Skimmer::default();
    let mut kind = InputKind::Empty;
    let mut buffer = Vec::with_capacity(2 * BLOCK_BYTES);
    let mut line_number = 1;
    let mut bytes_done = 0;
    loop {
        let left_over = buffer.len();
        let fresh = input
            .by_ref()
            .take(BLOCK_BYTES as u64)
            .read_to_end(&mut buffer)?;
        if buffer.is_empty() {
            return Ok(kind);
        }
        let is_last = fresh < BLOCK_BYTES;
        if kind == InputKind::Empty {
            kind = classify(&buffer, is_last);
        }
        if kind == InputKind::Binary {
            return Ok(kind);
        }
        let block_length = if is_last {
            buffer.len()
        } else {
            left_over + block_end(&buffer[left_over..])
        };
        let block = &buffer[..block_length];
        if bytes_done < FULLY_SCANNED_BYTES {
            scanner.scan(&String::from_utf8_lossy(block), line_number);
        } else {
            skimmer.skim(block, line_number, scanner);
        }
        line_number += memchr::memchr_iter(b'\n', block).count() as u64;
        bytes_done += block_length as u64;
        buffer.drain(..block_length);
    }
}

fn decompressed<'a>(mut log: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut head = Vec::new();
    log.by_ref()
        .take(GZIP_MAGIC.len() as u64)
        .read_to_end(&mut head)?;
    let is_gzip = head == GZIP_MAGIC;
    let whole = Cursor::new(head).chain(log);
    if is_gzip {
        Ok(Box::new(MultiGzDecoder::new(whole)))
    } else {
        Ok(Box::new(whole))
    }
}

fn classify(block: &[u8], is_last: bool) -> InputKind {
    if block.trim_ascii().is_empty() {
        return InputKind::Empty;
    }
    // A crash can leave a run of NULs in a real log, so they count only if there is nothing else.
    let is_only_nuls = is_last && block.iter().all(|byte| *byte == 0);
    // White space and the escape that starts a colour code are normal too.
    let is_odd_control = |byte: &&u8| matches!(byte, 1..=8 | 14..=26 | 28..=31);
    let odd_controls = block.iter().filter(is_odd_control).count();
    if is_only_nuls || odd_controls * 50 > block.len() {
        InputKind::Binary
    } else {
        InputKind::Text
    }
}

/// After the last line. An endless line is cut after a record or a word, so that few messages are split.
fn block_end(bytes: &[u8]) -> usize {
    for boundary in [b'\n', b'}', b' '] {
        if let Some(index) = memchr::memrchr(boundary, bytes) {
            return index + 1;
        }
    }
    bytes.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind_of(log: &[u8]) -> InputKind {
        read(log, &mut LogScanner::default()).unwrap()
    }

    #[test]
    fn text_is_told_from_nothing_and_from_binary_data() {
        assert_eq!(kind_of(b" \n"), InputKind::Empty);
        assert_eq!(kind_of(b"\0\0\0\0\0\0up\x1b[0m\n"), InputKind::Text);
        assert_eq!(kind_of(b"\0\0\0\0"), InputKind::Binary);
        assert_eq!(kind_of(b"\x7fELF\x02\x01\x01"), InputKind::Binary);
    }

    #[test]
    fn utf16_inside_gzip_is_read() {
        let text = "\u{feff}é tls: bad certificate".encode_utf16();
        let utf16: Vec<u8> = text.flat_map(u16::to_be_bytes).collect();
        let gzip = flate2::read::GzEncoder::new(&utf16[..], flate2::Compression::fast());
        let mut scanner = LogScanner::default();
        read(gzip, &mut scanner).unwrap();
        assert_eq!(scanner.events[0].quotes[0].text, "é tls: bad certificate");
    }

    #[test]
    fn a_line_across_two_blocks_is_read_whole_and_keeps_its_number() {
        let log = format!(
            "one\n{}\ntls: bad certificate\n",
            "x".repeat(BLOCK_BYTES - 12)
        );
        let mut scanner = LogScanner::default();
        read(log.as_bytes(), &mut scanner).unwrap();
        assert_eq!(scanner.events[0].quotes[0].line, 3);
    }
}
