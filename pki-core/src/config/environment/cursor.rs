//! Reads text one character at a time, and keeps count of the line and column.

use std::iter::Peekable;
use std::str::Chars;

use crate::model::{Position, Span};

#[derive(Clone)]
pub(super) struct Cursor<'a> {
    rest: Peekable<Chars<'a>>,
    position: Position,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Cursor<'a> {
        Cursor {
            rest: text.chars().peekable(),
            position: Position { line: 1, column: 0 },
        }
    }

    pub fn position(&self) -> Position {
        self.position
    }

    pub fn span_from(&self, start: Position) -> Span {
        Span {
            start,
            end: self.position,
        }
    }

    pub fn peek(&mut self) -> Option<char> {
        self.rest.peek().copied()
    }

    pub fn next(&mut self) -> Option<char> {
        let c = self.rest.next()?;
        if c == '\n' {
            self.position.line += 1;
            self.position.column = 0;
        } else {
            self.position.column += 1;
        }
        Some(c)
    }

    pub fn next_if(&mut self, is_wanted: impl Fn(char) -> bool) -> Option<char> {
        if is_wanted(self.peek()?) {
            self.next()
        } else {
            None
        }
    }

    /// Consumes `wanted` if it is next.
    pub fn eat(&mut self, wanted: char) -> bool {
        self.next_if(|c| c == wanted).is_some()
    }

    pub fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> String {
        let mut taken = String::new();
        while let Some(c) = self.next_if(&is_wanted) {
            taken.push(c);
        }
        taken
    }

    /// The text before `end`, or all that is left. `end` is consumed too.
    pub fn take_until(&mut self, end: char) -> String {
        let taken = self.take_while(|c| c != end);
        self.next();
        taken
    }

    /// The text up to the `close` that matches an `open` which was just consumed. `close` is consumed too.
    pub fn take_enclosed(&mut self, open: char, close: char) -> String {
        let mut taken = String::new();
        let mut depth = 0;
        while let Some(c) = self.next() {
            if c == close && depth == 0 {
                break;
            }
            depth += i32::from(c == open) - i32::from(c == close);
            taken.push(c);
        }
        taken
    }

    pub fn skip_blanks(&mut self) {
        while self.next_if(is_blank).is_some() {}
    }

    /// Reads what follows a backslash in double quotes. systemd and the shell agree on this.
    pub fn push_quoted_escape(&mut self, value: &mut String) {
        match self.next() {
            Some('\n') | None => {}
            Some(c @ ('"' | '\\' | '`' | '$')) => value.push(c),
            Some(c) => value.extend(['\\', c]),
        }
    }
}

pub(super) fn is_blank(c: char) -> bool {
    c == ' ' || c == '\t'
}
