//! Hides from libyaml the few characters that Go's port of it reads differently.
//!
//! Each is replaced with one of the code points that Unicode keeps for a program's own use, and restored in the values.

use std::borrow::Cow;
use std::io::{self, BufRead, Cursor, Read};

/// Go lets a tag run on over a comma. libyaml-safer panics there.
const EXCLAMATION_MARK: char = '\u{fdd0}';
/// Go takes the colon in `[a:, b]` for a part of the word. libyaml refuses it.
const COLON: char = '\u{fdd1}';
/// In double quotes Go takes `\'` and refuses `\/`. libyaml does the opposite.
pub(super) const BACKSLASH: char = '\u{fdd2}';

const WHITE_SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

/// It also gains a last line break, without which libyaml-safer panics in a block scalar.
pub(super) fn hide(text: &str) -> String {
    // With room to spare, so that growing seldom leaves a copy of a key behind.
    let mut hidden = String::with_capacity(text.len() + 64);
    let mut rest = text;
    while let Some(found) = memchr::memchr3(b'!', b':', b'\\', rest.as_bytes()) {
        let start = rest[..found]
            .rfind(WHITE_SPACE)
            .map_or(0, |space| space + 1);
        let end = rest[found..]
            .find(WHITE_SPACE)
            .map_or(rest.len(), |space| found + space);
        hidden += &rest[..start];
        hide_in_word(&rest[start..end], &mut hidden);
        rest = &rest[end..];
    }
    hidden += rest;
    hidden.push('\n');
    hidden
}

/// Does the same to a stream, a line at a time.
pub(super) struct Hiding<R> {
    input: R,
    line: Cursor<String>,
}

impl<R: BufRead> Hiding<R> {
    pub fn new(input: R) -> Hiding<R> {
        Hiding {
            input,
            line: Cursor::default(),
        }
    }
}

impl<R: BufRead> BufRead for Hiding<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.line.fill_buf()?.is_empty() {
            let mut line = String::new();
            if self.input.read_line(&mut line)? > 0 {
                line = hide(line.strip_suffix('\n').unwrap_or(&line));
            }
            self.line = Cursor::new(line);
        }
        self.line.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.line.consume(amount);
    }
}

impl<R: BufRead> Read for Hiding<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.line.read(buffer)
    }
}

fn hide_in_word(word: &str, hidden: &mut String) {
    let last_comma = word.rfind(',').unwrap_or(0);
    let mut is_escaped = false;
    for (index, c) in word.char_indices() {
        let before = &word[..index];
        let after = &word[index + c.len_utf8()..];
        let is_in_word = !before.is_empty() && !before.ends_with(['"', '\'', ']', '}']);
        hidden.push(match c {
            '!' if index < last_comma => EXCLAMATION_MARK,
            ':' if is_in_word && after.starts_with([',', '?', '[', ']', '{', '}']) => COLON,
            '\\' if !is_escaped && after.starts_with(['\'', '/']) => BACKSLASH,
            _ => c,
        });
        is_escaped = c == '\\' && !is_escaped;
    }
}

pub(super) fn restore(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let original = |c| match c {
        EXCLAMATION_MARK => '!',
        COLON => ':',
        BACKSLASH => '\\',
        _ => c,
    };
    text.chars().map(original).collect()
}
