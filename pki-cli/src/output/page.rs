//! Text for a terminal: 100 columns unless a path or command is longer, and nothing from a certificate or log can act on it.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use pki_core::Severity;
use textwrap::core::display_width;

const WIDTH: usize = 100;
const LABEL_WIDTH: usize = 13;
const UNBROKEN: &str = "\u{a0}";
pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const DOUBT: Style = AnsiColor::Yellow.on_default().bold();

pub fn style_of(severity: Severity) -> Style {
    match severity {
        Severity::Error => BAD,
        Severity::Warning => DOUBT,
        _ => BOLD,
    }
}

/// Control characters and those that reorder text are written as escapes.
pub fn printable(text: &str) -> String {
    let is_active = |c: char| {
        c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars().fold(String::with_capacity(text.len()), |mut out, c| {
        if is_active(c) {
            out.extend(c.escape_default())
        } else {
            out.push(c)
        }
        out
    })
}

#[derive(Default)]
pub struct Page(pub String);

impl Page {
    /// `lead` in its style, then `text`, whose further lines are indented by `hang`.
    pub fn line(&mut self, style: Style, lead: &str, text: &str, hang: usize) {
        let (lead, text) = (printable(lead), printable(text));
        let (first, rest) = (" ".repeat(display_width(&lead)), " ".repeat(hang));
        let options = textwrap::Options::new(WIDTH)
            .initial_indent(&first)
            .subsequent_indent(&rest)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        // A command in backticks stays on one line, so that it can be copied.
        let parts: Vec<_> = text
            .split('`')
            .enumerate()
            .map(|(index, part)| if index % 2 == 1 { part.replace(' ', UNBROKEN) } else { part.into() })
            .collect();
        let wrapped = textwrap::fill(&parts.join("`"), options).replace(UNBROKEN, " ");
        let _ = writeln!(self.0, "{style}{lead}{style:#}{}", wrapped.get(first.len()..).unwrap_or(""));
    }

    pub fn paragraph(&mut self, text: &str) {
        self.line(PLAIN, "", text, 0);
    }

    pub fn fact(&mut self, label: &str, value: &str) {
        self.line(DIM, &format!("  {label:LABEL_WIDTH$} "), value, LABEL_WIDTH + 3);
    }

    /// Never wrapped, so that it can be copied.
    pub fn command(&mut self, label: &str, command: &str) {
        let _ =
            writeln!(self.0, "{DIM}  {:LABEL_WIDTH$} {DIM:#}{BOLD}{}{BOLD:#}", printable(label), printable(command));
    }

    /// Columns as wide as their content; the last one wraps.
    pub fn table(&mut self, rows: &[(Style, Vec<String>)]) {
        let width = |column: usize| {
            rows.iter()
                .filter_map(|(_, cells)| cells.get(column))
                .map(|cell| display_width(&printable(cell)))
                .max()
                .unwrap_or(0)
        };
        let widths: Vec<_> = (0..rows.first().map_or(0, |(_, cells)| cells.len())).map(width).collect();
        for (style, cells) in rows {
            let Some((last, first)) = cells.split_last() else { continue };
            let lead = first
                .iter()
                .zip(&widths)
                .fold("  ".to_string(), |lead, (cell, width)| format!("{lead}{cell:width$}  "));
            self.line(*style, &lead, last, display_width(&lead).min(60));
        }
    }

    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }
}
