//! Reads the bulk of a long log quickly: only lines that hold a keyword, and each shape of line only once.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use memchr::{memchr, memchr_iter, memrchr, memrchr2};

use super::scan::{LogScanner, is_part_of_shape};

/// Of a longer line, this much on each side of a keyword is read.
const WINDOW_BYTES: usize = 1 << 10;
const MAX_SHAPES: usize = 100_000;
/// Few and long enough for SIMD search. A word without its first letter matches in either case.
const KEYWORDS: [&str; 16] = [
    "x509", "tls:", "TLS ", "SSL", "ertif", "rror", "ailed", "atal", "FAILED", "efused", "ismatch",
    "token", "orbidden", "imeout", "nauthor", "panic",
];
static KEYWORD_FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .build(KEYWORDS)
        .expect("the keywords are constants, and tests search for them")
});

#[derive(Default)]
pub(super) struct Skimmer {
    hasher: RandomState,
    /// For the hash of each shape of line, the events that such a line counts towards.
    events_by_shape: HashMap<u64, Box<[usize]>>,
}

impl Skimmer {
    pub fn skim(&mut self, block: &[u8], first_line_number: u64, scanner: &mut LogScanner) {
        let mut shape_buffer = [0; 4 * WINDOW_BYTES];
        let mut position = 0;
        while let Some(found) = KEYWORD_FINDER.find(&block[position..]) {
            let keyword = position + found.start();
            let window_start = keyword.saturating_sub(WINDOW_BYTES).max(position);
            let window_end = block.len().min(keyword + WINDOW_BYTES);
            let record = record_around(block, keyword, window_start..window_end);
            let shape = self
                .hasher
                .hash_one(shape_of(&block[record.clone()], &mut shape_buffer));
            if let Some(events) = self.events_by_shape.get(&shape) {
                scanner.count_again(events);
            } else {
                let start = match memrchr(b'\n', &block[window_start..keyword]) {
                    Some(newline) => window_start + newline + 1,
                    None => window_start,
                };
                let line_number =
                    first_line_number + memchr_iter(b'\n', &block[..start]).count() as u64;
                let line = String::from_utf8_lossy(&block[start..record.end]);
                self.remember(shape, scanner.scan(&line, line_number));
            }
            position = record.end.max(keyword + 1);
        }
    }

    fn remember(&mut self, shape: u64, events: Vec<usize>) {
        if self.events_by_shape.len() >= MAX_SHAPES {
            self.events_by_shape.clear();
        }
        self.events_by_shape.insert(shape, events.into());
    }
}

/// The line around `keyword`, within `window`. Braces bound it too, since a log of JSON may have lost its newlines.
fn record_around(block: &[u8], keyword: usize, window: Range<usize>) -> Range<usize> {
    let start = match memrchr2(b'\n', b'{', &block[window.start..keyword]) {
        Some(boundary) => window.start + boundary + 1,
        None => window.start,
    };
    let after = &block[keyword..window.end];
    let end = match memchr(b'\n', after).or_else(|| memchr(b'}', after)) {
        Some(boundary) => keyword + boundary,
        None => window.end,
    };
    start..end
}

/// This is the hottest loop, so it has no branch: each byte is written, and is overwritten unless it belongs.
fn shape_of<'a>(record: &[u8], buffer: &'a mut [u8; 4 * WINDOW_BYTES]) -> &'a [u8] {
    let mut length = 0;
    for byte in record {
        buffer[length % buffer.len()] = *byte;
        length += usize::from(is_part_of_shape(*byte));
    }
    &buffer[..length]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skim(log: &str) -> LogScanner {
        let mut scanner = LogScanner::default();
        Skimmer::default().skim(log.as_bytes(), 100, &mut scanner);
        scanner
    }

    #[test]
    fn lines_that_differ_only_in_numbers_are_counted_unread() {
        let events = skim(
            "fine\n192.0.2.1:2379 tls: bad certificate\n192.0.2.2:2379 tls: bad certificate\n",
        )
        .events;
        assert_eq!(events[0].count, 2);
        assert_eq!(events[0].quotes.len(), 1);
        assert_eq!(events[0].quotes[0].line, 101);
    }

    #[test]
    fn a_line_without_a_keyword_is_not_read() {
        assert!(skim("no route to host\n").events.is_empty());
        assert_eq!(skim("Error: no route to host\n").events.len(), 1);
    }

    #[test]
    fn records_of_json_on_one_line_are_counted_apart() {
        let log = r#"{"error":"tls: bad certificate"} "#.repeat(5);
        assert_eq!(skim(&log).events[0].count, 5);
    }
}
