//! Text for a terminal, 100 columns wide unless a path or command is longer. All that goes in is made printable.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use textwrap::core::display_width;

use super::escape::printable;
use crate::check::{Fact, Finding, Verdict};
use crate::model::Severity;

const WIDTH: usize = 100;
const LABEL_WIDTH: usize = 13;
/// The last column of a table wraps to at most this indent.
const MAX_TABLE_INDENT: usize = 60;
const NO_BREAK_SPACE: &str = "\u{a0}";

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const DOUBT: Style = AnsiColor::Yellow.on_default().bold();

pub fn verdict_style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Ok => GOOD,
        Verdict::Unknown => DOUBT,
        Verdict::Fails => BAD,
    }
}

fn severity_style(severity: Severity) -> Style {
    match severity {
        Severity::Error => BAD,
        Severity::Warning => DOUBT,
        Severity::Info => BOLD,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verbosity {
    /// Alike findings are shown as one.
    Folded,
    /// Every finding, and every connection.
    Full,
}

pub struct TableRow {
    pub style: Style,
    pub cells: Vec<String>,
}

#[derive(Default)]
pub struct Page {
    text: String,
    is_plain: bool,
}

impl Page {
    /// A page that leaves every style out.
    pub fn plain() -> Page {
        Page {
            is_plain: true,
            ..Page::default()
        }
    }

    fn shown(&self, style: Style) -> Style {
        if self.is_plain { PLAIN } else { style }
    }

    pub fn into_text(self) -> String {
        self.text
    }

    /// `lead` in its style, then `text`, whose further lines are indented by `indent`.
    pub fn line(&mut self, style: Style, lead: &str, text: &str, indent: usize) {
        let style = self.shown(style);
        let lead = printable(lead);
        // The text is wrapped behind as many spaces as the lead is wide, and the lead then takes their place.
        let room_for_lead = " ".repeat(display_width(&lead));
        let indent = " ".repeat(indent);
        let options = textwrap::Options::new(WIDTH)
            .initial_indent(&room_for_lead)
            .subsequent_indent(&indent)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        let text = keep_commands_whole(&printable(text));
        let wrapped = textwrap::fill(&text, options).replace(NO_BREAK_SPACE, " ");
        let after_lead = wrapped.get(room_for_lead.len()..).unwrap_or("");
        let _ = writeln!(self.text, "{style}{lead}{style:#}{after_lead}");
    }

    /// A whole line in one style. It is never wrapped.
    pub fn heading(&mut self, style: Style, text: &str) {
        self.line(style, text, "", 0);
    }

    pub fn paragraph(&mut self, text: &str) {
        self.line(PLAIN, "", text, 0);
    }

    /// Such as `error[expired]: the message`.
    pub fn headline(&mut self, style: Style, tag: &str, message: &str) {
        self.line(style, tag, &format!(": {message}"), 2);
    }

    pub fn finding_headline(&mut self, finding: &Finding) {
        let tag = format!("{}[{}]", finding.severity, finding.rule);
        self.headline(severity_style(finding.severity), &tag, &finding.message);
    }

    /// The arrow under a headline, which points at the file.
    pub fn place(&mut self, place: &str) {
        self.line(BOLD, "  --> ", place, 6);
    }

    pub fn note(&mut self, style: Style, text: &str) {
        self.line(style, "note: ", text, 6);
    }

    pub fn fact(&mut self, label: &str, value: &str) {
        let lead = format!("  {label:LABEL_WIDTH$} ");
        self.line(DIM, &lead, value, LABEL_WIDTH + 3);
    }

    /// Several values under one label.
    pub fn facts(&mut self, mut label: &str, values: impl IntoIterator<Item = impl AsRef<str>>) {
        for value in values {
            self.fact(label, value.as_ref());
            label = "";
        }
    }

    pub fn evidence(&mut self, facts: &[Fact]) {
        for fact in facts {
            self.fact(&fact.label, &fact.value);
        }
    }

    /// Never wrapped, so that it can be copied.
    pub fn command(&mut self, label: &str, command: &str) {
        let (dim, bold) = (self.shown(DIM), self.shown(BOLD));
        let _ = writeln!(
            self.text,
            "{dim}  {:LABEL_WIDTH$} {dim:#}{bold}{}{bold:#}",
            printable(label),
            printable(command)
        );
    }

    /// Never wrapped, and without a label.
    pub fn verbatim(&mut self, line: &str) {
        let _ = writeln!(self.text, "  {}", printable(line));
    }

    /// Columns as wide as their content; the last one wraps.
    pub fn table(&mut self, rows: &[TableRow]) {
        let widths = column_widths(rows);
        for row in rows {
            let Some((last, others)) = row.cells.split_last() else {
                continue;
            };
            let mut lead = "  ".to_string();
            for (cell, width) in others.iter().zip(&widths) {
                let _ = write!(lead, "{cell:width$}  ");
            }
            let indent = display_width(&lead).min(MAX_TABLE_INDENT);
            self.line(row.style, &lead, last, indent);
        }
    }

    /// One empty line, unless the page is empty or ends in one.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }
}

/// A command in backticks stays on one line, so that it can be copied.
fn keep_commands_whole(text: &str) -> String {
    let mut joined = String::with_capacity(text.len());
    let mut in_command = false;
    for c in text.chars() {
        if c == '`' {
            in_command = !in_command;
        }
        if c == ' ' && in_command {
            joined += NO_BREAK_SPACE;
        } else {
            joined.push(c);
        }
    }
    joined
}

fn column_widths(rows: &[TableRow]) -> Vec<usize> {
    let columns = rows.first().map_or(0, |row| row.cells.len());
    let mut widths = vec![0; columns];
    for row in rows {
        for (cell, width) in row.cells.iter().zip(&mut widths) {
            *width = display_width(&printable(cell)).max(*width);
        }
    }
    widths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_moves_whole_to_the_next_line() {
        let long_word = "x".repeat(70);
        let mut page = Page::plain();
        page.fact("fix", &format!("{long_word} `kubepki repair --apply`"));
        assert_eq!(
            page.into_text(),
            format!("  fix           {long_word}\n                `kubepki repair --apply`\n")
        );
    }

    #[test]
    fn columns_line_up_and_gaps_do_not_add_up() {
        let row = |cells: [&str; 2]| TableRow {
            style: PLAIN,
            cells: cells.map(String::from).into(),
        };
        let mut page = Page::plain();
        page.gap();
        page.table(&[row(["a", "1"]), row(["long", "2"])]);
        page.gap();
        page.gap();
        assert_eq!(page.into_text(), "  a     1\n  long  2\n\n");
    }
}
