//! A run of a log's lines, cleaned and joined, so that a message is found even if it was wrapped.

use std::ops::Range;

use super::clean;
use super::explanation::Quote;
use crate::mask;

/// How far from a message its values are looked for.
pub(super) const CONTEXT_BYTES: usize = 1_500;
const QUOTE_BYTES_BEFORE: usize = 70;
const QUOTE_BYTES_AFTER: usize = 150;
const MAX_QUOTE_CHARACTERS: usize = 500;

pub(super) struct LogBlock<'a> {
    file: &'a str,
    first_line_number: u64,
    /// Each line is followed by one space.
    pub text: String,
    /// The place of each line in `text`. There is at least one.
    lines: Vec<Range<usize>>,
}

impl<'a> LogBlock<'a> {
    pub fn new(file: &'a str, first_line_number: u64, raw: &str) -> LogBlock<'a> {
        let mut text = String::with_capacity(raw.len());
        let mut lines = Vec::new();
        for line in raw.split('\n') {
            let start = text.len();
            text += &clean::line(line);
            lines.push(start..text.len());
            text.push(' ');
        }
        LogBlock {
            file,
            first_line_number,
            text,
            lines,
        }
    }

    pub fn line_count(&self) -> usize {
        self.lines.len()
    }

    /// Empty past the last line.
    pub fn line(&self, index: usize) -> &str {
        match self.lines.get(index) {
            Some(range) => &self.text[range.clone()],
            None => "",
        }
    }

    pub fn line_range(&self, index: usize) -> Range<usize> {
        self.lines[index].clone()
    }

    /// The index of the line that holds this byte of the text.
    pub fn line_at(&self, offset: usize) -> usize {
        let index = self.lines.partition_point(|line| line.end < offset);
        index.min(self.lines.len() - 1)
    }

    /// The lines on which `message` stands, up to [`CONTEXT_BYTES`] on each side of it.
    pub fn lines_around(&self, message: &Range<usize>) -> Range<usize> {
        let line_start = self.lines[self.line_at(message.start)].start;
        let line_end = self.lines[self.line_at(message.end)].end;
        let start = line_start.max(message.start.saturating_sub(CONTEXT_BYTES));
        let end = line_end.min(message.end + CONTEXT_BYTES);
        self.text.ceil_char_boundary(start)..self.text.floor_char_boundary(end)
    }

    /// The whole words around `message` that lie within `line`, with secrets masked.
    pub fn quote(&self, line_index: usize, line: Range<usize>, message: Range<usize>) -> Quote {
        let shown = self.words_around(&line, &message);
        let comments = mask::comments(&self.text, line.clone(), message.start);
        // The mask gets the whole text, since another line may name a secret that this one holds.
        let masked = mask::excerpt(&self.text, shown.clone(), comments);
        let mut text = String::new();
        if shown.start > line.start {
            text.push('…');
        }
        text.extend(masked.chars().take(MAX_QUOTE_CHARACTERS));
        if shown.end < line.end {
            text.push('…');
        }
        Quote {
            file: self.file.into(),
            line: self.first_line_number + line_index as u64,
            text,
        }
    }

    fn words_around(&self, line: &Range<usize>, message: &Range<usize>) -> Range<usize> {
        let start = message
            .start
            .saturating_sub(QUOTE_BYTES_BEFORE)
            .max(line.start);
        let start = self.text.floor_char_boundary(start);
        let word_start = match self.text[line.start..start].rfind(' ') {
            Some(space) => line.start + space + 1,
            None => line.start,
        };
        let end = (message.end + QUOTE_BYTES_AFTER).min(line.end);
        let end = self.text.ceil_char_boundary(end);
        let word_end = match self.text[end..line.end].find(' ') {
            Some(space) => end + space,
            None => line.end,
        };
        word_start..word_end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_of_a_long_line_is_cut_between_words() {
        let filler = "wörd ".repeat(100);
        let block = LogBlock::new(
            "etcd.log",
            10,
            &format!("first\n{filler}FAILURE {filler}\nlast"),
        );
        let start = block.text.find("FAILURE").unwrap();
        let message = start..start + "FAILURE".len();
        let quote = block.quote(block.line_at(start), block.lines_around(&message), message);
        assert_eq!(quote.line, 11);
        assert_eq!(
            quote.text,
            format!("…{}FAILURE{}…", "wörd ".repeat(12), " wörd".repeat(25))
        );
    }
}
