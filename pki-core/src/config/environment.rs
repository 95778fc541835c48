//! Files of variables. systemd and the shell read the same text differently, so each has its parser.

use std::cell::Cell;
use std::iter::Peekable;
use std::str::Chars;
use std::sync::Arc;

use super::origin::{Origin, Position, Span};
use super::settings::{Settings, Word};

/// All that variables may add to one command or script.
const MAX_EXPANDED_BYTES: usize = 1 << 20;

/// Stops values that double on every line, or are used over and over.
#[derive(Default)]
pub(crate) struct Budget(Cell<usize>);

impl Budget {
    /// `value`, while the budget lasts.
    pub fn spend<'a>(&self, value: &'a str) -> Option<&'a str> {
        self.0.set(self.0.get().saturating_add(value.len()));
        (self.0.get() <= MAX_EXPANDED_BYTES).then_some(value)
    }
}

pub(crate) fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.starts_with(|c: char| c.is_ascii_digit()) && text.chars().all(is_name_character)
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

struct Cursor<'a> {
    rest: Peekable<Chars<'a>>,
    position: Position,
}

impl<'a> Cursor<'a> {
    fn new(text: &'a str) -> Cursor<'a> {
        Cursor { rest: text.chars().peekable(), position: Position { line: 1, column: 0 } }
    }

    fn span_from(&self, start: Position) -> Span {
        Span { start, end: self.position }
    }

    fn next_if(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        let taken = self.rest.next_if(|c| wanted(*c));
        match taken {
            Some('\n') => self.position = Position { line: self.position.line + 1, column: 0 },
            Some(_) => self.position.column += 1,
            None => {}
        }
        taken
    }

    fn next(&mut self) -> Option<char> {
        self.next_if(|_| true)
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> String {
        std::iter::from_fn(|| self.next_if(&wanted)).collect()
    }

    /// After a backslash in double quotes.
    fn quoted_escape(&mut self, value: &mut String) {
        match self.next() {
            Some('\n') | None => {}
            Some(c @ ('"' | '\\' | '`' | '$')) => value.push(c),
            Some(c) => value.extend(['\\', c]),
        }
    }
}

/// An `EnvironmentFile`. Names are kept as written, so that the caller can point out those that
/// systemd ignores, such as `export NAME`.
pub(crate) fn systemd(text: &str, file: &Arc<str>) -> Settings {
    let is_end = |c| c == '\n' || c == '\r';
    let mut cursor = Cursor::new(text);
    let mut variables = Settings::default();
    loop {
        cursor.take_while(|c| c.is_ascii_whitespace());
        let (start, is_comment) = (cursor.position, matches!(cursor.rest.peek(), Some('#' | ';')));
        let name = cursor.take_while(|c| !is_end(c) && (is_comment || c != '='));
        match cursor.next() {
            None => return variables,
            Some('=') => {}
            Some(_) => continue,
        }
        let mut value = String::new();
        // Quotes count only at the start of the value, or right after other quotes.
        loop {
            cursor.take_while(|c| c == ' ' || c == '\t');
            let Some(quote) = cursor.next_if(|c| c == '"' || c == '\'') else { break };
            while let Some(c) = cursor.next().filter(|c| *c != quote) {
                if c == '\\' && quote == '"' { cursor.quoted_escape(&mut value) } else { value.push(c) }
            }
        }
        let mut kept = value.len();
        while let Some(c) = cursor.next_if(|c| !is_end(c)) {
            value.extend(if c == '\\' { cursor.next().filter(|c| !is_end(*c)) } else { Some(c) });
            kept = if c == ' ' || c == '\t' { kept } else { value.len() };
        }
        value.truncate(kept);
        let origin = Origin::written(file, cursor.span_from(start), name.trim_end());
        variables.push(name.trim_end(), Word { text: value, origin });
    }
}

/// The simple commands of a shell script, with quotes removed and its own variables expanded.
/// Nothing is run, and every branch counts. Assignments are added to `variables`.
pub(crate) fn shell(text: &str, file: &Arc<str>, variables: &mut Settings) -> Vec<Vec<Word>> {
    commands(text, variables, |span| Origin::written(file, span, ""))
}

/// The same for a script that is one word of a command, as after `sh -c`. Quoting moves its columns, so each of its
/// words is known only by its line.
pub(crate) fn inline_shell(script: &Word, variables: &mut Settings) -> Vec<Vec<Word>> {
    commands(&script.text, variables, |span| match &script.origin {
        Origin::Written(outer) => {
            // YAML may have folded the script's lines, so the word is on this line or a later one.
            let line = Span::whole_line(outer.span.start.line + span.start.line - 1);
            Origin::written(&outer.path, Span { start: line.start, end: outer.span.end }, "")
        }
        other => other.clone(),
    })
}

fn commands(text: &str, variables: &mut Settings, origin_at: impl Fn(Span) -> Origin) -> Vec<Vec<Word>> {
    let mut cursor = Cursor::new(text);
    let (mut commands, mut words, budget) = (Vec::new(), Vec::<Word>::new(), Budget::default());
    loop {
        cursor.take_while(|c| c == ' ' || c == '\t');
        if cursor.next_if(|c| c == '#').is_some() {
            cursor.take_while(|c| c != '\n');
        }
        if cursor.rest.peek().is_some_and(|c| !"\n;&|".contains(*c)) {
            let start = cursor.position;
            let text = shell_word(&mut cursor, variables, &budget);
            let origin = origin_at(cursor.span_from(start));
            let assigns = words.iter().all(|word| matches!(&*word.text, "export" | "declare" | "-x" | "env" | "then"));
            match text.split_once('=').filter(|(name, _)| assigns && is_name(name)) {
                Some((name, value)) => variables.push(name, Word { text: value.into(), origin: origin.named(name) }),
                None if text.is_empty() => {}
                None => words.push(Word { text, origin }),
            }
            continue;
        }
        commands.extend(Some(std::mem::take(&mut words)).filter(|words| !words.is_empty()));
        if cursor.next().is_none() {
            return commands;
        }
    }
}

fn shell_word(cursor: &mut Cursor, variables: &Settings, budget: &Budget) -> String {
    let (mut word, mut quoted) = (String::new(), false);
    while let Some(c) = cursor.next_if(|c| quoted || !" \t\n;&|".contains(c)) {
        match c {
            '"' => quoted = !quoted,
            '\'' if !quoted => {
                word += &cursor.take_while(|c| c != '\'');
                cursor.next();
            }
            '\\' if quoted => cursor.quoted_escape(&mut word),
            '\\' => word.extend(cursor.next().filter(|c| *c != '\n')),
            '$' if cursor.rest.peek() == Some(&'(') => {
                word.push('$');
                word += &cursor.take_while(|c| c != ')');
                word.extend(cursor.next());
            }
            '$' => {
                let braced = cursor.next_if(|c| c == '{').is_some();
                let inside = cursor.take_while(|c| if braced { c != '}' } else { is_name_character(c) });
                cursor.next_if(|_| braced);
                let (name, default) =
                    inside.split_once(":-").map_or((&*inside, None), |(name, text)| (name, Some(text)));
                match variables.text(name).or(default).and_then(|value| budget.spend(value)) {
                    Some(value) => word += value,
                    // Left in sight: the caller must not mistake it for a real path.
                    _ => word += &format!("${{{name}}}"),
                }
            }
            _ => word.push(c),
        }
    }
    word
}

/// Replaces `open NAME close`, such as `${NAME}` or `$(NAME)`, where `lookup` knows the name.
pub(crate) fn substitute<'a>(text: &str, open: &str, close: char, lookup: impl Fn(&str) -> Option<&'a str>) -> String {
    let (mut out, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once(open) {
        out += before;
        match after.split_once(close).and_then(|(name, tail)| Some((lookup(name)?, tail))) {
            Some((value, tail)) => {
                out += value;
                rest = tail;
            }
            _ => {
                out += open;
                rest = after;
            }
        }
    }
    out + rest
}
