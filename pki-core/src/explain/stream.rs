//! Reads a log of any size in bounded memory.
//!
//! The start, which is all of anything that a person pastes, is read with every care. Beyond it
//! only lines that hold one of a few anchors are read, and each shape of line only once.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::scan::Scanner;

const CAREFUL_BYTES: u64 = 2 << 20;
const BLOCK_BYTES: usize = 256 << 10;
/// Of a longer line, this much on each side of an anchor is read.
const REACH: usize = 1 << 10;
const MAX_SHAPES: usize = 100_000;
/// Few and long enough for SIMD search.
const ANCHORS: [&str; 16] = [
    "x509", "tls:", "TLS ", "SSL", "ertif", "rror", "ailed", "atal", "FAILED", "efused", "ismatch", "token",
    "orbidden", "imeout", "nauthor", "panic",
];
static PREFILTER: LazyLock<Option<AhoCorasick>> =
    LazyLock::new(|| AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(ANCHORS).ok());

pub(super) enum Content {
    Text,
    Empty,
    Binary,
}

pub(super) fn read(input: impl Read, scanner: &mut Scanner) -> io::Result<Content> {
    let mut input = decoded(input)?;
    let (mut block, mut line, mut total) = (Vec::with_capacity(2 * BLOCK_BYTES), 1, 0u64);
    let (mut content, mut shapes) = (Content::Empty, Shapes::default());
    loop {
        let kept = block.len();
        let fresh = input.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut block)?;
        if block.is_empty() {
            return Ok(content);
        }
        if matches!(content, Content::Empty) && !block.trim_ascii().is_empty() {
            // A crash can leave a run of NULs in a real log, so only other control bytes count.
            let odd = block.iter().filter(|byte| matches!(byte, 1..=8 | 14..=26 | 28..=31)).count();
            if odd * 50 > block.len() || fresh < BLOCK_BYTES && block.iter().all(|byte| *byte == 0) {
                return Ok(Content::Binary);
            }
            content = Content::Text;
        }
        // An endless line is cut at a space where possible, so that few messages are split.
        let cut = |byte| memchr::memrchr(byte, &block[kept..]).map(|at| kept + at + 1);
        let end = if fresh < BLOCK_BYTES {
            block.len()
        } else {
            cut(b'\n').or_else(|| cut(b'}')).or_else(|| cut(b' ')).unwrap_or(block.len())
        };
        if total < CAREFUL_BYTES {
            scanner.block(&String::from_utf8_lossy(&block[..end]), line);
        } else {
            shapes.skim(&block[..end], line, scanner);
        }
        line += memchr::memchr_iter(b'\n', &block[..end]).count() as u64;
        total += end as u64;
        block.drain(..end);
    }
}

#[derive(Default)]
struct Shapes {
    hasher: RandomState,
    /// The failures that each shape of line was counted towards.
    known: HashMap<u64, Box<[usize]>>,
}

impl Shapes {
    fn skim(&mut self, block: &[u8], first_line: u64, scanner: &mut Scanner) {
        let mut from = 0;
        let mut letters = [0; 4 * REACH];
        while let Some(anchor) =
            PREFILTER.as_ref().and_then(|filter| filter.find(&block[from..])).map(|found| from + found.start())
        {
            let (low, high) = (anchor.saturating_sub(REACH).max(from), block.len().min(anchor + REACH));
            let start = memchr::memrchr2(b'\n', b'{', &block[low..anchor]).map_or(low, |at| low + at + 1);
            let end = memchr::memchr(b'\n', &block[anchor..high])
                .or_else(|| memchr::memchr(b'}', &block[anchor..high]))
                .map_or(high, |at| anchor + at);
            // Times, ports and identifiers are what differs between repeats.
            let mut length = 0;
            for byte in &block[start..end] {
                letters[length % letters.len()] = *byte;
                length += usize::from(*byte > b'f');
            }
            let shape = self.hasher.hash_one(&letters[..length]);
            match self.known.get(&shape) {
                Some(failures) => scanner.repeat(failures),
                None => {
                    let start = memchr::memrchr(b'\n', &block[low..anchor]).map_or(low, |at| low + at + 1);
                    let line = first_line + memchr::memchr_iter(b'\n', &block[..start]).count() as u64;
                    if self.known.len() >= MAX_SHAPES {
                        self.known.clear();
                    }
                    self.known.insert(shape, scanner.block(&String::from_utf8_lossy(&block[start..end]), line).into());
                }
            }
            from = end.max(anchor + 1);
        }
    }
}

/// Undoes gzip and UTF-16.
fn decoded<'a>(input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let peek = |mut input: Box<dyn Read + 'a>| {
        let mut head = Vec::new();
        input.by_ref().take(4).read_to_end(&mut head)?;
        io::Result::Ok((head.clone(), Box::new(Cursor::new(head).chain(input)) as Box<dyn Read>))
    };
    let (mut head, mut input) = peek(Box::new(input))?;
    if head.starts_with(&[0x1f, 0x8b]) {
        (head, input) = peek(Box::new(flate2::read::MultiGzDecoder::new(input)))?;
    }
    let unit = match head[..] {
        [0xff, 0xfe, ..] | [1..=0xff, 0, 1..=0xff, 0] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0xff, 0, 1..=0xff] => u16::from_be_bytes,
        _ => return Ok(input),
    };
    Ok(Box::new(Utf16 { input: BufReader::new(input), unit, ready: Cursor::default() }))
}

struct Utf16<R> {
    input: R,
    unit: fn([u8; 2]) -> u16,
    ready: Cursor<Vec<u8>>,
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.ready.fill_buf()?.is_empty() {
            let mut raw = Vec::new();
            self.input.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut raw)?;
            let units: Vec<_> = raw.chunks_exact(2).map(|pair| (self.unit)([pair[0], pair[1]])).collect();
            self.ready = Cursor::new(String::from_utf16_lossy(&units).into_bytes());
        }
        self.ready.read(out)
    }
}
